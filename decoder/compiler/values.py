"""LLVM representation of kernel values, and the instruction emitter.

A number is one LLVM value. Any other value is a Python tuple: empty for a `Static`, the members of
an `Aggregate`, and for a pointer its address, followed in checked mode by its two bounds.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from dmhmm.decoder.compiler.pointers import Pointer
from dmhmm.decoder.compiler.value_types import Aggregate, Static, ValueType

#: Global in which checked code stores the address of its error message.
ERROR_SYMBOL = "kernel_error"
BIT = ir.IntType(1)
BYTE = ir.IntType(8)
INT = ir.IntType(32)
FLOAT = ir.FloatType()
ADDRESS = ir.PointerType()
LLVM_TYPES: dict[ValueType, ir.Type] = {bool: BIT, int: INT, float: FLOAT}

Value = Any


def get_layout(kind: ValueType, check: bool) -> Value:
    """Return the LLVM types of a value of type `kind`, nested as the value is."""
    if isinstance(kind, Static):
        return ()
    if isinstance(kind, Aggregate):
        return tuple(get_layout(member, check) for member in kind.members)
    return LLVM_TYPES.get(kind) or (ADDRESS,) * (3 if check else 1)


def flatten_value(value: Value) -> list[Any]:
    """Return the leaves of a value or of a layout."""
    if not isinstance(value, tuple):
        return [value]
    return [leaf for member in value for leaf in flatten_value(member)]


def unflatten_value(layout: Value, leaves: Iterator[ir.Value]) -> Value:
    """Return the next `leaves`, nested as `layout` is."""
    if not isinstance(layout, tuple):
        return next(leaves)
    return tuple(unflatten_value(member, leaves) for member in layout)


class Emitter:
    """Emits the instructions of one function, with run-time checks if `check` is set."""

    def __init__(self, builder: ir.IRBuilder, check: bool) -> None:
        self.builder, self.check = builder, check
        #: "file:line" of the current statement.
        self.location = ""

    def convert_scalar(self, value: ir.Value, target_type: ir.Type) -> ir.Value:
        """Convert a boolean, an integer or a float to `target_type`."""
        if value.type == target_type:
            return value
        if value.type == BIT:
            return self.convert_scalar(self.builder.zext(value, INT), target_type)
        convert = self.builder.sitofp if value.type == INT else self.builder.fptosi
        return convert(value, target_type)

    def fail_if(self, condition: ir.Value, reason: str | None) -> None:
        """Emit an early return on `condition`. A `reason` of None keeps the callee's message."""
        with self.builder.if_then(condition):
            if reason is not None:
                message = self.define_constant(f"{self.location}: {reason}\0".encode())
                self.builder.store(message, self._declare_error())
            result = self.builder.function.function_type.return_type
            self.builder.ret_void() if result == ir.VoidType() else self.builder.ret(result(None))

    def propagate_error(self) -> None:
        """Emit an early return if the preceding call failed a check."""
        error = self.builder.load(self._declare_error(), typ=ADDRESS)
        self.fail_if(self.builder.icmp_unsigned("!=", error, ADDRESS(None)), None)

    def define_constant(self, content: bytes) -> ir.Value:
        """Return the address of read-only `content`. Equal constants have the same name."""
        module, name = self.builder.module, f"constant.{hashlib.sha256(content).hexdigest()[:16]}"
        if name not in module.globals:
            value = ir.ArrayType(BYTE, len(content))(bytearray(content))
            table = ir.GlobalVariable(module, value.type, name)
            table.initializer, table.global_constant, table.align = value, True, 4
            table.linkage, table.type = "internal", ADDRESS
        return module.globals[name]

    def allocate_bytes(self, size: int) -> ir.Value:
        """Return the address of `size` bytes in the stack frame, aligned to 4."""
        with self.builder.goto_entry_block():
            allocation = self.builder.alloca(ir.ArrayType(BYTE, size))
        allocation.align, allocation.type = 4, ADDRESS
        return allocation

    def make_pointer(self, address: ir.Value, size: ir.Value) -> Value:
        """Return a pointer to `address`, bounded to `size` bytes."""
        return (address, address, self._add_bytes(address, size)) if self.check else (address,)

    def offset_pointer(self, pointer: Value, kind: type[Pointer], index: ir.Value) -> Value:
        element, indices = (
            ir.ArrayType(BYTE, kind.dtype.itemsize),
            [self.convert_scalar(index, INT)],
        )
        address = self.builder.gep(pointer[0], indices, not self.check, source_etype=element)
        return address, *pointer[1:]

    def narrow_bounds(self, pointer: Value, size: ir.Value) -> Value:
        """Return `pointer` with its bounds narrowed to the next `size` bytes."""
        self._check_bounds(pointer, size)
        return self.make_pointer(pointer[0], size)

    def load_element(self, pointer: Value, kind: type[Pointer], index: Any = None) -> ir.Value:
        address = self._get_element_address(pointer, kind, index)
        element = FLOAT if kind.dtype.kind == "f" else ir.IntType(8 * kind.dtype.itemsize)
        return self._extend_to_int32(self.builder.load(address, typ=element), kind)

    def store_element(
        self, pointer: Value, kind: type[Pointer], value: ir.Value, index: Any = None
    ) -> None:
        address = self._get_element_address(pointer, kind, index)
        value = stored = self.convert_scalar(value, FLOAT if kind.dtype.kind == "f" else INT)
        if kind.dtype.itemsize < 4:
            stored = self.builder.trunc(value, ir.IntType(8 * kind.dtype.itemsize))
            if self.check:
                restored = self._extend_to_int32(stored, kind)
                is_truncated = self.builder.icmp_signed("!=", restored, value)
                self.fail_if(is_truncated, f"the value does not fit {kind.dtype}")
        self.builder.store(stored, address)

    def get_misalignment(self, address: ir.Value, size: ir.Value) -> ir.Value:
        """Return `address` modulo `size`, a power of two."""
        mask = self.builder.sub(size, INT(1))
        return self.builder.and_(self.builder.ptrtoint(address, INT), mask)

    def _declare_error(self) -> ir.Value:
        module = self.builder.module
        if ERROR_SYMBOL not in module.globals:
            error = ir.GlobalVariable(module, ADDRESS, ERROR_SYMBOL)
            error.initializer, error.type = ADDRESS(None), ADDRESS
        return module.globals[ERROR_SYMBOL]

    def _add_bytes(self, address: ir.Value, size: ir.Value) -> ir.Value:
        return self.builder.gep(address, [size], source_etype=BYTE)

    def _extend_to_int32(self, value: ir.Value, kind: type[Pointer]) -> ir.Value:
        if kind.dtype.itemsize == 4:
            return value
        return (self.builder.sext if kind.dtype.kind == "i" else self.builder.zext)(value, INT)

    def _get_element_address(self, pointer: Value, kind: type[Pointer], index: Any) -> ir.Value:
        if index is not None:
            pointer = self.offset_pointer(pointer, kind, index)
        if self.check:
            size = INT(kind.dtype.itemsize)
            self._check_bounds(pointer, size)
            if kind.dtype.itemsize > 1:
                misalignment = self.get_misalignment(pointer[0], size)
                is_misaligned = self.builder.icmp_signed("!=", misalignment, INT(0))
                self.fail_if(is_misaligned, "misaligned access")
        return pointer[0]

    def _check_bounds(self, pointer: Value, size: ir.Value) -> None:
        if self.check:
            builder, (address, low, high) = self.builder, pointer
            is_below = builder.icmp_unsigned("<", address, low)
            is_above = builder.icmp_unsigned(">", self._add_bytes(address, size), high)
            self.fail_if(builder.or_(is_below, is_above), "out of bounds")
