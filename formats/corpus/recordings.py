"""Audio file listing and path resolution for corpora."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from dmhmm.formats.audio import AUDIO_SUFFIXES


def list_audio_files(directory: Path) -> list[Path]:
    """Return the non-hidden audio files directly in `directory`, sorted."""
    return sorted(
        file
        for file in (directory.iterdir() if os.path.isdir(directory) else ())  # noqa: PTH112
        if file.suffix.lower() in AUDIO_SUFFIXES and not file.name.startswith(".")
    )


def find_files(root: Path) -> list[Path]:
    """Return the non-hidden files under `root`, sorted. Symlinks to directories are followed."""
    files, visited = [], set()
    for directory, subdirectories, names in os.walk(root.absolute(), followlinks=True):
        if (resolved := os.path.realpath(directory)) in visited:
            subdirectories.clear()
            continue
        visited.add(resolved)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        files += [Path(directory, name) for name in sorted(names) if not name.startswith(".")]
    return files


def list_search_directories(directory: Path) -> list[Path]:
    """Return `directory`, its two nearest ancestors and the CWD, where recipes' paths start."""
    return [directory, *directory.absolute().parents[:2], Path()]


def resolve_audio_path(name: str, directories: Sequence[Path]) -> Path:
    """Return `name` in the first of `directories` that contains it, or else in the first one.

    `name` may use backslashes or another Unicode normal form.
    """
    portable = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111
    spellings = [name, *(unicodedata.normalize(form, portable) for form in ("NFC", "NFD"))]
    for directory in directories:
        for spelling in spellings:
            if os.path.exists(directory / spelling):  # noqa: PTH110 (false for too long a name too)
                return (directory / spelling).absolute()
    return (directories[0] / portable).absolute()
