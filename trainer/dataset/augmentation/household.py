"""Synthetic household noise: crockery impacts, water and friction in one reverberant room."""

import numpy as np

from dmhmm.trainer.dataset.augmentation import filters
from dmhmm.trainer.dataset.augmentation.filters import Signal, add_reverberation, scale_to_power
from dmhmm.trainer.dataset.augmentation.noise import modulate_amplitude, synthesize_shaped_noise

#: The period at which the generated scene loops.
_SCENE_SECONDS = 4


def synthesize_household_noise(length: int, sample_rate: int, rng: np.random.Generator) -> Signal:
    """Return `length` samples that mix the three sources at independent random levels."""
    size = min(length, _SCENE_SECONDS * sample_rate)
    scene = np.zeros(size, np.float32)
    sources = (_synthesize_crockery, 0), (_synthesize_water, -4), (_synthesize_friction, -6)
    for source, mean_db in sources:
        scene += scale_to_power(source(size, sample_rate, rng), 10 ** (rng.normal(mean_db, 6) / 10))
    scene = add_reverberation(scene, rng.uniform(0.15, 0.7) * sample_rate, rng.uniform(-3, 12), rng)
    return np.resize(filters.apply_random_equalizer(scene, rng.uniform(1, 5), rng), length)


def _synthesize_crockery(length: int, sample_rate: int, rng: np.random.Generator) -> Signal:
    """Return bursts of impacts, each burst a rigid object that bounces a few times."""
    signal = np.zeros(length, np.float32)
    for start in _sample_onsets(length, sample_rate / rng.uniform(0.7, 4), rng):
        ring, level = _synthesize_modal_impact(sample_rate, rng), 10 ** rng.uniform(-1.2, 0)
        gaps = rng.uniform(0.015, 0.13, rng.geometric(0.45)) * sample_rate
        for delay in np.cumsum(gaps) - gaps[0]:
            _mix_event(signal, start + int(delay), ring, level * 10 ** rng.uniform(-0.8, 0))
    return signal


def _synthesize_modal_impact(sample_rate: int, rng: np.random.Generator) -> Signal:
    """Return a noise transient plus sinusoidal modes with independent exponential decays."""
    decay, modes = sample_rate * 10 ** rng.uniform(-2.2, -1), (rng.integers(3, 12), 1)
    time = np.arange(int(5 * decay), dtype=np.float32)
    relative = rng.uniform(2 ** rng.uniform(-5, -2), 1, modes) ** rng.uniform(1, 1.6)
    frequencies = np.pi * 0.95 * relative
    envelopes = np.exp(time * (-rng.uniform(0.8, 4, modes) / decay).astype(np.float32))
    amplitudes = (10 ** rng.uniform(-1, 0, len(frequencies))).astype(np.float32)
    ring = amplitudes @ (np.sin(time * frequencies.astype(np.float32)) * envelopes)
    click = np.exp(time * np.float32(-rng.uniform(1.5, 12) / decay))
    return ring + click * (rng.random(len(time), np.float32) - 0.5) * np.float32(rng.uniform(1, 8))


def _synthesize_water(length: int, sample_rate: int, rng: np.random.Generator) -> Signal:
    """Return amplitude-modulated broadband noise plus bubbles, modelled as decaying up-chirps."""
    signal = np.zeros(length, np.float32)
    time = np.arange(sample_rate // 25, dtype=np.float32)
    frequencies = (np.pi * 2 ** rng.uniform(-4.3, -0.7, (24, 1))).astype(np.float32)
    phases = frequencies * time
    bubbles = np.sin(phases * (1 + time / len(time) / 6)) * np.exp(-phases / 60)
    for start in _sample_onsets(length, sample_rate / 10 ** rng.uniform(0.7, 2), rng):
        _mix_event(signal, start, bubbles[rng.integers(len(bubbles))], rng.lognormal(0, 0.8))
    hiss = scale_to_power(_synthesize_resonant_noise(length, 4, rng), 10 ** rng.uniform(-0.5, 1))
    return modulate_amplitude(scale_to_power(signal, 1) + hiss, sample_rate, rng)


def _synthesize_friction(length: int, sample_rate: int, rng: np.random.Generator) -> Signal:
    """Return noise bursts of 60 to 500 ms, each with a random spectrum."""
    signal = np.zeros(length, np.float32)
    for start in _sample_onsets(length, sample_rate / rng.uniform(0.5, 4), rng):
        time = np.linspace(0, 1, int(sample_rate * rng.uniform(0.06, 0.5)), dtype=np.float32)
        shape = np.sin(np.pi * time ** np.float32(rng.uniform(0.25, 1))) ** 2
        stroke = scale_to_power(_synthesize_resonant_noise(len(time), 7, rng), 1) * shape
        _mix_event(signal, start, stroke, 10 ** rng.uniform(-1, 0))
    return signal


def _synthesize_resonant_noise(length: int, spread_db: float, rng: np.random.Generator) -> Signal:
    """Return noise with a random tilt and narrow resonances of standard deviation `spread_db`."""
    octaves = np.log2(np.arange(257).clip(8))
    peaks_db = np.interp(octaves, np.linspace(3, 8, 20), rng.normal(0, spread_db, 20))
    spectrum_db = peaks_db - rng.uniform(-1, 5) * octaves
    return synthesize_shaped_noise(length, 10 ** (spectrum_db / 20), rng)


def _sample_onsets(length: int, mean_gap: float, rng: np.random.Generator) -> list[int]:
    return list(rng.integers(length, size=1 + rng.poisson(length / mean_gap)))


def _mix_event(signal: Signal, start: int, event: Signal, level: float) -> None:
    segment = signal[start : start + len(event)]
    segment += event[: len(segment)] * np.float32(level)
