"""The `kernel` decorator and the marshalling of Python arguments."""

import ctypes
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial, update_wrapper
from typing import Any, get_type_hints, overload

import numpy as np

from dmhmm.decoder.compiler.definition import EntryPoint, KernelDefinition, LinkUnit
from dmhmm.decoder.compiler.pointers import POINTER_TYPES, U8, Pointer, Record

_checked_mode_stack = [os.environ.get("DMHMM_CHECKED") == "1"]


class KernelCheckError(Exception):
    """Checked mode detected an integer overflow or an invalid memory access."""


@contextmanager
def enable_checks() -> Iterator[None]:
    """Enable bounds and overflow checks within the context, as DMHMM_CHECKED=1 does."""
    _checked_mode_stack.append(True)
    try:
        yield
    finally:
        _checked_mode_stack.pop()


class Kernel(KernelDefinition):
    """A callable kernel. Pointer parameters take C-contiguous arrays or bytes."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        super().__init__(function, **options)
        self._programs: dict[tuple[tuple[type, ...], bool], Any] = {}
        update_wrapper(self, function)

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def parameter_types(self) -> tuple[Any, ...]:
        """The annotation of each parameter, or None."""
        hints = get_type_hints(self.function)
        return tuple(hints.get(name) for name in self.signature.parameters)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != len(self.parameter_types):
            arguments = self.signature.bind(*arguments, **keywords).args
        argument_types = tuple(map(_infer_argument_type, arguments, self.parameter_types))
        check = _checked_mode_stack[-1]
        c_arguments: list[Any] = []
        for argument, argument_type in zip(arguments, argument_types, strict=True):
            if issubclass(argument_type, Pointer):
                start, size = _get_buffer_extent(argument)
                c_arguments += (start, start, start + size) if check else (start,)
            elif argument_type is int and not -(1 << 31) <= argument < 1 << 32:
                raise OverflowError(f"argument {argument} does not fit in 32 bits")
            else:
                c_arguments.append(argument_type(argument))  # type: ignore[call-arg]
        program = self._load_program(argument_types, check)
        result = program.call(*c_arguments)
        if program.error is not None and program.error.value:
            message, program.error.value = program.error.value.decode(), None
            raise KernelCheckError(message)
        return result

    def bind_arguments(self, *leading: Any) -> Callable[..., Any]:
        """Bind `leading` arguments for low-overhead calls. The rest are Python numbers or bytes."""
        if _checked_mode_stack[-1]:
            return partial(self, *leading)
        bound_types = tuple(map(_infer_argument_type, leading, self.parameter_types))
        c_arguments = [
            ctypes.c_void_p(_get_buffer_extent(value)[0]) if issubclass(kind, Pointer) else value
            for value, kind in zip(leading, bound_types, strict=True)
        ]
        program = self._load_program(bound_types + self.parameter_types[len(leading) :], False)
        function = program.call
        if float not in self.parameter_types:  # ctypes' default conversions take half the time
            function = ctypes.cast(function, ctypes.CFUNCTYPE(function.restype))
        call = partial(function, *c_arguments)
        vars(call)["keep_alive"] = leading
        return call

    def get_address(self) -> int | None:
        """Return the address of the unchecked machine code, for use as a C callback."""
        program = self._load_program(self.parameter_types, False)
        return ctypes.cast(program.call, ctypes.c_void_p).value

    def _load_program(self, argument_types: tuple[type, ...], check: bool) -> Any:
        if (key := (argument_types, check)) not in self._programs:
            from dmhmm.decoder.compiler.jit import load_program

            self._programs.setdefault(key, load_program(EntryPoint(self, argument_types), check))
        return self._programs[key]


@overload
def kernel(function: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(**options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Declare a kernel, compiled for each set of argument types. See `KernelDefinition`."""
    return partial(Kernel, **options) if function is None else Kernel(function)


def link_together(*kernels: Kernel, is_hot: bool = True) -> None:
    """Compile `kernels`, for their annotated types, as one `LinkUnit` when the first is called."""
    unit = LinkUnit(tuple(EntryPoint(item, item.parameter_types) for item in kernels), is_hot)
    for item in kernels:
        item.link_unit = unit


def _infer_argument_type(argument: Any, declared: Any) -> type:
    """Return the kernel type of `argument`, given its parameter's annotation `declared`."""
    if isinstance(declared, type) and issubclass(declared, Pointer):
        is_raw = declared is U8 or issubclass(declared, Record) or isinstance(argument, bytes)
        if not is_raw and POINTER_TYPES.get(argument.dtype) is not declared:
            raise TypeError(f"expected an array of {declared.dtype}, got {argument.dtype}")
        return declared
    if isinstance(argument, np.ndarray):
        return POINTER_TYPES[argument.dtype]
    if declared in (int, float, bool):
        return declared
    return float if isinstance(argument, float | np.floating) else int


def _get_buffer_extent(buffer: Any) -> tuple[int, int]:
    """Return the address and byte size of `buffer`."""
    array = buffer if isinstance(buffer, np.ndarray) else np.frombuffer(buffer, np.uint8)
    if not array.flags.c_contiguous:
        raise TypeError("kernel arguments must be C-contiguous arrays")
    return array.ctypes.data, array.nbytes
