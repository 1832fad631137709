"""Mel cepstra of one frame of samples."""

from dmhmm.decoder.compiler import (
    I16,
    I32,
    U8,
    U16,
    allocate_stack,
    cast_pointer,
    count_leading_zeros,
    dsp,
    get_vector_bytes,
    has_dsp_instructions,
    keep_in_register,
    keep_pointer_in_register,
    kernel,
)
from dmhmm.decoder.frontend import fft
from dmhmm.decoder.frontend.section import FrontEndHeader, get_table
from dmhmm.formats.blob import front_end
from dmhmm.formats.blob.front_end import DCT_Q, FFT_SIZE, LOG_Q, LOG_REFERENCE, MAX_CEPSTRUM

#: Low bits discarded from each term of a frame's magnitude sum.
_SUM_SHIFT = 10
#: Elements in one pass of a scalar loop, which is straight-line code.
_RUN = 8
_MAX_RUNS = front_end.MAX_BANDS + 1


@kernel(inline=False)
def compute_frame_cepstra(
    header: FrontEndHeader, samples: I16, workspace: I32, cepstra: I16
) -> None:
    """Write the Q6 `cepstra` of the frame at `samples`. `workspace` holds FFT_SIZE values."""
    count = header.floors.length
    window = get_table(header, header.window, U16)
    shift = _apply_window(samples, window, header.window.length, workspace)
    fft.compute_spectrum(workspace)
    bands, logs = allocate_stack(I32, _MAX_RUNS), cast_pointer(workspace, I16)
    widths = get_table(header, header.mel_widths, U8)
    weights = get_table(header, header.mel_weights, U8)
    bin_indices = fft.BIN_INDICES + header.first_bin
    _apply_mel_filterbank(workspace, bin_indices, widths, weights, count, bands)
    _compute_log_energies(bands + 1, get_table(header, header.floors, I32), shift, count, logs)
    _apply_dct(logs, count, get_table(header, header.dct, I16), header.prior_mean.length, cepstra)


@kernel
def _apply_window(samples: I16, window: U16, count: int, values: I32) -> int:
    """Pre-emphasize, window and block-scale `samples` into `values`. Return the shift, 1 to 22.

    The first half of the frame gives the real parts, and the second half the imaginary parts.
    """
    half, imaginary = min(count, front_end.BIN_COUNT), values + fft.get_imaginary_offset()
    total = FFT_SIZE  # upper bound on the discarded bits
    total += _multiply_window(samples, window, half, values)
    total += _multiply_window(samples + half, window + half, count - half, imaginary)
    shift = 32 - count_leading_zeros(total + (total >> 4)) + _SUM_SHIFT - fft.INPUT_BITS
    _pad_with_zeros(values, half)
    _pad_with_zeros(imaginary, count - half)
    _scale_values(values, shift)
    return shift


@kernel(disjoint=True, inline=False)
def _multiply_window(samples: I16, window: U16, count: int, values: I32) -> int:
    """Window the first difference of `samples`, which has no DC. Return the scaled magnitude sum.

    Products, and a frame's sum, are below 2**30.
    """
    total, previous = 0, samples[0]
    while count >= _RUN and not get_vector_bytes():
        total, previous = _multiply_window_run(samples, window, _RUN, values, total, previous)
        samples = keep_pointer_in_register(samples + _RUN)
        window = keep_pointer_in_register(window + _RUN)
        values = keep_pointer_in_register(values + _RUN * fft.get_stride())
        count -= _RUN
    for i in range(count):
        value, previous = (samples[i + 1] - previous) * window[i], samples[i + 1]
        total += _store_product(value, values + i * fft.get_stride())
    return total


@kernel(inline=True, unroll=_RUN)
def _multiply_window_run(
    samples: I16, window: U16, count: int, values: I32, total: int, previous: int
) -> tuple[int, int]:
    for i in range(count):
        value, previous = (samples[i + 1] - previous) * window[i], samples[i + 1]
        total = keep_in_register(total + _store_product(value, values + i * fft.get_stride()))
    return total, previous


@kernel(inline=True)
def _store_product(value: int, target: I32) -> int:
    """Store `value`, and return its term of the magnitude sum."""
    target[0] = value
    return fft.approximate_abs(value) >> _SUM_SHIFT


@kernel(inline=False, unroll=4)
def _pad_with_zeros(values: I32, count: int) -> None:
    for i in range(count, front_end.BIN_COUNT):
        values[i * fft.get_stride()] = 0


