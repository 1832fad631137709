"""Helpers for the tests that compile and run firmware."""

import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

TEST_DATA = Path(__file__).parent / "data"
STRICT = ["-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]
STRICT_C99 = ["-std=c99", *STRICT]
#: The Clang in the ziglang wheel, with its freestanding headers.
CLANG = [sys.executable, "-m", "ziglang", "clang", "-ffreestanding"]
CLANG.append(f"-isystem{files('ziglang') / 'lib' / 'include'}")


def require_programs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def run_command(directory, *command, feed=b"", timeout=300):
    process = subprocess.run(
        command, cwd=directory, input=feed, capture_output=True, timeout=timeout
    )
    assert process.returncode == 0, (process.stdout + process.stderr).decode()
    return process.stdout.decode()


def apply_converter(samples, gain=1):
    """Return what `dmhmm_convert_word` makes of 16-bit `samples`."""
    offset_q8, filtered = int(samples[0]) << 16, []
    for sample in samples.tolist():
        filtered.append((sample << 8) - (offset_q8 >> 8))
        offset_q8 += filtered[-1]
    magnitudes = np.minimum((np.abs(filtered) * gain + 128) >> 8, 32767)
    return (np.sign(filtered) * magnitudes).astype(np.int16)
