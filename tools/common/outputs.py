"""Validation of output paths before long-running work, and atomic text output."""

from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from dmhmm.formats.errors import InputError
from dmhmm.formats.files import atomic_write

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


class _DryRun(Exception):
    """Aborts an atomic write before it replaces the target."""


def check_output(output: Path | None, *inputs: str | Path | None) -> None:
    """Raise InputError if `output` is given and is not writable, or is one of `inputs`."""
    if output is None:
        return
    check_no_overwrite([output], inputs)
    first_new = next(path for path in (output, *output.absolute().parents) if path.parent.exists())
    with suppress(_DryRun), atomic_write(first_new):
        raise _DryRun


def check_no_overwrite(outputs: Iterable[Path], inputs: Iterable[str | Path | None]) -> None:
    """Raise InputError if one of `outputs` is one of `inputs`, under any name or link."""
    existing = {identity: path for path in outputs if (identity := _get_file_identity(path))}
    for name in filter(None, inputs) if existing else ():
        if output := existing.get(_get_file_identity(Path(name))):
            raise InputError(f"{output}: the output is also an input; choose another path")


def check_plot_path(path: Path) -> None:
    """Raise InputError if `path` has an unsupported suffix or matplotlib is not installed."""
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"{path}: the plot's suffix must be one of {', '.join(PLOT_SUFFIXES)}")
    if not find_spec("matplotlib"):
        raise InputError('plotting requires matplotlib: pip install ".[plot]"')


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _get_file_identity(path: Path) -> tuple[int, ...]:
    """Return the device and inode numbers of `path`, or () if it does not exist."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ()
    return status.st_dev, status.st_ino
