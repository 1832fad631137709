"""SIGINT handling that removes temporary files, prints no traceback and always exits."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPT_STATUS = 130
#: The time allowed for cleanup, since a library may suppress the exception or a worker be busy.
CLEANUP_TIMEOUT_SECONDS = 2.0


@contextmanager
def exit_on_interrupt(*, install_handler: bool) -> Iterator[None]:
    """Exit with INTERRUPT_STATUS after a SIGINT, whichever exception it causes in the block."""
    main_pid = os.getpid()
    interrupted = False

    def handle_interrupt(*_: object) -> None:
        nonlocal interrupted
        if interrupted or os.getpid() != main_pid:
            os._exit(INTERRUPT_STATUS)
        interrupted = True
        # Callbacks, destructors and other threads would print their own tracebacks.
        sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
        timer = threading.Timer(CLEANUP_TIMEOUT_SECONDS, os._exit, [INTERRUPT_STATUS])
        timer.daemon = True
        timer.start()
        raise KeyboardInterrupt

    # A shell starts background jobs with SIGINT ignored, and that setting is kept.
    install_handler &= signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        if install_handler:
            signal.signal(signal.SIGINT, handle_interrupt)
        yield
    finally:
        if install_handler:  # the interpreter's shutdown also runs Python code
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        if interrupted:
            sys.exit(INTERRUPT_STATUS)
