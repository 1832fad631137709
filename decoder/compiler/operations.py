"""Typing and code generation rules for the operators and built-in functions of kernels.

A rule maps operand types to (result type, emit function), or to None if it does not apply.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir

from dmhmm.decoder.compiler import intrinsics
from dmhmm.decoder.compiler.pointers import I16, I32, POINTER_TYPES, U8, PointerSlot, Record
from dmhmm.decoder.compiler.value_types import (
    SCALAR_TYPES,
    VOID,
    Aggregate,
    Static,
    ValueType,
    is_pointer,
)
from dmhmm.decoder.compiler.values import ADDRESS, BIT, BYTE, FLOAT, INT, Emitter, Value

Plan = tuple[ValueType, Callable[..., Any]] | None
_SLICE = Aggregate(slice, (int, int))
#: A range iterator: the address of its counter, its stop and its step.
_RANGE = Aggregate(range, (I32, int, int))


def _are_integers(*operands: ValueType) -> bool:
    return all(operand in (int, bool) for operand in operands)


def _plan_numeric(
    operands: tuple[ValueType, ...],
    emit_int: Callable[..., Any] | None,
    emit_float: Callable[..., Any] | None = None,
    result: ValueType | None = None,
) -> Plan:
    """Plan an operation on int32s, or on float32s if any operand is a float."""
    if not all(operand in SCALAR_TYPES for operand in operands):
        return None
    is_integer = _are_integers(*operands)
    emit, common = (emit_int, INT) if is_integer else (emit_float, FLOAT)
    default = int if is_integer else float
    if emit is None:
        return None
    return result or default, lambda e, *values: emit(
        e, *(e.convert_scalar(v, common) for v in values)
    )


def _emit_signed(name: str, e: Emitter, left: ir.Value, right: ir.Value) -> ir.Value:
    if not e.check:
        return getattr(e.builder, name)(left, right, flags=["nsw"])
    pair = getattr(e.builder, f"s{name}_with_overflow")(left, right)
    e.fail_if(e.builder.extract_value(pair, 1), "int32 overflow")
    return e.builder.extract_value(pair, 0)


def _make_emitter(name: str) -> Callable[..., Any]:
    return lambda e, *values: getattr(e.builder, name)(*values)


def _plan_arithmetic(name: str, left: Any, right: ValueType) -> Plan:
    if is_pointer(left) and _are_integers(right) and name != "mul":

        def emit_offset(e: Emitter, pointer: Value, elements: ir.Value) -> Value:
            elements = e.convert_scalar(elements, INT)
            offset = e.builder.neg(elements) if name == "sub" else elements
            return e.offset_pointer(pointer, left, offset)

        return left, emit_offset
    return _plan_numeric((left, right), partial(_emit_signed, name), _make_emitter(f"f{name}"))


def _plan_division(name: str, *operands: ValueType) -> Plan:
    def emit(e: Emitter, left: ir.Value, right: ir.Value) -> ir.Value:
        if e.check:
            e.fail_if(e.builder.icmp_signed("<", left, INT(0)), "negative dividend")
            e.fail_if(e.builder.icmp_signed("<=", right, INT(0)), "divisor not positive")
        return getattr(e.builder, name)(left, right)

    return _plan_numeric(operands, emit)


def _plan_shift(name: str, *operands: ValueType) -> Plan:
    def emit(e: Emitter, value: ir.Value, bits: ir.Value) -> ir.Value:
        if e.check:
            e.fail_if(e.builder.icmp_unsigned(">", bits, INT(31)), "shift outside 0 to 31")
        return getattr(e.builder, name)(value, bits)

    return _plan_numeric(operands, emit)


def _plan_bitwise(name: str, *operands: ValueType) -> Plan:
    if all(operand is bool for operand in operands):
        return bool, _make_emitter(name)
    return _plan_numeric(operands, _make_emitter(name))


def _plan_comparison(predicate: str, *operands: ValueType) -> Plan:
    return _plan_numeric(
        operands,
        lambda e, left, right: e.builder.icmp_signed(predicate, left, right),
        lambda e, left, right: e.builder.fcmp_ordered(predicate, left, right),
        bool,
    )


def _plan_truth_test(predicate: str, operand: ValueType) -> Plan:
    plan = _plan_comparison(predicate, operand, int)
    return plan and (bool, lambda e, value: plan[1](e, value, INT(0)))


def _plan_min_max(predicate: str, *operands: ValueType) -> Plan:
    def emit(e: Emitter, extremum: ir.Value, *others: ir.Value) -> ir.Value:
        compare = e.builder.icmp_signed if extremum.type == INT else e.builder.fcmp_ordered
        for other in others:
            extremum = e.builder.select(compare(predicate, other, extremum), other, extremum)
        return extremum

    return _plan_numeric(operands, emit, emit)


def _emit_negation(e: Emitter, value: ir.Value) -> ir.Value:
    return _emit_signed("sub", e, INT(0), value)


def _emit_abs(e: Emitter, value: ir.Value) -> ir.Value:
    if value.type == FLOAT:
        return e.builder.call(e.builder.module.declare_intrinsic("llvm.fabs", [FLOAT]), [value])
    is_negative = e.builder.icmp_signed("<", value, INT(0))
    return e.builder.select(is_negative, _emit_negation(e, value), value)


def _emit_byte_swap(e: Emitter, word: ir.Value) -> ir.Value:
    reversed_bytes = e.builder.bswap(word)
    low, high = e.builder.lshr(reversed_bytes, INT(16)), e.builder.shl(reversed_bytes, INT(16))
    return e.builder.or_(low, high)


def _plan_range(*operands: ValueType) -> Plan:
    def emit(e: Emitter, *values: ir.Value) -> Value:
        start, stop, step = (INT(0), *values, INT(1)) if len(values) == 1 else (*values, INT(1))[:3]
        counter = e.make_pointer(e.allocate_bytes(4), INT(4))
        e.builder.store(start, counter[0])
        return counter, stop, step

    return _plan_numeric(operands, emit, result=_RANGE)


def _plan_next(loop: ValueType) -> Plan:
    """Plan the pair of a range iterator's next value and whether it has one."""

    def emit(e: Emitter, state: Value) -> Value:
        builder, (counter, stop, step) = e.builder, state
        value = builder.load(counter[0], typ=INT)
        if isinstance(step, ir.Constant):
            has_next = builder.icmp_signed("<" if step.constant > 0 else ">", value, stop)
        else:
            has_next = builder.select(
                builder.icmp_signed(">", step, INT(0)),
                builder.icmp_signed("<", value, stop),
                builder.icmp_signed(">", value, stop),
            )
        builder.store(builder.add(value, step, flags=["nsw"]), counter[0])
        return value, has_next

    return (Aggregate(None, (int, bool)), emit) if loop == _RANGE else None


