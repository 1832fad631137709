"""Text input, atomic output and the cache directory."""

import errno
import os
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from platformdirs import user_cache_path

from dmhmm.formats.errors import InputError

_tracked_paths: ContextVar[set[Path] | None] = ContextVar("tracked_paths", default=None)


@contextmanager
def track_text_inputs() -> Iterator[set[Path]]:
    """Yield a set that collects the path of each text file that is read within the block."""
    paths: set[Path] = set()
    token = _tracked_paths.set(paths)
    try:
        yield paths
    finally:
        _tracked_paths.reset(token)


def record_text_input(path: str | Path) -> None:
    """Add `path` to the set of the enclosing `track_text_inputs` block, if there is one."""
    if (paths := _tracked_paths.get()) is not None:
        paths.add(Path(path))


def read_text(path: str | Path) -> str:
    """Return a UTF-8 file's text, without a byte-order mark and with every line end as \\n."""
    record_text_input(path)
    hint = 'save it as plain UTF-8 text (in a spreadsheet, as "CSV UTF-8")'
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: invalid UTF-8; {hint}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}; check the path") from None
    if "\0" in text:
        raise InputError(f"{path}: not text: contains NUL bytes; {hint}")
    return text


def enumerate_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield (1-based line number, stripped line) for each non-blank line."""
    for line_number, line in enumerate(text.split("\n"), 1):
        if line := line.strip():
            yield line_number, line


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds."""
    target = Path(path).resolve()  # write to a symlink's target, preserving the symlink
    temporary = target.parent / f".{uuid.uuid4().hex}{target.suffix}"
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{path}: is a directory or a device; expected a file path")
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch()
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def get_cache_directory(*, writable: bool = False) -> Path:
    """Create and return $DMHMM_CACHE, or else dmhmm in the platform's user cache directory.

    If the latter cannot be created, or with `writable` cannot be written to, a private directory
    under the temporary directory replaces it.
    """
    configured = os.environ.get("DMHMM_CACHE")
    default = user_cache_path("dmhmm", appauthor=False, opinion=False)
    directory = Path(configured or default).expanduser()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if writable and not os.access(directory, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        if not configured:
            with suppress(OSError):
                return _create_private_directory()
        raise InputError(
            f"{directory}: cannot write the cache directory: {error.strerror}; set DMHMM_CACHE"
        ) from None
    return directory


def _create_private_directory() -> Path:
    """Return a directory that only this user can write to, as machine code is loaded from it."""
    if not hasattr(os, "getuid"):  # on Windows, the temporary directory is already private
        directory = Path(tempfile.gettempdir(), "dmhmm")
        directory.mkdir(exist_ok=True)
        return directory
    directory = Path(tempfile.gettempdir(), f"dmhmm-{os.getuid()}")
    directory.mkdir(mode=0o700, exist_ok=True)
    status = directory.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o022:
        raise PermissionError(f"other users can write to {directory}")
    return directory
