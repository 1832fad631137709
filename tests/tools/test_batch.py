"""Batches in forked processes. They run in a fresh Python, as pytest has threads of its own."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks for a batch")

PROGRAM = """
import os
from dmhmm.formats.errors import InputError
from dmhmm.tools.common.batch import run_batch

def multiply_item(factor, item):
    if item == 77:
        {failure}
    return factor * item, os.getpid()

outputs = list(run_batch(multiply_item, range(500), create_state=lambda: 3, jobs=2))
print(repr(outputs.pop(77)))
assert [value for value, _ in outputs] == [3 * item for item in range(500) if item != 77]
assert os.getpid() not in dict(outputs).values()
"""


def run_program(failure):
    command = [sys.executable, "-c", PROGRAM.format(failure=failure)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_run_batch_forks_and_preserves_order_and_errors():
    process = run_program("raise InputError('a bad file')")
    assert (process.returncode, process.stdout, process.stderr) == (
        0,
        "InputError('a bad file')\n",
        "",
    )


def test_run_batch_reports_killed_worker():
    assert "A worker was killed" in run_program("os._exit(9)").stderr
