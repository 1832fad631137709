"""The trained confidence: features of a hypothesis, and the integer classifier over them."""

from typing import Annotated

import numpy as np

from dmhmm.decoder.compiler import (
    I16,
    U8,
    Record,
    allocate_stack,
    cast_pointer,
    kernel,
    size_of,
)
from dmhmm.decoder.search import frame_history
from dmhmm.decoder.search.confidence import MAX_CONFIDENCE, WordSegment
from dmhmm.decoder.search.frame_history import PEAK_FRAMES, FrameHistory, compute_log2_q6
from dmhmm.decoder.search.path_statistics import (
    IN_PAUSE,
    DeficitScale,
    PathStatistics,
    complete_phone,
    copy_statistics,
)
from dmhmm.decoder.search.state import get_survivor_capacity
from dmhmm.decoder.sections import ConfidenceHeader, get_section, get_section_size
from dmhmm.formats.blob.layout import Section
from dmhmm.formats.blob.spotting import FEATURE_COUNT, FEATURE_Q, LOGIT_Q, MAX_FEATURE, Feature

#: The windows in which speech counts as running into and out of a command.
FRAMES_BEFORE, MAX_FRAMES_AFTER = 22, 48
#: The speech frames in such a window that indicate a syllable, and a word.
_SYLLABLE_FRAMES, _WORD_FRAMES = 3, 8
#: A shorter word may have no vowel, so its level says little.
_MIN_LEVEL_FRAMES = 12
_ONE = 1 << FEATURE_Q
#: The logistic function at steps of 1/4 from -_MAX_LOGIT, in 1/16 of a confidence step.
_MAX_LOGIT = 7
_LOGISTIC_Q4 = np.rint(
    16 * MAX_CONFIDENCE / (1 + np.exp(_MAX_LOGIT - np.arange(8 * _MAX_LOGIT + 2) / 4))
).astype(np.int16)


class Classifier(Record):
    """Followed by a `PathStatistics` for each survivor, and one more for the final token."""

    #: Those of the latest result, for training.
    features: Annotated[I16, FEATURE_COUNT]
    scale: DeficitScale
    history: FrameHistory


@kernel
def get_classifier_size(blob: U8) -> int:
    """Return the state size in bytes: 0 for a blob with no confidence section."""
    if not get_section_size(blob, Section.CONFIDENCE):
        return 0
    return size_of(Classifier) + (get_survivor_capacity(blob) + 1) * size_of(PathStatistics)


@kernel(inline=True)
def get_statistics_pool(classifier: Classifier) -> PathStatistics:
    return cast_pointer(classifier + 1, PathStatistics)


@kernel(inline=True)
def get_confidence_header(blob: U8) -> ConfidenceHeader:
    return cast_pointer(get_section(blob, Section.CONFIDENCE), ConfidenceHeader)


@kernel(inline=False)
def compute_path_features(classifier: Classifier, source: PathStatistics) -> None:
    """Write the features that depend on the path's phones."""
    path, features = allocate_stack(PathStatistics, 1), classifier.features
    copy_statistics(source, path)
    if path.position != IN_PAUSE:
        complete_phone(path, classifier.scale.states_per_phone)
    phones, frames = max(path.phone_count, 1), max(path.speech_frames, 1)
    features[Feature.CONSTANT] = _ONE
    features[Feature.PHONE_MEAN_DEFICIT] = _divide(path.mean_sum_q4 << 2, phones)
    features[Feature.FRAME_MEAN_DEFICIT] = _divide(path.total_q1 << 5, frames)
    features[Feature.TOTAL_DEFICIT] = _divide(path.total_q1, 2)
    features[Feature.WORST_PHONE] = path.worst_q1 << 1
    features[Feature.SECOND_WORST_PHONE] = path.second_worst_q1 << 1
    features[Feature.WORST_PHONE_MEAN] = path.worst_mean_q4
    features[Feature.WORST_RUN] = path.worst_run_q1 << 1
    features[Feature.SHORT_FRACTION] = _divide(path.short_count << 8, phones)
    features[Feature.SHORT_COUNT] = min(path.short_count, 15) << 4
    features[Feature.PAUSE_DEFICIT] = path.pause_deficit_q1 << 1
    features[Feature.PAUSE_FRAMES] = min(path.pause_frames, 32) << 1
    features[Feature.LONGEST_PHONE] = max(path.max_frames - 16, 0) << 2
    features[Feature.LOG_PHONE_COUNT] = compute_log2_q6(min(phones, 48)) - 3 * _ONE
    features[Feature.INVERSE_PHONE_COUNT] = _divide(4 * _ONE, phones)
    features[Feature.LOG_PHONE_FRAMES] = compute_log2_q6(frames) - compute_log2_q6(6 * phones)
    features[Feature.SPEECH_FRAMES] = min(frames, 6 * _ONE)


