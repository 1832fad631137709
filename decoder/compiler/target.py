"""Target properties that select kernel variants."""

import struct
from typing import NamedTuple


class TargetDescription(NamedTuple):
    """Processor properties. The defaults describe a 32-bit scalar microcontroller."""

    #: Guaranteed SIMD register width, or 0 without SIMD.
    vector_bytes: int = 0
    #: Whether each function of `dsp` is one instruction.
    has_dsp: bool = False
    #: Whether `swap_adjacent_bytes` is one instruction.
    has_byte_swap: bool = False
    #: Assumed cost of a 32-bit multiplication.
    multiply_cycles: int = 1
    pointer_bytes: int = 4


HOST = TargetDescription(vector_bytes=16, pointer_bytes=struct.calcsize("P"))
