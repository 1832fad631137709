"""A ring buffer of each recent frame's level and speech evidence, indexed by stream frame."""

from typing import Annotated

from dmhmm.decoder.compiler import (
    I16,
    U8,
    Record,
    allocate_stack,
    count_leading_zeros,
    keep_in_register,
    kernel,
    shift_right_logical,
)

HISTORY_FRAMES = 512
_MASK = HISTORY_FRAMES - 1
#: Older frames may have been overwritten by those that await the search.
MAX_AGE = HISTORY_FRAMES - 72
#: Levels are in dB. Speech this far below a command's peak is ignored.
LEVEL_RANGE = 24
#: The speaker's level is the peak of this many frames at the start or the end of a command.
PEAK_FRAMES = 48
_SYLLABLE_FRAMES = 7
#: Speech closer to the noise floor than this is babble, and is not taken for the speaker's.
_MIN_SPEECH_SNR = 11
#: The level of a frame whose magnitudes sum to zero.
DIGITAL_SILENCE_LEVEL = 6
_MAX_FRAMES_AHEAD = 12
_LEVEL_BINS = LEVEL_RANGE + 1
#: An evidence byte is `contrast:4 | speech margin:3 | is speech:1`, in units of 2 nats.
_IS_SPEECH = 1
_EVIDENCE_SHIFT = 5


class FrameHistory(Record):
    #: The frame whose level is being measured, which is ahead of the search.
    next_frame: int
    #: Its remaining samples, the sum of their magnitudes so far, and the high-pass filter's state.
    remaining_samples: int
    magnitude_sum: int
    mean_q4: int
    #: The minimum of recent levels, in 1/16 dB. It rises by one in each frame.
    floor_q4: int
    levels: Annotated[U8, HISTORY_FRAMES]
    evidence: Annotated[U8, HISTORY_FRAMES]


@kernel(inline=False)
def reset_history(history: FrameHistory, first_frame_samples: int) -> None:
    """Start a stream whose first level is that of `first_frame_samples` > 0 samples."""
    history.next_frame, history.remaining_samples = 0, first_frame_samples
    history.magnitude_sum = history.mean_q4 = 0
    history.floor_q4 = 255 << 4
    for frame in range(HISTORY_FRAMES):
        history.levels[frame] = history.evidence[frame] = 0


@kernel(stage="search")
def measure_levels(history: FrameHistory, samples: I16, count: int, hop: int) -> None:
    """Store the level of each `hop` samples: the log of their high-passed magnitudes' sum.

    Unlike the mean log spectrum, this is set by vowels, and steady noise does not compress it.
    A new frame is non-speech until it is searched.
    """
    while count:
        length = min(count, history.remaining_samples)
        total, mean_q4 = _add_magnitudes(samples, length, history.magnitude_sum, history.mean_q4)
        samples, count = samples + length, count - length
        history.remaining_samples -= length
        history.magnitude_sum, history.mean_q4 = total, mean_q4
        if history.remaining_samples == 0:
            level = 6 * compute_log2_q6(total + 2) >> 6
            history.levels[history.next_frame], history.evidence[history.next_frame] = level, 0
            history.floor_q4 = min(history.floor_q4 + 1, level << 4)
            history.next_frame = history.next_frame + 1 & _MASK
            history.remaining_samples, history.magnitude_sum = hop, 0


@kernel(inline=False, unroll=8)
def _add_magnitudes(samples: I16, count: int, total: int, mean_q4: int) -> tuple[int, int]:
    """Return `total` and the high-pass filter's `mean_q4` after `count` `samples`."""
    for index in range(count):
        difference = samples[index] - (mean_q4 >> 4)
        mean_q4 = keep_in_register(mean_q4 + difference)
        total = keep_in_register(total + (difference ^ difference >> 31))
        total += shift_right_logical(difference, 31)
    return total, mean_q4


@kernel(inline=False)
def compute_log2_q6(value: int) -> int:
    """Return log2 of a positive `value`, interpolated linearly between powers of two."""
    zeros = count_leading_zeros(value)
    return (30 - zeros << 6) + (value << zeros - 1 >> 24)


@kernel
def count_frames_ahead(history: FrameHistory, frame: int) -> int:
    """Return the number of frames from `frame` on that have a level, at most _MAX_FRAMES_AHEAD."""
    count = history.next_frame - frame & _MASK
    return min(count, _MAX_FRAMES_AHEAD) if count < HISTORY_FRAMES - MAX_AGE else 0


@kernel
def find_syllable_level(history: FrameHistory, frame: int) -> int:
    """Return the peak level within _SYLLABLE_FRAMES of `frame`, which is that of a vowel."""
    end = frame + min(count_frames_ahead(history, frame), _SYLLABLE_FRAMES)
    return find_peak_level(history, frame - _SYLLABLE_FRAMES, end)


@kernel
def record_evidence(
    history: FrameHistory, frame: int, margin_q4: int, contrast_q4: int, is_speech: bool
) -> None:
    """Store the margin of the best speech state over silence, and over the mean speech state."""
    margin = max(min(margin_q4 + 16 >> _EVIDENCE_SHIFT, 7), 0)
    contrast = max(min(contrast_q4 + 16 >> _EVIDENCE_SHIFT, 15), 0)
    level = history.levels[frame & _MASK]  # 0 with external scores
    is_audible = level == 0 or level >= (history.floor_q4 >> 4) + _MIN_SPEECH_SNR
    history.evidence[frame & _MASK] = contrast << 4 | margin << 1 | (is_speech and is_audible)


@kernel
def mask_speech(history: FrameHistory, end: int, count: int) -> None:
    """Exclude the `count` frames before `end` from the context of later commands."""
    for frame in range(end - count, end):
        history.evidence[frame & _MASK] &= 0xFF - _IS_SPEECH


@kernel(inline=False)
def find_peak_level(history: FrameHistory, start: int, end: int) -> int:
    """Return the highest level that two consecutive frames of [start, end) reach, or 0."""
    peak, levels = 0, history.levels
    for frame in range(start + 1, end, 2):  # each pair includes one of these frames
        level = levels[frame & _MASK]
        if level > peak:
            following = levels[frame + 1 & _MASK] if frame + 1 < end else 0
            peak = max(peak, min(level, max(levels[frame - 1 & _MASK], following)))
    return peak


@kernel
def get_level(history: FrameHistory, frame: int) -> int:
    return history.levels[frame & _MASK]


@kernel
def sum_evidence(history: FrameHistory, start: int, end: int) -> tuple[int, int]:
    """Return the total speech margin and contrast of [start, end), in units of 2 nats."""
    margin = contrast = 0
    for frame in range(start, end):
        margin += history.evidence[frame & _MASK] >> 1 & 7
        contrast += history.evidence[frame & _MASK] >> 4
    return margin, contrast


@kernel(inline=False)
def find_speech_level(history: FrameHistory, start: int, end: int, peak: int, rank: int) -> int:
    """Return the `rank`-th highest level of the speech frames in [start, end), under 256 frames.

    It is LEVEL_RANGE at `peak` or above, and 0 if there are fewer frames within that range.
    """
    counts = allocate_stack(U8, _LEVEL_BINS)
    for level in range(_LEVEL_BINS):
        counts[level] = 0
    for frame in range(start, end):
        if history.evidence[frame & _MASK] & _IS_SPEECH:
            counts[max(min(history.levels[frame & _MASK] - peak, 0) + LEVEL_RANGE, 0)] += 1
    level = LEVEL_RANGE
    while level and counts[level] < rank:
        rank -= counts[level]
        level -= 1
    return level