@kernel(inline=False)
def compute_context_features(
    classifier: Classifier, words: WordSegment, count: int, oldest: int, now: int
) -> None:
    """Write the features of the frames in and around `count` > 0 `words`.

    Only the frames from `oldest`, at most MAX_AGE before the latest, up to `now` are considered.
    """
    history, features = classifier.history, classifier.features
    start, end = max(words.start, oldest), max(words[count - 1].end, oldest)
    peak = min_peak = frame_history.find_peak_level(history, start, end)
    margin = contrast = frames = 0
    for index in range(count):
        first, last = max(words[index].start, oldest), max(words[index].end, oldest)
        word_margin, word_contrast = frame_history.sum_evidence(history, first, last)
        margin, contrast = margin + word_margin, contrast + word_contrast
        frames += max(last - first, 0)
        if last - first >= _MIN_LEVEL_FRAMES:
            min_peak = min(min_peak, frame_history.find_peak_level(history, first, last))
    features[Feature.SPEECH_MARGIN] = _divide(margin << 5, max(frames, 1)) - 2 * _ONE
    features[Feature.CONTRAST] = _divide(contrast << 5, max(frames, 1)) - 2 * _ONE
    features[Feature.LEVEL_SPREAD] = min(peak - min_peak, 48) << 3
    before, after = max(start - FRAMES_BEFORE, oldest), min(end + MAX_FRAMES_AFTER, now)
    first_peak = frame_history.find_peak_level(history, start, min(start + PEAK_FRAMES, end))
    last_peak = frame_history.find_peak_level(history, max(end - PEAK_FRAMES, start), end)
    for index in range(2):
        rank = _WORD_FRAMES if index else _SYLLABLE_FRAMES
        level = frame_history.find_speech_level(history, before, start, first_peak, rank)
        features[Feature.SYLLABLE_BEFORE + index] = level << 3
        level = frame_history.find_speech_level(history, end, after, last_peak, rank)
        features[Feature.SYLLABLE_AFTER + index] = level << 3


@kernel(inline=False)
def compute_logit(blob: U8, features: I16, is_wake_word: bool) -> int:
    """Return the logit in Q8. A unit's sum is below 2**30, and the result is within 2**29."""
    header = get_confidence_header(blob)
    weights = cast_pointer(header + 1, I16)
    weights += header.unit_count * FEATURE_COUNT if is_wake_word else 0
    logit = 0
    for unit in range(header.unit_count):
        total = 0
        for index in range(FEATURE_COUNT):
            total += weights[index] * features[index]
        logit += -max(total >> FEATURE_Q, 0) if unit else total >> FEATURE_Q
        weights += FEATURE_COUNT
    return logit


@kernel
def convert_to_confidence(logit_q8: int) -> int:
    """Return the logistic function of `logit_q8`, from 0 to MAX_CONFIDENCE."""
    limit = _MAX_LOGIT << LOGIT_Q
    position = max(min(logit_q8, limit), -limit) + limit
    low, high = _LOGISTIC_Q4[position >> 6], _LOGISTIC_Q4[(position >> 6) + 1]
    return low + ((high - low) * (position & 63) >> 6) + 8 >> 4


@kernel(inline=False)
def _divide(numerator: int, denominator: int) -> int:
    """Return the quotient, rounded toward zero and limited to MAX_FEATURE in magnitude."""
    magnitude = min(abs(numerator) // denominator, MAX_FEATURE)
    return magnitude if numerator >= 0 else -magnitude
