"""Recorded and synthetic additive noise. The caller sets its level."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft

from dmhmm.trainer.dataset.augmentation import filters
from dmhmm.trainer.dataset.augmentation.filters import Signal, scale_to_power

#: The period of stationary noise, which exceeds any model's receptive field.
NOISE_PERIOD_SAMPLES = 1 << 15


def sample_noise_segment(recording: NDArray[np.int16], length: int, rng: Generator) -> Signal:
    """Return `length` zero-mean samples from a random offset, looping a shorter `recording`."""
    start = rng.integers(max(len(recording) - length, 0) + 1)
    segment = np.resize(recording[start : start + length], length).astype(np.float32)
    return segment - segment.mean()


def synthesize_noise(length: int, sample_rate: int, rng: Generator) -> Signal:
    """Return colored noise: stationary, amplitude-modulated, or mixed with hum or impacts."""
    background = scale_to_power(_synthesize_colored_noise(length, rng), 1.0)
    kind = rng.choice(["stationary", "modulated", "hum", "impacts"], p=[0.3, 0.25, 0.1, 0.35])
    if kind == "stationary":
        return background
    if kind == "modulated":
        return modulate_amplitude(background, sample_rate, rng)
    synthesize = _synthesize_hum if kind == "hum" else _synthesize_impacts
    foreground = synthesize(length, sample_rate, rng)
    return background + scale_to_power(foreground, 10 ** rng.uniform(0, 2))


def synthesize_shaped_noise(length: int, spectrum: NDArray[np.floating], rng: Generator) -> Signal:
    """Return noise with the magnitude `spectrum`, sampled uniformly from 0 Hz to Nyquist."""
    bins = min(NOISE_PERIOD_SAMPLES, 1 << length.bit_length()) // 2 + 1
    amplitudes = np.interp(np.linspace(0, len(spectrum) - 1, bins), range(len(spectrum)), spectrum)
    white = (rng.random(2 * bins, np.float32) - 0.5).view(np.complex64)
    return np.resize(fft.irfft(white * amplitudes.astype(np.float32)), length)


def _synthesize_colored_noise(length: int, rng: Generator) -> Signal:
    """Return noise with a tilt of +1.5 to -6 dB per octave and a few broad resonances."""
    octaves = np.log2(np.arange(257).clip(4))
    resonances_db = np.interp(octaves, np.linspace(2, 8, 9), rng.normal(0, 4, 9))
    spectrum_db = resonances_db - rng.uniform(-1.5, 6) * octaves
    return synthesize_shaped_noise(length, 10 ** (spectrum_db / 20), rng)


def modulate_amplitude(signal: Signal, sample_rate: int, rng: Generator) -> Signal:
    """Multiply `signal` by a random piecewise-linear gain with 1 to 8 breakpoints per second."""
    step = int(sample_rate / rng.uniform(1, 8))
    levels_db = rng.normal(0, rng.uniform(3, 8), len(signal) // step + 2)
    levels = 10 ** (levels_db.astype(np.float32) / 20)
    ramp = np.linspace(0, 1, step, endpoint=False, dtype=np.float32)
    gains = levels[:-1, None] + np.diff(levels)[:, None] * ramp
    return signal * np.asarray(gains.ravel()[: len(signal)], np.float32)


def _synthesize_hum(length: int, sample_rate: int, rng: Generator) -> Signal:
    """Return harmonics of 50 Hz, 60 Hz or a random fundamental of 80 to 400 Hz."""
    period = round(sample_rate / rng.choice([50, 60, rng.uniform(80, 400)]))
    harmonics = np.arange(1, period // 2 + 1)
    weights = rng.normal(size=(2, len(harmonics))) / harmonics ** rng.uniform(0.7, 2)
    cycle = fft.irfft(np.append(0, weights[0] + 1j * weights[1]), period).astype(np.float32)
    return np.tile(cycle, length // period + 1)[:length]


def _synthesize_impacts(length: int, sample_rate: int, rng: Generator) -> Signal:
    """Return three random impact sounds, repeated at random onsets and levels."""
    impacts = [_synthesize_impact(sample_rate, rng) for _ in range(3)]
    signal = np.zeros(length, np.float32)
    count = 1 + rng.poisson(rng.uniform(1, 6) * length / sample_rate)
    for start in rng.integers(length, size=count):
        impact = impacts[rng.integers(len(impacts))][: length - start]
        signal[start : start + len(impact)] += impact * np.float32(10 ** rng.uniform(-1, 0))
    return filters.apply_random_equalizer(signal, rng.uniform(2, 8), rng)


def _synthesize_impact(sample_rate: int, rng: Generator) -> Signal:
    decay = sample_rate * 10 ** rng.uniform(-2.3, -0.9)
    time = np.arange(int(4 * decay), dtype=np.float32)
    frequencies = (np.pi * 0.95 * 2 ** rng.uniform(-4.5, 0, (3, 1))).astype(np.float32)
    ring = np.sin(frequencies * time).sum(axis=0) * np.exp(time * np.float32(-1 / decay))
    burst = np.exp(time * np.float32(-rng.uniform(1, 10) / decay))
    return ring * np.float32(rng.random()) + 4 * burst * (rng.random(len(time), np.float32) - 0.5)
