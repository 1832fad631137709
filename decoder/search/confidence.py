"""Compute utterance confidence from word and silence costs relative to the phone loop.

A margin is the phone-loop cost minus the path cost over the same frames, in Q4 nats: a
log-likelihood ratio that is near zero for correct words and strongly negative for incorrect ones.
"""

from typing import Annotated

from dmhmm.decoder.compiler import I16, U16, Record, kernel
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL

MAX_CONFIDENCE = 255
#: Saturation limit of a segment margin, in Q4 nats.
MAX_MARGIN = (1 << 15) - 1
#: Confidence at a margin of zero, before UTTERANCE_PENALTY_Q4.
BASE_CONFIDENCE = 233
#: Confidence per nat per frame of the mean margin and of the minimum word margin.
MEAN_MARGIN_WEIGHT = 16
MIN_MARGIN_WEIGHT = 20
#: Added for each of words 2 to 5, because the expected minimum margin falls with the word count.
WORD_COUNT_BONUS = 6
MAX_BONUS_WORDS = 4
#: Added to the frame count, because the margin of a short word has high variance.
SMOOTHING_FRAMES = 8
#: Limit on a word's frame count, so that a word stretched over noise cannot dilute its margin.
MAX_WORD_FRAMES = 44
#: Subtracted from the total margin, because short utterances often match by chance.
UTTERANCE_PENALTY_Q4 = 100 * 16
#: Half of a pause's negative margin beyond this tolerance counts as deleted speech.
PAUSE_TOLERANCE_Q4 = 8 * 16


class WordSegment(Record):
    """A word or pause that covers the frames [start, end), with its margin in Q4 nats."""

    start: int
    end: int
    label: Annotated[int, U16]
    margin: Annotated[int, I16]


@kernel
def compute_confidence(segments: WordSegment, count: int) -> int:
    """Return the confidence, 0 to 255, of `count` segments. Their margins sum to under 2**28."""
    margin, frames, word_count, min_margin = -UTTERANCE_PENALTY_Q4, 0, 0, 1 << 19
    for index in range(count):
        segment = segments + index
        if segment.margin == -MAX_MARGIN:
            return 0
        if segment.label >= FIRST_WORD_LABEL:
            length = min(segment.end - segment.start, MAX_WORD_FRAMES)
            margin += segment.margin
            frames += length
            word_count += 1
            min_margin = min(min_margin, _compute_frame_margin_q8(segment.margin, length))
        else:
            margin += min(segment.margin + PAUSE_TOLERANCE_Q4, 0) >> 1
    mean_margin = _compute_frame_margin_q8(margin, frames)
    evidence = MEAN_MARGIN_WEIGHT * mean_margin + MIN_MARGIN_WEIGHT * min_margin
    bonus = WORD_COUNT_BONUS * min(word_count - 1, MAX_BONUS_WORDS)
    return max(min(BASE_CONFIDENCE + bonus + (evidence >> 8), MAX_CONFIDENCE), 0)


@kernel(inline=False)
def _compute_frame_margin_q8(margin_q4: int, frames: int) -> int:
    magnitude = (min(abs(margin_q4), 1 << 20) << 4) // (frames + SMOOTHING_FRAMES)
    return magnitude if margin_q4 >= 0 else -magnitude
