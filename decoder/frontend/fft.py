"""Magnitude spectrum of 512 real values, from one 256-point complex FFT with 32-bit products.

Treat the values as polynomial coefficients. Modulo t^256 - j, the first half gives the real parts
and the second half the imaginary parts. The roots of t^256 = j and their conjugates are the
frequencies (k + 1/2) / 512, so no real-FFT post-processing is needed. Four radix-4 stages reduce
the polynomial modulo successively smaller factors of t^256 - j.

Every intermediate value is bounded by the L1 norm of the input. The caller keeps that below 2**19,
less 1/32 for rounding, so a product with a Q12 twiddle fits int32 without per-stage scaling.
"""

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder.compiler import (
    I16,
    I32,
    allocate_stack,
    get_multiply_cycles,
    get_vector_bytes,
    keep_in_register,
    keep_pointer_in_register,
    kernel,
    wrapping_add,
    wrapping_multiply,
    wrapping_subtract,
)
from dmhmm.formats.blob.front_end import BIN_COUNT, FFT_SIZE

INPUT_BITS = 19
_TWIDDLE_Q = 12
_HALF = 1 << (_TWIDDLE_Q - 1)
_STAGES = 4
_QUARTER = BIN_COUNT // 4


def _build_fft_plan() -> tuple[list[NDArray[np.int16]], NDArray[np.uint8]]:
    """Return the Q12 twiddles of each stage, shape (blocks, 6), and each bin's output index."""
    turns = np.array([0.25])  # block b is the polynomial modulo t^n - exp(2 pi j turns[b])
    stages = []
    for _ in range(_STAGES):
        factors = np.exp(2j * np.pi * np.outer(turns / 4, [1, 2, 3]))
        stages.append(np.rint(factors.view(np.float64) * (1 << _TWIDDLE_Q)).astype(np.int16))
        turns = np.add.outer(turns / 4, np.arange(4) / 4).ravel()
    return stages, np.argsort(np.minimum(turns, 1 - turns)).astype(np.uint8)


_TWIDDLES, BIN_INDICES = _build_fft_plan()
_BLOCK_TWIDDLES = np.concatenate(_TWIDDLES).astype(np.int32).ravel()
#: For three products: each twiddle's cosine, its sine plus the cosine, and its sine minus that.
_SUM_TWIDDLES = (_BLOCK_TWIDDLES.reshape(-1, 2) @ np.array([[1, 1, -1], [0, 1, 1]], "i4")).ravel()
#: Shape (stage, 6, butterfly), for SIMD loads.
_SIMD_TWIDDLES = np.concatenate([np.resize(t, (_QUARTER, 6)).T for t in _TWIDDLES]).ravel()


@kernel(inline=True)
def get_stride() -> int:
    """Return the distance between complex values. Without SIMD, their two parts are adjacent."""
    return 1 if get_vector_bytes() else 2


@kernel(inline=True)
def get_imaginary_offset() -> int:
    return BIN_COUNT if get_vector_bytes() else 1


@kernel
def compute_spectrum(values: I32) -> None:
    """Replace 256 complex `values` with their spectrum, which `get_magnitude` reads."""
    if get_vector_bytes():
        buffer = allocate_stack(I32, FFT_SIZE)
        for stage in range(0, _STAGES, 2):
            _run_simd_stage(values, buffer, _SIMD_TWIDDLES + stage * 6 * _QUARTER)
            _run_simd_stage(buffer, values, _SIMD_TWIDDLES + (stage + 1) * 6 * _QUARTER)
        _compute_magnitudes(values)
    else:
        _run_stages_in_place(values)


@kernel(inline=True)
def get_magnitude(spectrum: I32, index: int) -> int:
    """Return the magnitude of bin k, given `index` = BIN_INDICES[k]."""
    if get_vector_bytes():
        return spectrum[index]
    value = keep_pointer_in_register(spectrum + index * get_stride())
    return _approximate_magnitude(value[0], value[1])


