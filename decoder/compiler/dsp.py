"""DSP intrinsics on pairs of 16-bit halves, for variants selected by `has_dsp_instructions`.

Each body is the portable definition. On a target with Arm's DSP extension, the generated C has
one instruction instead. Sums wrap modulo 2**32.
"""

from dmhmm.decoder.compiler.intrinsics import shift_right_logical, wrapping_add, wrapping_multiply
from dmhmm.decoder.compiler.kernels import kernel

_EVEN_BYTES = 0x00FF00FF


@kernel(inline=True)
def get_low_half(word: int) -> int:
    """Return the signed low half of `word`."""
    return word << 16 >> 16


@kernel(inline=True)
def get_signed_byte(word: int, index: int) -> int:
    """Return the signed byte `index` of `word`."""
    return word << (24 - 8 * index) >> 24


@kernel(inline=True, arm_instruction="pkhbt %0, %1, %2, lsl #16")
def pack_halves(low: int, high: int) -> int:
    """Return a word of the low 16 bits of `low` and of `high`."""
    return low & 0xFFFF | high << 16


@kernel(inline=True, arm_instruction="pkhtb %0, %2, %1, asr #16")
def pack_high_halves(low: int, high: int) -> int:
    """Return a word of the high 16 bits of `low` and of `high`."""
    return pack_halves(low >> 16, high >> 16)


@kernel(inline=True, arm_instruction="smuad %0, %1, %2")
def sum_products(left: int, right: int) -> int:
    """Return the product of the signed low halves plus that of the high halves."""
    return wrapping_add(get_low_half(left) * get_low_half(right), (left >> 16) * (right >> 16))


@kernel(inline=True, arm_instruction="smusd %0, %1, %2")
def subtract_products(left: int, right: int) -> int:
    """Return the product of the signed low halves minus that of the high halves."""
    return get_low_half(left) * get_low_half(right) - (left >> 16) * (right >> 16)


@kernel(inline=True, arm_instruction="smlad %0, %1, %2, %3")
def accumulate_products(left: int, right: int, total: int) -> int:
    """Return `total` plus `sum_products(left, right)`."""
    return wrapping_add(total, sum_products(left, right))


@kernel(inline=True, arm_instruction="smmulr %0, %1, %2")
def multiply_high(left: int, right: int) -> int:
    """Return `(left * right + 2**31) >> 32`."""
    left_low, right_low = left & 0xFFFF, right & 0xFFFF
    low = shift_right_logical(wrapping_multiply(left_low, right_low), 16)
    first = (left >> 16) * right_low + low
    second = (right >> 16) * left_low + (first & 0xFFFF)
    return (left >> 16) * (right >> 16) + (first >> 16) + (((second >> 15) + 1) >> 1)


@kernel(inline=True, arm_instruction="ssat %0, #16, %1")
def saturate_int16(value: int) -> int:
    """Clamp `value` to the range of int16."""
    return max(min(value, 0x7FFF), -0x8000)


@kernel(inline=True, arm_instruction="usat %0, #7, %1")
def saturate_uint7(value: int) -> int:
    """Clamp `value` to the range from 0 to 127."""
    return max(min(value, 0x7F), 0)


@kernel(inline=True, arm_instruction="uxtb16 %0, %1")
def zero_extend_even_bytes(word: int) -> int:
    """Return bytes 0 and 2 of `word` as unsigned halves."""
    return word & _EVEN_BYTES


@kernel(inline=True, arm_instruction="uxtb16 %0, %1, ror #8")
def zero_extend_odd_bytes(word: int) -> int:
    """Return bytes 1 and 3 of `word` as unsigned halves."""
    return word >> 8 & _EVEN_BYTES


@kernel(inline=True, arm_instruction="sxtb16 %0, %1")
def sign_extend_even_bytes(word: int) -> int:
    """Return bytes 0 and 2 of `word` as signed halves."""
    return pack_halves(get_signed_byte(word, 0), get_signed_byte(word, 2))


@kernel(inline=True, arm_instruction="sxtb16 %0, %1, ror #8")
def sign_extend_odd_bytes(word: int) -> int:
    """Return bytes 1 and 3 of `word` as signed halves."""
    return pack_halves(get_signed_byte(word, 1), get_signed_byte(word, 3))