def _plan_slice(*bounds: ValueType) -> Plan:
    if bounds == (VOID, int):
        return _SLICE, lambda e, _, stop: (INT(0), stop)
    return (_SLICE, lambda e, *values: values) if bounds == (int, int) else None


def _get_scalar_type(dtype: np.dtype) -> ValueType:
    return float if dtype.kind == "f" else int


def _plan_getitem(base: Any, index: ValueType) -> Plan:
    if not is_pointer(base):
        return None

    def emit_slice(e: Emitter, pointer: Value, bounds: Value) -> Value:
        start, stop = bounds
        pointer = e.offset_pointer(pointer, base, start)
        if not e.check:
            return pointer
        size = e.builder.mul(e.builder.sub(stop, start), INT(base.dtype.itemsize))
        return e.narrow_bounds(pointer, size)

    if index == _SLICE:
        return base, emit_slice
    if not _are_integers(index):
        return None
    if issubclass(base, Record):
        return _plan_arithmetic("add", base, index)
    return _get_scalar_type(base.dtype), lambda e, pointer, i: e.load_element(pointer, base, i)


def _plan_setitem(base: Any, index: ValueType, value: ValueType) -> Plan:
    is_array = is_pointer(base) and not issubclass(base, Record)
    if is_array and _are_integers(index) and value in SCALAR_TYPES:
        return VOID, lambda e, pointer, i, v: e.store_element(pointer, base, v, i)
    return None


