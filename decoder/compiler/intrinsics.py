"""Intrinsics. Kernels may also call `min`, `max`, `abs`, `range`, `int`, `float` and `bool`.

The compiler recognizes intrinsics by identity. A Python body is the reference implementation.
"""

from typing import TypeVar

from dmhmm.decoder.compiler.pointers import I16, I32, U8, Pointer, PointerSlot
from dmhmm.decoder.compiler.target import HOST

P = TypeVar("P", bound=Pointer)
#: The weight that each sum of `accumulate_row_pair` receives. It is its own inverse.
ROW_PAIR_ORDER = (0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15)
_WORD_MODULUS = 1 << 32
_KERNEL_ONLY = "this intrinsic can be called only from a kernel"


def cast_pointer(pointer: Pointer, pointer_type: type[P]) -> P:
    """Reinterpret `pointer` as `pointer_type`, for which it must be aligned."""
    raise TypeError(_KERNEL_ONLY)


def store_pointer(slot: PointerSlot, pointer: Pointer) -> None:
    """Store `pointer` in `slot`. The call that loads it must have the same checked mode."""
    raise TypeError(_KERNEL_ONLY)


def load_pointer(slot: PointerSlot, pointer_type: type[P]) -> P:
    """Return the pointer in `slot` as `pointer_type`."""
    raise TypeError(_KERNEL_ONLY)


def allocate_stack(pointer_type: type[P], length: int) -> P:
    """Allocate `length` uninitialized elements on the stack. `length` must be a constant."""
    raise TypeError(_KERNEL_ONLY)


def size_of(pointer_type: Pointer | type[Pointer]) -> int:
    """Return the element size in bytes."""
    return pointer_type.dtype.itemsize


def is_aligned(pointer: Pointer, size: int) -> bool:
    """Return whether `pointer` is non-null and a multiple of `size`, a power of two."""
    raise TypeError(_KERNEL_ONLY)


def get_vector_bytes() -> int:
    """Return the target's SIMD width, or 0. Like the next four, it is a compile-time constant."""
    return HOST.vector_bytes


def has_dsp_instructions() -> int:
    """Return 1 if each function of `dsp` is one instruction on the target, else 0."""
    return int(HOST.has_dsp)


def has_byte_swap_instruction() -> int:
    """Return 1 if `swap_adjacent_bytes` is one instruction on the target, else 0."""
    return int(HOST.has_byte_swap)


def get_multiply_cycles() -> int:
    """Return the assumed cost of a 32-bit multiplication on the target."""
    return HOST.multiply_cycles


def get_pointer_bytes() -> int:
    """Return the target's pointer size."""
    return HOST.pointer_bytes


def count_leading_zeros(value: int) -> int:
    """Count the leading zero bits of a 32-bit `value`: 32 for zero."""
    return 32 - (value % _WORD_MODULUS).bit_length()


def get_nonzero_mask(values: I16) -> int:
    """Return a 16-bit mask with bit i set if `values[i]` is nonzero, using a SIMD comparison."""
    return sum((values[index] != 0) << index for index in range(16))


def accumulate_row_pair(sums: I32, row_a: U8, value_a: int, row_b: U8, value_b: int) -> None:
    """Add two rows of 16 weights, times int16 values, to `sums` by SIMD.

    Sums wrap. Sums 4 to 7 and 8 to 11 are exchanged, as 128-bit interleaving leaves them.
    """
    for index, unit in enumerate(ROW_PAIR_ORDER):
        sums[index] = _wrap_int32(sums[index] + value_a * row_a[unit] + value_b * row_b[unit])


def shift_right_logical(value: int, bits: int) -> int:
    """Shift a 32-bit `value` right by `bits`, filling with zeros."""
    return _wrap_int32(value % _WORD_MODULUS >> bits)


def wrapping_add(left: int, right: int) -> int:
    """Return `left + right` modulo 2**32, with no overflow check."""
    return _wrap_int32(left + right)


def keep_in_register(value: int) -> int:
    """Return `value`. On Arm it is an optimization barrier: `value` is computed at this point."""
    return value


def keep_pointer_in_register(pointer: P) -> P:
    """Return `pointer`. On Arm it is an optimization barrier, as `keep_in_register` is.

    Addresses are then offsets from this pointer, and not from further induction variables.
    """
    return pointer


def accumulate_in_register(total: int, value: int) -> int:
    """Return `keep_in_register(wrapping_add(total, value))`, in a high register on Thumb-1.

    A compiler that reassociates the sums of an unrolled loop spills most of their terms.
    """
    return wrapping_add(total, value)


def swap_adjacent_bytes(word: int) -> int:
    """Exchange the two bytes of each half of `word`."""
    return _wrap_int32(word >> 8 & 0x00FF00FF | (word & 0x00FF00FF) << 8)


def wrapping_subtract(left: int, right: int) -> int:
    """Return `left - right` modulo 2**32, with no overflow check."""
    return _wrap_int32(left - right)


def wrapping_multiply(left: int, right: int) -> int:
    """Return `left * right` modulo 2**32, with no overflow check."""
    return _wrap_int32(left * right)


def _wrap_int32(value: int) -> int:
    return (value + _WORD_MODULUS // 2) % _WORD_MODULUS - _WORD_MODULUS // 2
