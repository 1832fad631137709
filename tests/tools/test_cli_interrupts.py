"""Each test runs the entry point in a child process that sends SIGINT to itself."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import atexit, signal, sys, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
from dmhmm.tools.cli import main

def interrupt():
    signal.raise_signal(signal.SIGINT)
"""
COMMAND = """
from dmhmm.formats.files import atomic_write
from dmhmm.tools.cli.application import app

@app.command("probe")
def run_probe():
{}
"""
COMMAND_BODIES = {
    "atomic write": "with atomic_write('out.dmb'): interrupt()",
    "converted exception": """
        try: interrupt()
        except KeyboardInterrupt as error: raise ImportError("initialization failed") from error
    """,
    "destructor": """
        type("Resource", (), {"__del__": lambda self: interrupt()})()
        threading.Event().wait()
    """,
    "second interrupt": """
        try: interrupt()
        finally: interrupt()
    """,
    "busy worker": """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(1) as pool:
            pool.submit(threading.Event().wait)
            interrupt()
    """,
}


def run_main(setup, directory, *arguments):
    command = [sys.executable, "-c", f"{PRELUDE}{setup}\nmain()", *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("name", COMMAND_BODIES)
def test_interrupt_in_command_exits_silently_and_leaves_no_file(name, tmp_path):
    body = textwrap.indent(textwrap.dedent(COMMAND_BODIES[name]), "    ")
    process = run_main(COMMAND.format(body), tmp_path, "probe")
    assert (process.returncode, process.stderr, list(tmp_path.iterdir())) == (130, "", [])


def test_interrupt_during_imports_exits_silently(tmp_path):
    hook = "sys.addaudithook(lambda e, a: e == 'import' and a[0] == 'typer' and interrupt())"
    process = run_main(hook, tmp_path, "--version")
    assert (process.returncode, process.stdout, process.stderr) == (130, "", "")


def test_interrupt_during_shutdown_exits_silently(tmp_path):
    process = run_main("atexit.register(interrupt)", tmp_path, "--version")
    assert process.stdout.startswith("dmhmm ") and process.stderr == ""


def test_ignored_interrupt_stays_ignored(tmp_path):
    setup = "signal.signal(signal.SIGINT, signal.SIG_IGN)" + COMMAND.format("    interrupt()")
    assert run_main(setup, tmp_path, "probe").returncode == 0