def plan_member(index: int, base: ValueType) -> Plan:
    """Plan the selection of a tuple's member."""
    if isinstance(base, Aggregate) and index < len(base.members):
        return base.members[index], lambda e, members: members[index]
    return None


def plan_attribute(name: str, base: Any, *new: ValueType) -> Plan:
    """Plan a field load, or a field store if the type of a `new` value is given."""
    if isinstance(base, Static) and not new:
        plan = plan_constant(getattr(base.value, name))
        return plan and (plan[0], lambda e, _: plan[1](e))
    if isinstance(base, Aggregate) and name in base.names and not new:
        return plan_member(base.names.index(name), base)
    if name not in getattr(base, "fields", ()):
        return None
    kind, length = base.fields[name]
    member, offset = base.dtype.fields[name][:2]

    def emit(e: Emitter, record: Value, *value: ir.Value) -> Value:
        field = e.offset_pointer(record, U8, INT(offset)) if offset else record
        if length is not None:
            return e.narrow_bounds(field, INT(member.itemsize))
        return e.store_element(field, kind, value[0]) if value else e.load_element(field, kind)

    if length is not None:
        return None if new else (kind, emit)
    return VOID if new else _get_scalar_type(kind.dtype), emit


def _plan_size_of(operand: Any) -> Plan:
    kind = operand.value if isinstance(operand, Static) else operand
    return int, lambda e, _: INT(kind.dtype.itemsize)


def _plan_cast(pointer: ValueType, kind: Static) -> Plan:
    return (kind.value, lambda e, value, _: value) if is_pointer(pointer) else None


def _plan_is_aligned(pointer: ValueType, size: ValueType) -> Plan:
    def emit(e: Emitter, value: Value, multiple: ir.Value) -> ir.Value:
        builder, address = e.builder, value[0]
        is_multiple = builder.icmp_signed("==", e.get_misalignment(address, multiple), INT(0))
        return builder.and_(builder.icmp_unsigned("!=", address, ADDRESS(None)), is_multiple)

    return bool, emit


def _plan_nonzero_mask(pointer: ValueType) -> Plan:
    def emit(e: Emitter, values: Value) -> ir.Value:
        builder, vector_type = e.builder, ir.VectorType(ir.IntType(16), 16)
        loaded = builder.load(e.narrow_bounds(values, INT(32))[0], align=2, typ=vector_type)
        flags = builder.icmp_signed("!=", loaded, vector_type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(16)), INT)

    return (int, emit) if pointer is I16 else None


def _plan_row_pair(*operands: ValueType) -> Plan:
    """Plan the IR pattern that becomes PMADDWD on x86."""

    def emit(e: Emitter, sums: Value, row_a: Value, a: Value, row_b: Value, b: Value) -> None:
        builder, half = e.builder, ir.IntType(16)

        def shuffle(left: ir.Value, right: ir.Value, indices: Sequence[int]) -> ir.Value:
            return builder.shuffle_vector(left, right, ir.VectorType(INT, len(indices))(indices))

        rows = [
            builder.load(e.narrow_bounds(row, INT(16))[0], align=1, typ=ir.VectorType(BYTE, 16))
            for row in (row_a, row_b)
        ]
        left, right = (builder.zext(row, ir.VectorType(half, 16)) for row in rows)
        pair = builder.or_(builder.and_(a, INT(0xFFFF)), builder.shl(b, INT(16)))
        pairs = builder.insert_element(ir.VectorType(INT, 8)(None), pair, INT(0))
        pairs = builder.bitcast(shuffle(pairs, pairs, [0] * 8), left.type)
        for first in (0, 8):
            units = intrinsics.ROW_PAIR_ORDER[first : first + 8]
            weights = shuffle(left, right, [unit + offset for unit in units for offset in (0, 16)])
            products = builder.mul(
                *(builder.sext(x, ir.VectorType(INT, 16)) for x in (weights, pairs))
            )
            even, odd = (shuffle(products, products, list(range(i, 16, 2))) for i in (0, 1))
            address = e.narrow_bounds(e.offset_pointer(sums, I32, INT(first)), INT(32))[0]
            total = builder.load(address, align=4, typ=even.type)
            builder.store(builder.add(total, builder.add(even, odd)), address, align=4)

    return (VOID, emit) if operands == (I32, U8, int, U8, int) else None


