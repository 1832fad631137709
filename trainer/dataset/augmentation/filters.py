"""Speed, channel and reverberation filters. All preserve float32."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

Signal = NDArray[np.float32]

#: Speeds are rounded to multiples of 1 / SPEED_PHASES.
SPEED_PHASES = 100
#: The half-width of the resampling filter, in samples.
RESAMPLER_HALF_WIDTH = 32
CHANNEL_TAPS = 128
#: A microphone's gain is a sum of this many cosines over a mel-like axis.
CHANNEL_COSINES = 6
#: The first samples of a trimmed impulse response count as its direct sound.
_DIRECT_SAMPLES = 48


def change_speed(signal: Signal, speed: float) -> Signal:
    """Resample to `speed` times the tempo and pitch, as one polyphase matrix product."""
    step = round(speed * SPEED_PHASES)
    if step == SPEED_PHASES:
        return signal
    bank = _build_polyphase_bank(step)
    padded = np.zeros(len(signal) + len(bank), np.float32)
    padded[RESAMPLER_HALF_WIDTH : RESAMPLER_HALF_WIDTH + len(signal)] = signal
    blocks = np.ascontiguousarray(sliding_window_view(padded, len(bank))[::step])
    return (blocks @ bank).ravel()[: len(signal) * SPEED_PHASES // step]


def apply_random_equalizer(signal: Signal, spread_db: float, rng: np.random.Generator) -> Signal:
    """Apply a smooth zero-phase gain of standard deviation `spread_db`, preserving power."""
    mel = np.log1p(np.linspace(0, 10, CHANNEL_TAPS // 2 + 1)) / np.log1p(10)
    orders = np.arange(1, CHANNEL_COSINES + 1)
    gain_db = rng.normal(size=len(orders)) / orders @ np.cos(np.pi * orders[:, None] * mel)
    gain_db *= spread_db / gain_db.std()
    response = fft.fftshift(fft.irfft(10 ** (gain_db / 20))).astype(np.float32)
    filtered = convolve_signal(signal, response)[CHANNEL_TAPS // 2 :][: len(signal)]
    return scale_to_power(filtered, compute_power(signal))


def add_reverberation(
    signal: Signal,
    decay: float,
    direct_db: float,
    rng: np.random.Generator,
    impulse_responses: Sequence[Signal] = (),
) -> Signal:
    """Reverberate with an RT60 of `decay` samples and DRR `direct_db`; keep length and power.

    One of the measured `impulse_responses`, if there are any, replaces the synthetic echo. It is
    resampled to vary the room's size, and `decay` shortens it further.
    """
    if impulse_responses:
        measured = impulse_responses[int(rng.integers(len(impulse_responses)))]
        echo = change_speed(measured, round(rng.uniform(0.8, 1.3), 2)).copy()
        direct = echo[:_DIRECT_SAMPLES].copy()
        echo[:_DIRECT_SAMPLES] = 0
    else:
        echo = rng.random(max(int(decay * 2 / 3), 2), np.float32) - 0.5  # to -40 dB
        echo[: len(echo) // 100] = 0  # pre-delay before the first reflection
        direct = np.ones(1, np.float32)
    echo *= np.exp(np.arange(len(echo), dtype=np.float32) * np.float32(-np.log(1000) / decay))
    response = scale_to_power(echo, float(direct @ direct) * 10 ** (-direct_db / 10) / len(echo))
    response[: len(direct)] = direct
    return scale_to_power(convolve_signal(signal, response)[: len(signal)], compute_power(signal))


def trim_impulse_response(samples: NDArray[np.int16], sample_rate: int) -> Signal:
    """Return at most a second of a measured response, from just before its direct sound."""
    response = samples.astype(np.float32)
    onset = int(np.argmax(np.abs(response) >= np.abs(response).max() / 2))
    response = response[max(onset - 8, 0) :][:sample_rate]
    return np.pad(response, (0, max(2 * _DIRECT_SAMPLES - len(response), 0)))


def convolve_signal(signal: Signal, response: Signal) -> Signal:
    """Return the full convolution of `signal` with the impulse `response`, by overlap-add."""
    from scipy.signal import oaconvolve  # the import takes a second, and only training needs it

    return oaconvolve(signal, response)


def compute_power(signal: Signal) -> float:
    """Return the mean square."""
    return float(np.square(signal).mean())


def scale_to_power(signal: Signal, power: float) -> Signal:
    """Scale `signal` to a mean square of `power`. An all-zero signal stays zero."""
    return signal * np.float32(np.sqrt(power / max(compute_power(signal), 1e-20)))


@cache
def _build_polyphase_bank(step: int) -> Signal:
    """Return the (input, phase) windowed sincs that map `step` samples to SPEED_PHASES samples."""
    outputs = RESAMPLER_HALF_WIDTH + np.arange(SPEED_PHASES) * step / SPEED_PHASES
    lags = np.arange(step + 2 * RESAMPLER_HALF_WIDTH)[:, None] - outputs
    cutoff = 0.97 * min(1, SPEED_PHASES / step)
    in_support = np.abs(lags) < RESAMPLER_HALF_WIDTH
    window = np.cos(np.pi / 2 * lags / RESAMPLER_HALF_WIDTH) ** 2 * in_support
    return (cutoff * np.sinc(cutoff * lags) * window).astype(np.float32)
