import shlex
import subprocess
import sys

import pytest
import typer

from dmhmm.tools.cli.application import app
from dmhmm.tools.cli.options import parse_size

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_help_examples_parse(dmhmm, name):
    lines = dmhmm(name, "--help").out.partition("Example:")[2].partition("\n\n")[0].splitlines()
    examples = [line.partition(f"dmhmm {name}") for line in lines]
    arguments = [shlex.split(rest.partition(" > ")[0]) for _, found, rest in examples if found]
    assert arguments
    for example in arguments:
        COMMANDS[name].make_context(name, example)


@pytest.mark.parametrize(
    ("text", "size"), [("70000", 70000), ("128K", 131072), ("64 kib", 65536), ("1.5MB", 1572864)]
)
def test_parse_size_accepts_units(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "0", "-5K", "12G", "K", "1e3", "64,000"])
def test_parse_size_rejects_invalid_text(dmhmm, text):
    run = dmhmm("export", "english", "-o", "app.dmb", f"--max-flash={text}")
    assert run.status == 2 and "128K" in run.err


def test_decode_does_not_import_compiler_or_trainer_libraries(tiny_blob_path, clips):
    script = (
        "import atexit, sys; from dmhmm.tools.cli import main\n"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    command = [sys.executable, "-c", script, "decode", tiny_blob_path, clips[0].path]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert run.stdout == clips[0].text + "\n"
    assert {"numpy"} == set(run.stderr.split()) & {"numpy", "numba", "scipy", "h5py", "matplotlib"}