@kernel(inline=False)
def _compute_magnitudes(values: I32) -> None:
    for k in range(BIN_COUNT):
        values[k] = _approximate_magnitude(values[k], values[k + BIN_COUNT])


@kernel(inline=True)
def approximate_abs(value: int) -> int:
    """Return abs(value), minus 1 if `value` is negative: one Thumb-2 instruction."""
    return value ^ (value >> 31)


@kernel(inline=True)
def _approximate_magnitude(real: int, imaginary: int) -> int:
    """Return hypot(real, imaginary) within 1.3% + 2, as the maximum of two linear functions."""
    total = approximate_abs(real) + approximate_abs(imaginary)
    gap = approximate_abs(approximate_abs(real) - approximate_abs(imaginary))
    if get_multiply_cycles() > 1:  # the same sum, from fewer products and smaller constants
        base = keep_in_register(37 * keep_in_register(4 * total + gap + 8))
        return (keep_in_register(base + max((total << 5) - total, 71 * gap)) + 24) >> 8
    excess = keep_in_register(max(71 * gap - 31 * total, 0))
    return (keep_in_register(179 * total + excess) + 37 * gap + 320) >> 8


@kernel(inline=True)
def _multiply_twiddle(value: I32, twiddles: I16 | I32, index: int, half: int) -> tuple[int, int]:
    real, imaginary = value[0], value[get_imaginary_offset()]
    if get_vector_bytes():
        cosine, sine = twiddles[2 * index * _QUARTER], twiddles[(2 * index + 1) * _QUARTER]
    else:
        cosine, sine = twiddles[2 * index], twiddles[2 * index + 1]
    first, second = keep_in_register(half + real * cosine), keep_in_register(half + real * sine)
    return (first - imaginary * sine) >> _TWIDDLE_Q, (second + imaginary * cosine) >> _TWIDDLE_Q


@kernel(inline=True)
def _multiply_sum_twiddle(value: I32, twiddle: I32) -> tuple[int, int]:
    """Return what `_multiply_twiddle` does, from three products and a row of _SUM_TWIDDLES."""
    real, imaginary = value[0], value[1]
    common = keep_in_register(wrapping_multiply(real + imaginary, twiddle[0]))
    common = keep_in_register(wrapping_add(common, _HALF))
    first = wrapping_subtract(common, wrapping_multiply(imaginary, twiddle[1]))
    first = keep_in_register(first >> _TWIDDLE_Q)
    second = wrapping_add(common, wrapping_multiply(real, twiddle[2]))
    return first, keep_in_register(second >> _TWIDDLE_Q)


@kernel(inline=True)
def _compute_butterfly(
    source: I32, gap: int, target: I32, stride: int, twiddles: I16 | I32
) -> None:
    """Compute a radix-4 butterfly from inputs `gap` apart to outputs `stride` apart."""
    # A multiply-accumulate takes no immediate operand.
    half = keep_in_register(_HALF)
    b_re, b_im = _multiply_twiddle(source + gap, twiddles, 0, half)
    d_re, d_im = _multiply_twiddle(source + 3 * gap, twiddles, 2, half)
    sum_re, sum_im = keep_in_register(b_re + d_re), keep_in_register(b_im + d_im)
    turn_re, turn_im = keep_in_register(d_im - b_im), keep_in_register(b_re - d_re)  # j (b - d)
    c_re, c_im = _multiply_twiddle(source + 2 * gap, twiddles, 1, half)
    a_re, a_im = source[0], source[get_imaginary_offset()]
    _store_sum_and_difference(target, 2 * stride, a_re + c_re, a_im + c_im, sum_re, sum_im)
    _store_sum_and_difference(
        target + stride, 2 * stride, a_re - c_re, a_im - c_im, turn_re, turn_im
    )


