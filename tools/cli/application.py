"""The commands and global options of `dmhmm`.

Each command imports what it needs when it runs, so that `decode` starts without the trainer.
"""

import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from dmhmm.formats.errors import InputError
from dmhmm.tools.cli import device, experiments, measurement, models, recognition
from dmhmm.tools.cli.console import configure_console, log

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # rich's help would rewrap the examples and read [brackets] as styles
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": models.run_demo_command,
    "train": models.run_train,
    "export": models.run_export,
    "inspect": models.run_inspect,
    "decode": recognition.run_decode,
    "listen": recognition.run_listen,
    "align": recognition.run_align,
    "evaluate": measurement.run_evaluate,
    "compare": experiments.run_compare,
    "sweep": experiments.run_sweep,
    "firmware": device.run_firmware,
    "emulate": device.emulate,
}
for name, command in COMMANDS.items():
    # By default, Typer truncates each summary in the list of commands.
    app.command(name, short_help=(command.__doc__ or "").partition("\n")[0])(command)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"dmhmm {version('dmhmm')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Offline, integer-only speech recognition for microcontrollers.

    \b
    Example:
      dmhmm export english --phrases commands.txt -o app.dmb
      dmhmm decode app.dmb clip.wav
      dmhmm firmware app.dmb --target cortex-m0 -o firmware
    """


def run_command(arguments: list[str] | None) -> None:
    """Run the command in `arguments`, or else in `sys.argv`, and raise SystemExit."""
    # Work is parallelized over files and shards; BLAS's own threads would only busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with configure_console():
        try:
            app(arguments, prog_name="dmhmm")
        except (InputError, OSError) as error:
            log.error("%s", error)
            sys.exit(1)
