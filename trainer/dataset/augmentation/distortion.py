"""The augmentation settings and the randomized pipeline that applies them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.dataset.augmentation import filters, household, noise, silence
from dmhmm.trainer.dataset.augmentation.filters import Signal

Range = tuple[float, float]

#: The maximum peak after gain, relative to full scale, so that the data includes some clipping.
MAX_OVERLOAD = 1.5


@dataclass(frozen=True)
class Augmentation:
    """Each distortion's probability, and the range that its strength is drawn from."""

    #: Leading and trailing silence is trimmed to this duration.
    trim_probability: float = 0.25
    trim_seconds: Range = (0.02, 0.2)
    #: Each end of an untrimmed recording is padded with this much matched background noise.
    pad_probability: float = 0.25
    pad_seconds: Range = (0.0, 0.5)
    speed_probability: float = 0.8
    speed: Range = (0.9, 1.1)
    #: The RT60, and the direct-to-reverberant energy ratio.
    reverb_probability: float = 0.3
    reverb_seconds: Range = (0.1, 0.7)
    direct_db: Range = (0.0, 15.0)
    #: The standard deviation, over frequency, of a microphone's gain.
    channel_probability: float = 0.5
    channel_db: Range = (1.0, 6.0)
    #: The SNR is measured on active speech, excluding pauses.
    noise_probability: float = 0.6
    snr_db: Range = (5.0, 30.0)
    #: The probability of synthetic noise when noise recordings are available.
    synthetic_probability: float = 0.0
    #: The probability that synthetic noise is household noise.
    household_noise_probability: float = 0.0
    gain_probability: float = 0.8
    gain_db: Range = (-18.0, 6.0)

    def __post_init__(self) -> None:
        limits = {"speed": (0.5, 2.0), "reverb_seconds": (0.01, 5.0), "probability": (0.0, 1.0)}
        limits |= {"seconds": (0.0, 10.0), "db": (-100.0, 100.0)}
        for name in (field.name for field in fields(self)):
            minimum, maximum = limits.get(name) or limits[name.rpartition("_")[2]]
            value = getattr(self, name)
            low, high = (value, value) if name.endswith("probability") else value
            if not minimum <= low <= high <= maximum:
                raise ValueError(
                    f"{name} must lie in {minimum} to {maximum}, lowest first: got {value}"
                )


class AugmentedAudio(NamedTuple):
    """Augmented samples, where index n corresponds to input index `start + n * speed`."""

    samples: NDArray[np.int16]
    start: int = 0
    speed: float = 1.0


def augment_audio(
    samples: NDArray[np.int16],
    sample_rate: int,
    settings: Augmentation,
    noises: Sequence[NDArray[np.int16]],
    rng: np.random.Generator,
    impulse_responses: Sequence[Signal] = (),
) -> AugmentedAudio:
    """Return an augmented copy, usually of another length. With no `noises`, noise is synthetic."""
    if len(samples) < sample_rate * silence.FRAME_SECONDS or not samples.any():
        return AugmentedAudio(samples.copy())

    def draw_bernoulli(probability: float) -> bool:
        return rng.random() < probability

    def draw_lengths(seconds: Range) -> list[int]:
        return [int(sample_rate * length) for length in rng.uniform(*seconds, size=2)]

    signal: Signal = samples.astype(np.float32)
    signal -= signal.mean()
    start, speed = 0, 1.0
    if draw_bernoulli(settings.trim_probability):
        kept = silence.find_trim_bounds(signal, sample_rate, *draw_lengths(settings.trim_seconds))
        signal, start = signal[kept], kept.start
    elif draw_bernoulli(settings.pad_probability):
        before, after = draw_lengths(settings.pad_seconds)
        signal = silence.pad_with_background(signal, sample_rate, before, after, rng)
        start = -before
    if draw_bernoulli(settings.speed_probability):
        speed = round(rng.uniform(*settings.speed) * filters.SPEED_PHASES) / filters.SPEED_PHASES
        signal = filters.change_speed(signal, speed)
    if draw_bernoulli(settings.reverb_probability):
        seconds, direct_db = rng.uniform(*settings.reverb_seconds), rng.uniform(*settings.direct_db)
        signal = filters.add_reverberation(
            signal, seconds * sample_rate, direct_db, rng, impulse_responses
        )
    if draw_bernoulli(settings.channel_probability):
        signal = filters.apply_random_equalizer(signal, rng.uniform(*settings.channel_db), rng)
    if draw_bernoulli(settings.noise_probability):
        if len(noises) and not draw_bernoulli(settings.synthetic_probability):
            recording = noises[int(rng.integers(len(noises)))]
            added = noise.sample_noise_segment(recording, len(signal), rng)
        elif (probability := settings.household_noise_probability) and draw_bernoulli(probability):
            added = household.synthesize_household_noise(len(signal), sample_rate, rng)
        else:
            added = noise.synthesize_noise(len(signal), sample_rate, rng)
        snr = 10 ** (rng.uniform(*settings.snr_db) / 10)
        power = silence.compute_speech_power(signal, sample_rate) / snr
        signal = signal + filters.scale_to_power(added, power)
    if draw_bernoulli(settings.gain_probability):
        headroom = MAX_OVERLOAD * 32767 / max(float(np.abs(signal).max()), 1.0)
        signal *= min(10 ** (rng.uniform(*settings.gain_db) / 20), headroom)
    return AugmentedAudio(np.clip(np.rint(signal), -32768, 32767).astype(np.int16), start, speed)