@kernel(inline=True)
def _store_sum_and_difference(
    target: I32, distance: int, x_re: int, x_im: int, y_re: int, y_im: int
) -> None:
    target[0], target[get_imaginary_offset()] = x_re + y_re, x_im + y_im
    target[distance], target[distance + get_imaginary_offset()] = x_re - y_re, x_im - y_im


@kernel(disjoint=True, inline=False)
def _run_simd_stage(source: I32, target: I32, twiddles: I16) -> None:
    """Run one vectorizable out-of-place stage. Four of them give the in-place output order."""
    for i in range(_QUARTER):
        _compute_butterfly(source + i, _QUARTER, target + 4 * i, 1, twiddles + i)


@kernel(inline=False)
def _run_stages_in_place(values: I32) -> None:
    """Run all stages with half the memory of the SIMD variant."""
    twiddles = _BLOCK_TWIDDLES if get_multiply_cycles() == 1 else _SUM_TWIDDLES
    twiddles = _run_stage_in_place(values, _QUARTER, twiddles)
    twiddles = _run_stage_in_place(values, _QUARTER // 4, twiddles)
    twiddles = _run_stage_in_place(values, _QUARTER // 16, twiddles)
    _run_last_stage(values, twiddles)


@kernel(inline=False)
def _run_last_stage(values: I32, twiddles: I32) -> None:
    _run_stage_in_place(values, 1, twiddles)


@kernel(inline=True)
def _run_stage_in_place(values: I32, count: int, twiddles: I32) -> I32:
    """Run blocks of `count` butterflies. Return the next stage's twiddles."""
    gap = count * get_stride()
    for _ in range(_QUARTER // count):
        for _ in range(count):
            if get_multiply_cycles() == 1:
                _compute_butterfly(values, gap, values, gap, twiddles)
                values += get_stride()
            else:
                values = _compute_sequential_butterfly(values, gap, twiddles)
        values += 3 * gap
        twiddles = keep_pointer_in_register(twiddles + (6 if get_multiply_cycles() == 1 else 9))
    return twiddles


@kernel(inline=True)
def _compute_sequential_butterfly(values: I32, gap: int, twiddles: I32) -> I32:
    """Do as `_compute_butterfly` does in place, with one pointer. Return the next `values`.

    This order needs the fewest of Thumb-1's 8 registers.
    """
    values = _move_pointer(values, 2, gap)
    c_re, c_im = _multiply_sum_twiddle(values, twiddles + 3)
    values = _move_pointer(values, -2, gap)
    a_re, a_im = values[0], values[1]
    even_re, odd_re = keep_in_register(a_re + c_re), keep_in_register(a_re - c_re)
    even_im, odd_im = keep_in_register(a_im + c_im), keep_in_register(a_im - c_im)
    values = _move_pointer(values, 1, gap)
    b_re, b_im = _multiply_sum_twiddle(values, twiddles)
    values = _move_pointer(values, 2, gap)
    d_re, d_im = _multiply_sum_twiddle(values, twiddles + 6)
    sum_re, turn_im = keep_in_register(b_re + d_re), keep_in_register(b_re - d_re)
    sum_im, turn_re = keep_in_register(b_im + d_im), keep_in_register(d_im - b_im)
    values[0], values[1] = odd_re - turn_re, odd_im - turn_im
    values = _move_pointer(values, -2, gap)
    values[0], values[1] = odd_re + turn_re, odd_im + turn_im
    values = _move_pointer(values, 1, gap)
    values[0], values[1] = even_re - sum_re, even_im - sum_im
    values = _move_pointer(values, -2, gap)
    values[0], values[1] = even_re + sum_re, even_im + sum_im
    return keep_pointer_in_register(values + 2)


@kernel(inline=True)
def _move_pointer(values: I32, steps: int, gap: int) -> I32:
    """Advance by `steps` times `gap`, in a register if that is too far for a Thumb-1 offset."""
    values += steps * gap
    return keep_pointer_in_register(values) if gap > 8 else values
