"""Synthetic tonal noise: alarms, sirens and melodies."""

import numpy as np
from numpy.typing import NDArray


def synthesize_tones(
    length: int, sample_rate: int, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Return `length` samples of harmonic notes that repeat, sweep or follow a random melody."""
    note_length = int(sample_rate * 10 ** rng.uniform(-1.1, 0))
    note, phase = np.divmod(np.arange(length) + rng.integers(note_length), note_length)
    phase = phase / note_length
    semitones = rng.integers(-6, 7, note[-1] + 1) * rng.choice([0, 1], p=[0.4, 0.6])
    sweep = rng.choice([0, rng.uniform(-1, 1)], p=[0.7, 0.3]) * np.sin(np.pi * phase)
    frequency = sample_rate * 2 ** (rng.uniform(-6.6, -2) + semitones[note] / 12 + sweep)
    angle = (2 * np.pi * (np.cumsum(frequency / sample_rate) % 1)).astype(np.float32)
    signal, slope = np.zeros(length, np.float32), rng.uniform(0.3, 3)
    for harmonic in range(1, rng.integers(2, 12), rng.integers(1, 3)):
        amplitude = rng.uniform(0.3, 1) / harmonic**slope
        signal += amplitude * np.sin(harmonic * angle) * (harmonic * frequency < sample_rate / 2)
    envelope = np.exp(-phase * rng.choice([0, rng.uniform(0, 6)])) * (phase < rng.uniform(0.4, 1.3))
    return (signal * envelope).astype(np.float32)
