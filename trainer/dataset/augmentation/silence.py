"""Energy-based speech detection, silence trimming and background padding."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from dmhmm.trainer.dataset.augmentation.filters import Signal, scale_to_power
from dmhmm.trainer.dataset.augmentation.noise import synthesize_shaped_noise

FRAME_SECONDS = 0.016
#: Frames more than 25 dB below the maximum frame power are background; the others are speech.
BACKGROUND_RATIO = 10**-2.5


def compute_speech_power(signal: Signal, sample_rate: int) -> float:
    """Return the mean square of the speech frames, so that pauses do not affect an SNR."""
    _, powers = _split_frames(signal, sample_rate)
    return float(powers[powers >= powers.max() * BACKGROUND_RATIO].mean())


def find_trim_bounds(signal: Signal, sample_rate: int, before: int, after: int) -> slice:
    """Return the slice that keeps at most `before` and `after` samples of silence at the ends."""
    frames, powers = _split_frames(signal, sample_rate)
    # Weak fricatives are far below the vowels: cut only what is also close to the noise floor.
    floor = np.sort(powers)[len(powers) // 10]
    active = np.flatnonzero(powers >= min(max(4 * floor, 1.0), powers.max() * BACKGROUND_RATIO))
    size = frames.shape[1]
    return slice(max(active[0] * size - before, 0), (active[-1] + 1) * size + after)


def pad_with_background(
    signal: Signal, sample_rate: int, before: int, after: int, rng: Generator
) -> Signal:
    """Add `before` and `after` samples of noise with the spectrum of the quietest frames."""
    if before + after == 0:
        return signal
    frames, powers = _split_frames(signal, sample_rate)
    quiet = np.argsort(powers, kind="stable")[: len(powers) // 10 + 1]
    window = np.hanning(frames.shape[1]).astype(np.float32)
    spectrum = np.sqrt((np.abs(fft.rfft(frames[quiet] * window)) ** 2).mean(axis=0))
    power = float(min(powers[quiet].mean(), powers.max() * BACKGROUND_RATIO))
    background = scale_to_power(synthesize_shaped_noise(before + after, spectrum, rng), power)
    return np.concatenate([background[:before], signal, background[before:]])


def _split_frames(signal: Signal, sample_rate: int) -> tuple[Signal, Signal]:
    """Return the complete frames as (frame, sample), and the mean square of each."""
    size = min(int(sample_rate * FRAME_SECONDS), len(signal))
    frames = signal[: len(signal) // size * size].reshape(-1, size)
    return frames, np.einsum("ij,ij->i", frames, frames) / size
