"""The kernel compiler, which translates a subset of Python to machine code for the host.

Kernels have the semantics of C on a 32-bit processor: integers are int32, floats are float32,
arrays are raw pointers, and there is no heap allocation or exception. The firmware's C is generated
from the same source. Running a cached kernel does not import Numba.
"""

# ruff: noqa: F401
from dmhmm.decoder.compiler.intrinsics import (
    ROW_PAIR_ORDER,
    accumulate_in_register,
    accumulate_row_pair,
    allocate_stack,
    cast_pointer,
    count_leading_zeros,
    get_multiply_cycles,
    get_nonzero_mask,
    get_pointer_bytes,
    get_vector_bytes,
    has_byte_swap_instruction,
    has_dsp_instructions,
    is_aligned,
    keep_in_register,
    keep_pointer_in_register,
    load_pointer,
    shift_right_logical,
    size_of,
    store_pointer,
    swap_adjacent_bytes,
    wrapping_add,
    wrapping_multiply,
    wrapping_subtract,
)
from dmhmm.decoder.compiler.kernels import (
    Kernel,
    KernelCheckError,
    enable_checks,
    kernel,
    link_together,
)
from dmhmm.decoder.compiler.pointers import F32, I8, I16, I32, U8, U16, Pointer, PointerSlot, Record
