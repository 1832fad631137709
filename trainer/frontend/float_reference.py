"""The floating-point reference of the integer front end."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dmhmm.formats.blob.front_end import BAND_Q, BIN_COUNT, FFT_SIZE, LOG_REFERENCE, WINDOW_Q
from dmhmm.trainer.frontend.analysis import Analysis
from dmhmm.trainer.frontend.quantizer import Transform

#: As in the integer front end, the FFT of a frame's two halves, multiplied by these factors,
#: gives the bins at k + 1/2: the even ones ascending, then the odd ones descending.
_TWIDDLES = np.exp(-1j * np.pi * np.arange(BIN_COUNT) / FFT_SIZE).astype(np.complex64)
_BIN_ORDER = np.r_[0:BIN_COUNT:2, BIN_COUNT - 1 : 0 : -2]


def compute_float_features(
    analysis: Analysis, transform: Transform, samples: NDArray[np.int16]
) -> NDArray[np.float32]:
    """Return one utterance's features as (frame, feature)."""
    cepstra = normalize_float_cepstra(analysis, float_cepstra(analysis, samples))
    return transform.compute_features(cepstra, np.array([len(cepstra)], np.int32))


def float_cepstra(analysis: Analysis, samples: NDArray[np.int16]) -> NDArray[np.float32]:
    """Return one utterance's cepstra as (frame, cepstrum), before normalization."""
    import scipy.fft  # export imports this module, and needs neither SciPy nor Numba

    window = analysis.window.astype(np.float32)
    if len(samples) <= len(window):
        return np.zeros((0, analysis.cepstra), np.float32)
    frames = sliding_window_view(np.diff(samples.astype(np.float32)), len(window))[:: analysis.hop]
    halves = np.zeros((len(frames), BIN_COUNT), np.complex64)
    np.multiply(frames[:, :BIN_COUNT], window[:BIN_COUNT], out=halves.real[:, : len(window)])
    np.multiply(
        frames[:, BIN_COUNT:], -window[BIN_COUNT:], out=halves.imag[:, : len(window[BIN_COUNT:])]
    )
    halves *= _TWIDDLES
    magnitudes = np.abs(scipy.fft.fft(halves, overwrite_x=True))
    bands = magnitudes @ analysis.filters.T[_BIN_ORDER].astype(np.float32)
    bands += analysis.floors.astype(np.float32)
    logs = np.log2(bands) + (WINDOW_Q + BAND_Q - LOG_REFERENCE)
    return logs @ analysis.dct.T.astype(np.float32)


def normalize_float_cepstra(analysis: Analysis, raw: NDArray[np.float32]) -> NDArray[np.float32]:
    """Subtract the running mean, or the peak level, from one utterance's `raw` cepstra."""
    if analysis.peak_decay_db_per_second is not None:
        decay = analysis.peak_decay * np.arange(len(raw))
        normalized = raw - analysis.initial_mean
        normalized[:, 0] -= np.maximum.accumulate(raw[:, 0] + decay) - decay
        return normalized
    counts = np.full(analysis.cepstra, float(analysis.prior_frames))
    counts[0] = analysis.prior_energy_frames
    mean = analysis.initial_mean.astype(np.float64)
    return _compile_subtract_mean()(raw, mean, counts, analysis.mean_frames, *analysis.noise_levels)


@cache
def _compile_subtract_mean() -> Callable[..., NDArray[np.float32]]:
    from numba import njit

    return njit(cache=True, nogil=True)(_subtract_mean)


def _subtract_mean(
    raw: NDArray[np.float32],
    mean: NDArray[np.float64],
    counts: NDArray[np.float64],
    mean_frames: int,
    gate: float,
    noise: float,
    rise: float,
) -> NDArray[np.float32]:
    normalized = np.empty_like(raw)
    for frame in range(len(raw)):
        noise = min(noise + rise, raw[frame, 0])
        for i in range(len(mean)):
            if raw[frame, 0] - noise >= gate:
                counts[i] = min(counts[i] + 1, mean_frames)
                mean[i] += (raw[frame, i] - mean[i]) / counts[i]
            normalized[frame, i] = raw[frame, i] - mean[i]
    return normalized
