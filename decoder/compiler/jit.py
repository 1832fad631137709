"""JIT compilation for the host. Cached object code is loaded without importing Numba."""

import ctypes
import gc
import json
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from dmhmm.decoder.compiler.cache import compute_cache_key, load_cached
from dmhmm.decoder.compiler.definition import EntryPoint, LinkUnit

_SCALARS: dict[type, Any] = {int: ctypes.c_int32, float: ctypes.c_float, bool: ctypes.c_bool}
_RESULTS = {kind.__name__: c_type for kind, c_type in _SCALARS.items()}
_lock = threading.Lock()


class Program(NamedTuple):
    """A loaded kernel. The engine owns its memory."""

    call: Callable[..., Any]
    error: ctypes.c_char_p | None
    engine: llvm.ExecutionEngine


def create_host_machine(speed: int) -> llvm.TargetMachine:
    """Return a target machine for the host CPU and its features, at optimization level `speed`."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = _get_host_cpu()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=speed, jit=True)


def load_program(entry: EntryPoint, check: bool) -> Program:
    """Load `entry` and the rest of its link unit, compiling them on a cache miss."""
    unit = entry.kernel.link_unit
    if unit is None or entry not in unit.entries:
        unit = LinkUnit((entry,))
    with _lock:
        return _load_unit(unit, check)[unit.entries.index(entry)]


@cache
def _load_unit(unit: LinkUnit, check: bool) -> list[Program]:
    """Load the cache entry of `unit`: its symbols as a line of JSON, then an object file."""
    parts = [part for entry in unit.entries for part in (entry.kernel, *entry.argument_types)]
    key = compute_cache_key(*parts, unit.is_hot, check, _get_host_cpu())
    name = f"{unit.entries[0].kernel.function.__name__}-{key}"
    line, _, object_code = load_cached(name, partial(_compile_unit, unit, check)).partition(b"\n")
    error_symbol, functions = json.loads(line)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), create_host_machine(0))
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    error = None
    if error_symbol:
        error = ctypes.c_char_p.from_address(engine.get_global_value_address(error_symbol))
    programs = []
    for entry, (symbol, result) in zip(unit.entries, functions, strict=True):
        c_types: list[Any] = []
        for kind in entry.argument_types:
            c_types += [_SCALARS[kind]] if kind in _SCALARS else [ctypes.c_void_p] * (1 + 2 * check)
        prototype = ctypes.CFUNCTYPE(_RESULTS.get(result), *c_types)
        programs.append(Program(prototype(engine.get_function_address(symbol)), error, engine))
    return programs


def _compile_unit(unit: LinkUnit, check: bool) -> bytes:
    _log_first_compilation()
    with _suspend_garbage_collection():
        from dmhmm.decoder.compiler.linker import link_kernels
        from dmhmm.decoder.compiler.pipeline import specialize_kernel
        from dmhmm.decoder.compiler.value_types import VOID
        from dmhmm.decoder.compiler.values import ERROR_SYMBOL

        entries = [specialize_kernel(*entry, check) for entry in unit.entries]
    for entry in entries:
        if entry.return_type not in (*_SCALARS, VOID):
            raise TypeError(f"{entry.name} returns {entry.return_type}, not a scalar")
    speed = 3 if unit.is_hot and not check else 1
    machine = create_host_machine(speed)
    can_fail = any(ERROR_SYMBOL in entry.definitions for entry in entries)
    functions = [(entry.name, getattr(entry.return_type, "__name__", None)) for entry in entries]
    line = json.dumps([ERROR_SYMBOL if can_fail else None, functions])
    return f"{line}\n".encode() + machine.emit_object(link_kernels(entries, machine, speed))


@contextmanager
def _suspend_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector, which would repeatedly scan the compiler's many live objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _log_first_compilation() -> None:
    logging.getLogger("dmhmm").info("first run: compiling the decoder, which takes a few seconds")


@cache
def _get_host_cpu() -> tuple[str, str]:
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system
        features = ""
    return llvm.get_host_cpu_name(), features