def _emit_slot_addresses(e: Emitter, slot: Value) -> list[ir.Value]:
    """Return the address in `slot` of each part of a pointer."""
    address = e.narrow_bounds(slot, INT(PointerSlot.dtype.itemsize))[0]
    return [e.builder.gep(address, [INT(i)], source_etype=ADDRESS) for i in range(len(slot))]


def _plan_store_pointer(slot: ValueType, pointer: ValueType) -> Plan:
    def emit(e: Emitter, slot: Value, pointer: Value) -> None:
        for part, address in zip(pointer, _emit_slot_addresses(e, slot), strict=True):
            e.builder.store(part, address, align=4)

    return (VOID, emit) if slot is PointerSlot and is_pointer(pointer) else None


def _plan_load_pointer(slot: ValueType, kind: Static) -> Plan:
    def emit(e: Emitter, slot: Value, _: Value) -> Value:
        addresses = _emit_slot_addresses(e, slot)
        return tuple(e.builder.load(address, align=4, typ=ADDRESS) for address in addresses)

    return (kind.value, emit) if slot is PointerSlot else None


def _plan_stack_allocation(kind: Static, length: ValueType) -> Plan:
    def emit(e: Emitter, _: Value, count: ir.Value) -> Value:
        if not isinstance(count, ir.Constant):
            raise TypeError("allocate_stack needs a literal or global length")
        size = count.constant * kind.value.dtype.itemsize
        return e.make_pointer(e.allocate_bytes(size), INT(size))

    return kind.value, emit


def plan_constant(value: Any) -> Plan:
    """Plan a number, a pointer to a read-only array, a tuple, a slice or a compile-time value."""
    if isinstance(value, np.ndarray):
        content, kind = value.tobytes(), POINTER_TYPES[value.dtype]
        return kind, lambda e: e.make_pointer(e.define_constant(content), INT(len(content)))
    if isinstance(value, bool):
        return bool, lambda e: BIT(value)
    if isinstance(value, float | np.floating):
        return float, lambda e: FLOAT(float(value))
    if isinstance(value, int | np.integer):
        return (int, lambda e: INT(int(value))) if -(1 << 31) <= value < 1 << 32 else None
    if not isinstance(value, tuple | slice):
        return Static(value), lambda e: ()
    is_slice = isinstance(value, slice)
    parts = (value.start or 0, value.stop) if isinstance(value, slice) else value
    plans = [plan for plan in map(plan_constant, parts) if plan]
    aggregate = Aggregate(slice if is_slice else None, tuple(plan[0] for plan in plans))
    if len(plans) < len(parts):
        return None
    return aggregate, lambda e: tuple(plan[1](e) for plan in plans)


def plan_tuple(kind: type | None, *members: ValueType) -> Plan:
    """Plan the construction of a tuple, or of the named tuple `kind`."""
    return Aggregate(kind, members), lambda e, *values: values


def plan_copy(operand: ValueType) -> Plan:
    return operand, lambda e, value: value


