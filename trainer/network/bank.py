"""Speech and noise as mel spectrograms in memory, from which each minibatch is mixed afresh."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

#: A spectrogram is (frame, band) uint8: log power over the front end's floor, in this many steps
#: a nat. The floor is white noise, so the bands are whitened.
STEPS_PER_NAT = 4
#: A level is the mean power of the loudest run of this many frames.
LEVEL_FRAMES = 8

Spectrogram = NDArray[np.uint8]


class SpectralSetup(NamedTuple):
    """The constants of the front end that mixing needs."""

    frame_seconds: float
    #: (band,) each band's share of the bandwidth, and the base-2 logarithm of its floor.
    band_weights: NDArray[np.float32]
    log_floors: NDArray[np.float32]
    #: (cepstrum, band).
    dct: NDArray[np.float32]
    #: How far the peak level falls in a frame, in nats.
    peak_decay: float
    silence_state_count: int


class AlignedSpectrogram(NamedTuple):
    """One utterance, with each frame's tied state and word index (-1 in silence)."""

    spectrogram: Spectrogram
    states: NDArray[np.int16]
    word_indices: NDArray[np.int16]
    corpus: int


class SpeechBank(NamedTuple):
    """Concatenated utterances. The arrays after `states` have one entry a word."""

    spectrogram: Spectrogram
    states: NDArray[np.int16]
    #: (word, 4) frames: the start of the preceding pause, the word's start and end, and the end
    #: of the following pause.
    bounds: NDArray[np.int64]
    #: (word, 2) indices of the first and last word of the utterance.
    utterance_words: NDArray[np.int64]
    #: The utterance's level in nats, and its corpus.
    levels: NDArray[np.float32]
    corpora: NDArray[np.int64]


class NoiseBank(NamedTuple):
    """Concatenated noise clips, with each one's first frame, length and sampling probability."""

    spectrogram: Spectrogram
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]
    probabilities: NDArray[np.float32]


def build_speech_bank(
    utterances: Sequence[AlignedSpectrogram], band_weights: NDArray[np.float32]
) -> SpeechBank:
    """Index the words of `utterances`. `band_weights` is each band's share of the bandwidth."""
    powers = np.exp(np.arange(256, dtype=np.float32) / STEPS_PER_NAT)
    bounds, utterance_words, levels, corpora = [], [], [], []
    frame_offset = word_offset = 0
    for spectrogram, _, word_indices, corpus in utterances:
        is_speech = word_indices >= 0
        starts = np.flatnonzero(is_speech & (np.diff(word_indices, prepend=-1) != 0))
        ends = np.flatnonzero(is_speech & (np.diff(word_indices, append=-1) != 0)) + 1
        edges = np.r_[0, ends][:-1], starts, ends, np.r_[starts, len(spectrogram)][1:]
        bounds.append(frame_offset + np.column_stack(edges))
        utterance_words += [(word_offset, word_offset + len(starts) - 1)] * len(starts)
        smoothed = np.convolve(powers[spectrogram] @ band_weights, np.ones(LEVEL_FRAMES))
        levels += [np.log(smoothed.max() / LEVEL_FRAMES)] * len(starts)
        corpora += [corpus] * len(starts)
        frame_offset, word_offset = frame_offset + len(spectrogram), word_offset + len(starts)
    return SpeechBank(
        np.concatenate([utterance.spectrogram for utterance in utterances]),
        np.concatenate([utterance.states for utterance in utterances]),
        np.concatenate(bounds),
        np.array(utterance_words),
        np.array(levels, np.float32),
        np.array(corpora),
    )


def build_noise_bank(groups: Sequence[tuple[float, Sequence[Spectrogram]]]) -> NoiseBank:
    """Join (weight, clips) groups. Within a group, a clip's weight is the root of its length."""
    groups = [(weight, clips) for weight, clips in groups if clips]
    roots = [np.sqrt([len(clip) for clip in clips]) for _, clips in groups]
    weights = np.concatenate(
        [weight * root / root.sum() for (weight, _), root in zip(groups, roots, strict=True)]
    )
    clips = [clip for _, group in groups for clip in group]
    lengths = np.array([len(clip) for clip in clips])
    probabilities = (weights / weights.sum()).astype(np.float32)
    return NoiseBank(np.concatenate(clips), np.cumsum(lengths) - lengths, lengths, probabilities)
