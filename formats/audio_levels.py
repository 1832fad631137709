"""Level analysis that chooses the scale of float audio and the gains of a mono downmix."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

#: A block of samples, as (sample, channel).
Block = NDArray[np.float32]

FULL_SCALE = 32768.0
_FRAME_SECONDS = 0.032
#: Float audio with a higher peak is interpreted as unscaled int16 values.
_MAX_NORMALIZED_PEAK = 64.0
#: A sample this many times the highest median magnitude of any frame is an outlier.
_MAX_CREST_FACTOR = 30.0
_SPEECH_BAND_HZ = (200.0, 4000.0)
#: This fraction of a frame's total power is added to the band's, to mask leakage from hum.
_LEAKAGE_RATIO = 1e-4
_NOISE_FLOOR_QUANTILE = 0.2
#: A channel's speech level is that of its Nth loudest frame, which ignores clicks.
_SPEECH_LEVEL_RANK = 6
#: A channel whose speech level is less than this multiple of its noise floor is stationary.
_MIN_MODULATION_RATIO = 10.0
#: A channel below this fraction of the strongest channel's power does not lower the gain.
_MIN_CHANNEL_POWER_RATIO = 0.01


class FloatRange(NamedTuple):
    """The magnitude that maps to full scale, and the one above which a sample is an outlier."""

    full_scale: float = 1.0
    outlier_threshold: float = np.inf


def estimate_float_range(read_blocks: Callable[[], Iterable[Block]], rate: int) -> FloatRange:
    """Return the range of float audio. `read_blocks` is called once for each pass over it."""
    if _compute_peak(read_blocks(), np.inf) <= 1:
        return FloatRange()
    frames = _split_frames(read_blocks(), rate)
    medians = [float(np.median(np.abs(batch), axis=-1).max()) for batch in frames]
    threshold = max(1.0, _MAX_CREST_FACTOR * max(medians, default=np.inf))
    peak = max(1.0, _compute_peak(read_blocks(), threshold))
    return FloatRange(max(peak, FULL_SCALE) if peak > _MAX_NORMALIZED_PEAK else peak, threshold)


def compute_downmix_gains(blocks: Iterable[Block], rate: int, channel_count: int) -> Block:
    """Return the (channel,) gains that average the channels, with inverted polarity corrected.

    If some channel is modulated like speech, the stationary ones (hum, hiss, silence) get 0.
    """
    scatter = np.zeros((channel_count, channel_count))
    band_powers = [np.zeros((0, channel_count))]
    for frames in _split_frames(blocks, rate):
        centered = frames - frames.mean(axis=-1, keepdims=True)
        scatter += np.einsum("fas,fbs->ab", centered, centered, dtype=np.float64)
        band_powers.append(_compute_band_power(centered, rate))
    is_modulated = _detect_modulation(np.concatenate(band_powers))
    power = scatter.diagonal() * (is_modulated if is_modulated.any() else 1)
    is_strong = power >= _MIN_CHANNEL_POWER_RATIO * power.max()
    signs = np.where(scatter[is_strong.argmax()] < 0, -1.0, 1.0)
    return ((is_strong | is_modulated) * signs / is_strong.sum()).astype(np.float32)


def _compute_peak(blocks: Iterable[Block], threshold: float) -> float:
    magnitudes = (np.abs(block) for block in blocks)
    return max((float(m.max(initial=0, where=m <= threshold)) for m in magnitudes), default=0.0)


def _split_frames(blocks: Iterable[Block], rate: int) -> Iterator[Block]:
    """Yield the whole frames of each block, as (frame, channel, sample)."""
    size = 1 << round(np.log2(rate * _FRAME_SECONDS))
    for block in blocks:
        if count := len(block) // size:
            frames = block[: count * size].reshape(count, size, -1)
            yield np.ascontiguousarray(frames.transpose(0, 2, 1))


def _compute_band_power(frames: Block, rate: int) -> NDArray[np.float64]:
    """Return the (frame, channel) power in the speech band."""
    size = frames.shape[-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(size).astype(np.float32))) ** 2
    low, high = (round(frequency * size / rate) for frequency in _SPEECH_BAND_HZ)
    return power[..., low:high].sum(-1, np.float64) + _LEAKAGE_RATIO * power.sum(-1, np.float64)


def _detect_modulation(band_power: NDArray[np.float64]) -> NDArray[np.bool_]:
    if len(band_power) < 2 * _SPEECH_LEVEL_RANK:
        return np.zeros(band_power.shape[1], bool)
    ordered = np.sort(band_power, axis=0)
    noise_floor = ordered[int(_NOISE_FLOOR_QUANTILE * len(ordered))]
    return ordered[-_SPEECH_LEVEL_RANK] > _MIN_MODULATION_RATIO * noise_floor
