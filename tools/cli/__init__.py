"""The entry point of the `dmhmm` command. It handles Ctrl-C before it imports any library."""

import atexit
import gc

from dmhmm.tools.cli.interrupts import exit_on_interrupt

#: Allocations between garbage collections. Imports create many objects and little garbage.
_GC_THRESHOLD = 20_000


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit: 0 for success, 1 for bad input, 2 for bad usage, 130 for Ctrl-C.

    Without `arguments`, it reads `sys.argv` and configures the process's SIGINT handler and GC.
    """
    with exit_on_interrupt(install_handler=arguments is None):
        if arguments is None:
            gc.set_threshold(_GC_THRESHOLD)
            atexit.register(gc.freeze)  # skips the full collections of the interpreter's shutdown
        from dmhmm.tools.cli.application import run_command

        run_command(arguments)