#: Intrinsics whose Python value is the host's, and a compile-time constant.
TARGET_PROPERTIES = (
    intrinsics.get_vector_bytes,
    intrinsics.has_dsp_instructions,
    intrinsics.has_byte_swap_instruction,
    intrinsics.get_multiply_cycles,
    intrinsics.get_pointer_bytes,
)
RULES: dict[Any, Callable[..., Plan]] = {
    operator.add: partial(_plan_arithmetic, "add"),
    operator.sub: partial(_plan_arithmetic, "sub"),
    operator.mul: partial(_plan_arithmetic, "mul"),
    operator.truediv: lambda *operands: _plan_numeric(operands, None, _make_emitter("fdiv")),
    operator.floordiv: partial(_plan_division, "udiv"),
    operator.mod: partial(_plan_division, "urem"),
    operator.lshift: partial(_plan_shift, "shl"),
    operator.rshift: partial(_plan_shift, "ashr"),
    operator.and_: partial(_plan_bitwise, "and_"),
    operator.or_: partial(_plan_bitwise, "or_"),
    operator.xor: partial(_plan_bitwise, "xor"),
    operator.lt: partial(_plan_comparison, "<"),
    operator.le: partial(_plan_comparison, "<="),
    operator.gt: partial(_plan_comparison, ">"),
    operator.ge: partial(_plan_comparison, ">="),
    operator.eq: partial(_plan_comparison, "=="),
    operator.ne: partial(_plan_comparison, "!="),
    operator.neg: lambda operand: _plan_numeric((operand,), _emit_negation, _make_emitter("fneg")),
    operator.invert: lambda operand: _plan_numeric((operand,), _make_emitter("not_")),
    operator.not_: partial(_plan_truth_test, "=="),
    operator.getitem: _plan_getitem,
    operator.setitem: _plan_setitem,
    bool: partial(_plan_truth_test, "!="),
    int: lambda operand: (int, lambda e, value: e.convert_scalar(value, INT)),
    float: lambda operand: (float, lambda e, value: e.convert_scalar(value, FLOAT)),
    min: partial(_plan_min_max, "<"),
    max: partial(_plan_min_max, ">"),
    abs: lambda operand: _plan_numeric((operand,), _emit_abs, _emit_abs),
    range: _plan_range,
    iter: plan_copy,
    next: _plan_next,
    slice: _plan_slice,
    intrinsics.store_pointer: _plan_store_pointer,
    intrinsics.load_pointer: _plan_load_pointer,
    intrinsics.is_aligned: _plan_is_aligned,
    intrinsics.get_nonzero_mask: _plan_nonzero_mask,
    intrinsics.accumulate_row_pair: _plan_row_pair,
    intrinsics.cast_pointer: _plan_cast,
    intrinsics.size_of: _plan_size_of,
    intrinsics.allocate_stack: _plan_stack_allocation,
    **{getter: partial(plan_constant, int(getter())) for getter in TARGET_PROPERTIES},
    intrinsics.shift_right_logical: partial(_plan_shift, "lshr"),
    intrinsics.wrapping_add: lambda *operands: _plan_numeric(operands, _make_emitter("add")),
    intrinsics.keep_in_register: lambda value: _plan_numeric((value,), lambda e, same: same),
    intrinsics.keep_pointer_in_register: plan_copy,
    intrinsics.accumulate_in_register: lambda *pair: _plan_numeric(pair, _make_emitter("add")),
    intrinsics.swap_adjacent_bytes: lambda word: _plan_numeric((word,), _emit_byte_swap),
    intrinsics.wrapping_subtract: lambda *operands: _plan_numeric(operands, _make_emitter("sub")),
    intrinsics.wrapping_multiply: lambda *operands: _plan_numeric(operands, _make_emitter("mul")),
    intrinsics.count_leading_zeros: lambda operand: _plan_numeric(
        (operand,), lambda e, value: e.builder.ctlz(value, BIT(False))
    ),
}