@kernel(inline=False, unroll=4)
def _scale_values(values: I32, shift: int) -> None:
    if get_vector_bytes() or (has_dsp_instructions() and shift == 1):
        for i in range(FFT_SIZE):
            values[i] = (values[i] + (1 << (shift - 1))) >> shift
        return
    for _ in range(FFT_SIZE // 4):
        a, b, c, d = values[0], values[1], values[2], values[3]
        a, b = _shift_and_round(a, shift), _shift_and_round(b, shift)
        c, d = _shift_and_round(c, shift), _shift_and_round(d, shift)
        values[0], values[1], values[2], values[3] = a, b, c, d
        values = keep_pointer_in_register(values + 4)


@kernel(inline=True)
def _shift_and_round(value: int, shift: int) -> int:
    """With DSP instructions, `shift` must be at least 2."""
    if has_dsp_instructions():
        return dsp.multiply_high(value, 1 << (32 - shift))
    return keep_in_register(value + (1 << (shift - 1))) >> shift


@kernel(inline=False)
def _apply_mel_filterbank(
    spectrum: I32, bin_indices: U8, widths: U8, weights: U8, count: int, bands: I32
) -> None:
    """Write the Q2 triangular filter outputs to `bands[1:count + 1]`.

    A magnitude is below 2**19, so `rising` is below 60 * 2**25 and a band below 2**28.
    """
    previous_rising = 0
    for band in range(count + 1):
        width = widths[band]
        total, rising = _sum_magnitudes(spectrum, bin_indices, weights, width)
        rising >>= front_end.MEL_Q - front_end.BAND_Q
        bands[band] = previous_rising + (total << front_end.BAND_Q) - rising
        previous_rising, bin_indices, weights = rising, bin_indices + width, weights + width


@kernel(inline=True)
def _sum_magnitudes(spectrum: I32, bin_indices: U8, weights: U8, count: int) -> tuple[int, int]:
    """Return the sum of `count` bins' magnitudes, and their weighted sum."""
    total = weighted = 0
    while count:
        count = keep_in_register(count - 1)
        magnitude = fft.get_magnitude(spectrum, bin_indices[count])
        total += magnitude
        weighted += magnitude * weights[count]
    return total, weighted


@kernel(disjoint=True)
def _compute_log_energies(bands: I32, floors: I32, shift: int, count: int, logs: I16) -> None:
    """Write Q8 log2 of the floored `bands`, undoing `shift`. Magnitudes are at most 31 * 2**8."""
    for band in range(count):
        value = max(bands[band] + (floors[band] >> shift), 1)
        zeros = count_leading_zeros(value)
        fraction = (value << zeros >> 16) & 0x7FFF
        # log2(1 + f) is within 0.001 of f + f (1 - f) (0.4228 - 0.1592 f).
        cubic = (fraction * (0x8000 - fraction) >> 15) * (13854 - (fraction * 5217 >> 15)) >> 15
        exponent, mantissa = 31 - zeros + shift - LOG_REFERENCE, fraction + cubic
        logs[band] = (exponent << LOG_Q) + ((mantissa + (1 << (14 - LOG_Q))) >> (15 - LOG_Q))


@kernel(disjoint=True, inline=False)
def _apply_dct(logs: I16, bands: int, rows: I16, count: int, cepstra: I16) -> None:
    """Multiply `logs` by the Q14 `rows`. Sums are below 31 * 2**LOG_Q * MAX_DCT_ROW < 2**31."""
    for i in range(count):
        value = ((1 << (DCT_Q - 1)) + _sum_products(rows, logs, bands)) >> DCT_Q
        cepstra[i] = max(-MAX_CEPSTRUM, min(value, MAX_CEPSTRUM))
        rows = keep_pointer_in_register(rows + bands)


@kernel(inline=True)
def _sum_products(left: I16, right: I16, count: int) -> int:
    """Return the dot product of two arrays, which are aligned to 4 if `count` is even."""
    total = 0
    if get_vector_bytes() or count % _RUN:
        for i in range(count):
            total += left[i] * right[i]
        return total
    left_pairs, right_pairs = cast_pointer(left, I32), cast_pointer(right, I32)
    while count:
        total = _add_pair_products(left_pairs[0], left_pairs[1], right_pairs, total)
        total = _add_pair_products(left_pairs[2], left_pairs[3], right_pairs + 2, total)
        left_pairs = keep_pointer_in_register(left_pairs + 4)
        right_pairs = keep_pointer_in_register(right_pairs + 4)
        count -= _RUN
    return total


@kernel(inline=True)
def _add_pair_products(first: int, second: int, right: I32, total: int) -> int:
    left_word, right_word = right[0], right[1]
    total = keep_in_register(dsp.accumulate_products(first, left_word, total))
    return keep_in_register(dsp.accumulate_products(second, right_word, total))
