"""The on-disk cache of features and checkpoints, keyed by a digest of their inputs."""

import time
from contextlib import suppress
from pathlib import Path

from dmhmm.formats.files import get_cache_directory

_MAX_UNUSED_DAYS = 30


def get_cache_path(kind: str, key: str) -> Path:
    """Return the path of the entry `key` in the subdirectory `kind`, and mark it as used."""
    path = get_cache_directory(writable=True).absolute() / kind / f"{key}.h5"
    if path.exists():
        with suppress(OSError):
            path.touch()
    return path


def evict_unused_entries(kind: str) -> None:
    """Delete the entries of the subdirectory `kind` that have been unused for 30 days."""
    for path in (get_cache_directory(writable=True) / kind).glob("*.*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _MAX_UNUSED_DAYS * 86400:
                path.unlink()
