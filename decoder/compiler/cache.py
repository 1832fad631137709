"""Cache keys and the disk cache for compiled code."""

import hashlib
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from dmhmm.decoder.compiler.definition import KernelDefinition
from dmhmm.decoder.compiler.pointers import Pointer
from dmhmm.formats.errors import InputError
from dmhmm.formats.files import atomic_write, get_cache_directory

_DIGEST_BYTES = 32


def compute_cache_key(*parts: object) -> str:
    """Hash the toolchain, `parts`, and all code and constants reachable from `parts`."""
    digest = hashlib.sha256(_hash_toolchain())
    visited: set[KernelDefinition] = set()
    for part in parts:
        for dependency in _iterate_dependencies(part, visited):
            digest.update(repr(dependency).encode())
    return digest.hexdigest()[:32]


def find_callees(kernel: KernelDefinition) -> list[KernelDefinition]:
    """Return the kernels that the body of `kernel` references."""
    values = _resolve_globals(kernel.function.__globals__, kernel.function.__code__.co_names)
    return [value for value in values if isinstance(value, KernelDefinition)]


def load_cached(name: str, build: Callable[[], bytes]) -> bytes:
    """Return cache entry `name`. If it is missing or corrupt, store and return `build()`."""
    path = None
    with suppress(OSError, InputError):
        path = get_cache_directory() / "kernels" / name
        stored = path.read_bytes()
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    content = build()
    if path is not None:
        with suppress(OSError, ValueError):  # a read-only cache only causes recompilation
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as temporary_path:
                temporary_path.write_bytes(hashlib.sha256(content).digest() + content)
    return content


def _iterate_dependencies(value: object, visited: set[KernelDefinition]) -> Iterator[object]:
    if isinstance(value, KernelDefinition):
        yield value.function.__qualname__
        if value in visited:
            return
        visited.add(value)
        code = value.function.__code__
        yield code.co_code, code.co_consts, code.co_names, code.co_varnames
        yield code.co_firstlineno, code.co_linetable
        yield value.disjoint, value.inline, value.unroll, value.stage
        for referenced in _resolve_globals(value.function.__globals__, code.co_names):
            yield from _iterate_dependencies(referenced, visited)
        for cell in value.function.__closure__ or ():
            yield from _iterate_dependencies(cell.cell_contents, visited)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.tobytes()
    elif isinstance(value, type) and issubclass(value, Pointer):
        yield value.dtype
    elif callable(value):
        yield getattr(value, "__name__", None), getattr(value, "_fields", ())
    else:
        yield value


def _resolve_globals(scope: Mapping[str, Any], names: tuple[str, ...]) -> Iterator[object]:
    """Yield the values of `names` in `scope` and, recursively, in the modules and classes found."""
    pending, visited = [scope[name] for name in names if name in scope], set()
    while pending:
        value = pending.pop()
        if isinstance(value, ModuleType | type):
            if value in visited:
                continue
            visited.add(value)
            pending += [getattr(value, name) for name in names if hasattr(value, name)]
        if not isinstance(value, ModuleType):
            yield value


@cache
def _hash_toolchain() -> bytes:
    """Hash this package's source and every version that affects the generated code."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    versions = [metadata.version(package) for package in ("numba", "llvmlite", "numpy")]
    platform = sys.version, llvm.llvm_version_info, llvm.get_process_triple()
    return hashlib.sha256(sources + repr((versions, platform)).encode()).digest()
