"""Additive noise at a given signal-to-noise ratio (SNR), for evaluation and benchmarks."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError

#: The frame lengths of Picovoice's benchmarks: 2,048 and 512 samples at 16 kHz.
COMMAND_FRAME_SECONDS = 0.128
WAKE_WORD_FRAME_SECONDS = 0.032
MAX_SNR_DB = 120

_INT16_MAX = 32767


def mix_noise(
    samples: NDArray[np.int16],
    noise: NDArray[np.int16],
    snr_db: float,
    sample_rate: int,
    *,
    rng: np.random.Generator,
    frame_seconds: float = COMMAND_FRAME_SECONDS,
    padding_seconds: float = 1.0,
) -> NDArray[np.int16]:
    """Pad `samples` with silence at each end, and add a random, looped segment of `noise`.

    `snr_db` is the energy ratio of the loudest frames of `samples` and of that segment.
    A mix that exceeds the int16 range is attenuated, not clipped.
    """
    _check_snr(snr_db)
    if not noise.any():
        raise InputError("noise: has no non-zero sample")
    speech = np.pad(samples, round(padding_seconds * sample_rate))
    if not speech.any():
        return speech
    segment = _sample_looped_segment(noise, len(speech), rng)
    frame_length = round(frame_seconds * sample_rate)
    speech_energy, noise_energy = (_compute_peak_energy(x, frame_length) for x in (speech, segment))
    mix = segment * np.float32(math.sqrt(speech_energy / noise_energy) * 10 ** (-snr_db / 20))
    mix += speech
    mix *= min(_INT16_MAX / max(mix.max(), -mix.min(), np.float32(1)), 1)
    return np.rint(mix, out=mix).astype(np.int16)


@dataclass(frozen=True, eq=False)
class NoiseCondition:
    """Noise `recordings` at `sample_rate`, and the SNR at which `mix_noise` adds them."""

    recordings: Sequence[NDArray[np.int16]]
    snr_db: float
    sample_rate: int
    frame_seconds: float = COMMAND_FRAME_SECONDS

    def __post_init__(self) -> None:
        _check_snr(self.snr_db)

    def apply(self, samples: NDArray[np.int16], utterance_id: str) -> NDArray[np.int16]:
        """Return the mix. `utterance_id` selects the noise segment, the same at every SNR."""
        rng = np.random.default_rng(zlib.crc32(ascii(utterance_id).encode()))
        noise = self.recordings[int(rng.integers(len(self.recordings)))]
        return mix_noise(
            samples, noise, self.snr_db, self.sample_rate, rng=rng, frame_seconds=self.frame_seconds
        )


def read_samples(
    utterance: Utterance, sample_rate: int, noise: NoiseCondition | None
) -> NDArray[np.int16]:
    """Return the samples of `utterance`, with `noise` applied if it is given."""
    samples = utterance.read(sample_rate)
    return noise.apply(samples, utterance.id) if noise else samples


def _check_snr(snr_db: float) -> None:
    if not -MAX_SNR_DB <= snr_db <= MAX_SNR_DB:
        raise InputError(f"SNR: {snr_db:g} dB is not in [{-MAX_SNR_DB}, {MAX_SNR_DB}]")


def _sample_looped_segment(
    noise: NDArray[np.int16], length: int, rng: np.random.Generator
) -> NDArray[np.int16]:
    """Return `length` samples of `noise` from a random offset, not all of them zero."""

    def read_from(offset: int) -> NDArray[np.int16]:
        head = noise[offset : offset + length]
        return np.concatenate([head, np.resize(noise[:length], length - len(head))])

    segment = read_from(int(rng.integers(len(noise))))
    return segment if segment.any() else read_from(int(rng.choice(np.flatnonzero(noise))))


def _compute_peak_energy(samples: NDArray[np.int16], frame_length: int) -> float:
    """Return the maximum sum of squares over consecutive, non-overlapping frames."""
    frames = np.pad(samples, (0, -len(samples) % frame_length)).reshape(-1, frame_length)
    return float(np.einsum("ij,ij->i", frames, frames, dtype=np.float64).max())
