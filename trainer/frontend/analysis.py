"""The settings of the cepstral analysis, and the float tables derived from them."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob import front_end as limits
from dmhmm.formats.blob.front_end import BIN_COUNT, FFT_SIZE
from dmhmm.formats.errors import combine_errors

NATS_PER_DB = math.log(10) / 10


@dataclass(frozen=True)
class Analysis:
    """Settings for computing mean-normalized cepstra from samples.

    c0 is the mean log power of the bands, in nats, and is near zero at a normal speech level. The
    other cepstra are liftered to about the same variance.
    """

    sample_rate: int = 16_000
    hop_ms: float = 10.0
    window_ms: float = 25.0
    mel_bands: int = 24
    cepstra: int = 13
    low_hz: float = 100.0
    #: Clamped to half the sample rate.
    high_hz: float = 7_200.0
    #: Each band's floor equals white noise of this RMS, in int16 steps.
    floor_steps: float = 0.5
    #: A frame updates the mean when it is this far above the noise floor. With 0, all frames do.
    gate_db: float = 9.0
    #: The initial noise floor is this far below the prior mean. It decreases without delay.
    noise_start_db: float = 20.0
    noise_rise_db_per_second: float = 5.0
    #: The weight of the prior mean in frames, for c0 and for the other cepstra.
    prior_energy_frames: int = 5
    prior_frames: int = 50
    #: The mean adapts at a rate of 1/n, until n reaches this.
    mean_frames: int = 500
    #: The mean of the training frames above the gate. Empty means zeros.
    prior_mean: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    #: Set for a network. The mean then stays at its prior, c0 is relative to a peak level that
    #: falls at this rate, and the last cepstrum is replaced by the absolute c0.
    peak_decay_db_per_second: float | None = None

    def __post_init__(self) -> None:
        ranges = {
            "sample_rate": (4_000, limits.MAX_SAMPLE_RATE),
            "window_ms": (5, 1000 * FFT_SIZE / max(self.sample_rate, 1)),
            "hop_ms": (1, self.window_ms),
            "mel_bands": (8, limits.MAX_BANDS),
            "cepstra": (1, min(self.mel_bands, limits.MAX_CEPSTRA)),
            "low_hz": (0, min(self.high_hz, self.sample_rate / 2) / 2),
            "floor_steps": (0.01, 4),
            "gate_db": (0, 100),
            "noise_start_db": (-100, 100),
            "noise_rise_db_per_second": (0, 1000),
            "prior_energy_frames": (0, limits.MAX_MEAN_FRAMES),
            "prior_frames": (0, limits.MAX_MEAN_FRAMES),
            "mean_frames": (1, limits.MAX_MEAN_FRAMES),
        }
        errors = [
            f"{name} is {getattr(self, name)}, but must be from {low:g} to {high:g}"
            for name, (low, high) in ranges.items()
            if not low <= getattr(self, name) <= high
        ]
        if not 0 <= (self.peak_decay_db_per_second or 0) <= 1000:
            errors.append("peak_decay_db_per_second must be from 0 to 1000")
        if len(self.prior_mean) not in (0, self.cepstra):
            errors.append(f"prior_mean has {len(self.prior_mean)} values, not {self.cepstra}")
        if not errors and np.diff(self.mel_edges).max() > limits.MAX_MEL_WIDTH - 1:
            errors.append("the highest band is too wide: raise mel_bands or lower high_hz")
        if not errors and not self.filters.any(axis=1).all():
            errors.append("the lowest band contains no FFT bin: lower mel_bands or raise low_hz")
        if errors:
            raise combine_errors("The front end's settings are out of range", errors)

    @property
    def hop(self) -> int:
        return round(self.sample_rate * self.hop_ms / 1000)

    @property
    def frame_seconds(self) -> float:
        return self.hop / self.sample_rate

    @property
    def initial_mean(self) -> NDArray[np.float32]:
        return self.prior_mean if len(self.prior_mean) else np.zeros(self.cepstra, np.float32)

    @property
    def noise_levels(self) -> tuple[float, float, float]:
        """In units of c0: the gate, the initial noise floor, and its maximum rise per frame."""
        return (
            self.gate_db * NATS_PER_DB,
            float(self.initial_mean[0]) - self.noise_start_db * NATS_PER_DB,
            self.noise_rise_db_per_second * self.frame_seconds * NATS_PER_DB,
        )

    @property
    def peak_decay(self) -> float:
        """How far the peak level falls in a frame, in units of c0."""
        return (self.peak_decay_db_per_second or 0) * self.frame_seconds * NATS_PER_DB

    @cached_property
    def window(self) -> NDArray[np.float64]:
        return np.hamming(round(self.sample_rate * self.window_ms / 1000))

    @cached_property
    def mel_edges(self) -> NDArray[np.float64]:
        """The band centers and the two outer edges, in bins."""
        high_hz = min(self.high_hz, self.sample_rate / 2)
        hertz = np.geomspace(700 + self.low_hz, 700 + high_hz, self.mel_bands + 2) - 700
        return hertz * FFT_SIZE / self.sample_rate - 0.5

    @cached_property
    def filters(self) -> NDArray[np.float64]:
        """Triangles as (band, bin), to be applied to magnitudes."""
        peaks = np.eye(self.mel_bands + 2)[1:-1]
        return np.array([np.interp(np.arange(BIN_COUNT), self.mel_edges, peak) for peak in peaks])

    @cached_property
    def floors(self) -> NDArray[np.float64]:
        emphasis = 2 * np.sin(np.pi * (np.arange(BIN_COUNT) + 0.5) / FFT_SIZE)
        mean_magnitude = math.sqrt(math.pi) / 2 * np.linalg.norm(self.window) * emphasis
        return self.floor_steps * self.filters @ mean_magnitude

    @cached_property
    def dct(self) -> NDArray[np.float64]:
        """(cepstrum, band), to be applied to the base-2 logarithms of magnitudes."""
        order, bands = np.arange(self.cepstra), self.mel_bands
        if self.peak_decay_db_per_second is not None:
            order[-1] = 0
        gains = np.minimum((order + 1) / 4, 4) * math.sqrt(2 / bands)
        gains[order == 0] = 1 / bands
        cosines = np.cos(np.pi * np.outer(order, np.arange(bands) + 0.5) / bands)
        return math.log(4) * gains[:, None] * cosines
