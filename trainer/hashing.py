"""Content digests of values, files and source code, for cache keys and integrity checks."""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np


def compute_digest(*parts: object) -> str:
    """Return a 128-bit hex digest of `parts`: arrays, or values with a complete repr."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        hasher.update(len(data).to_bytes(8, "little") + data)
    return hasher.hexdigest()[:32]


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, or an error message if it is unreadable."""
    try:
        if not path.is_file():  # reading a pipe or a device may block for ever
            return f"no file at {path}"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return str(error)


@cache
def hash_source_files(*patterns: str) -> str:
    """Hash the package's files that match `patterns`, so that code changes invalidate caches."""
    package = Path(__file__).parent.parent
    matches = [sorted(package.glob(pattern)) for pattern in patterns]
    if not all(matches):
        raise FileNotFoundError(f"one of {patterns} matches no file in {package}")
    return compute_digest(*(hash_file(path) for paths in matches for path in paths))
