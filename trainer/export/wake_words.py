"""Calibrate each wake word's threshold from its phones, with the regression in the model."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.spotting import (
    LOGIT_Q,
    MAX_WAKE_OFFSET_Q8,
    MAX_WAKE_WORDS,
    WakeTable,
    WakeWord,
)
from dmhmm.formats.errors import InputError
from dmhmm.formats.text import normalize_word, split_words
from dmhmm.trainer.graph.wake import WakeGraph
from dmhmm.trainer.model import ConfidenceModel

#: The blob's wake-word logits are scaled by this, so that 8 bits of confidence span more rates.
LOGIT_SCALE = 0.5
#: Household audio is mostly pauses: 10 hours of it hold about this many hours of speech.
SPEECH_HOURS_PER_FALSE_ALARM = 2.5
#: From a wake word's decoded end, which is about 70 ms late, to its result, with the look-ahead.
_LATENCY_SECONDS = 0.21
_MIN_DELAY_FRAMES = 3
#: A lower threshold detects no more wake words, and the regression has no data there.
_MIN_THRESHOLD = -1.0
#: Longer phrases are rare in the regression's data, and are treated as this long.
_MAX_PHONES = 14
_WORDS_PER_HOUR = 9000
#: Zipf's law: the word of rank r has probability _ZIPF_CONSTANT / r.
_ZIPF_CONSTANT = 0.1
#: A smaller training vocabulary says nothing about the frequency of words in conversation.
_MIN_VOCABULARY = 5000

_log = logging.getLogger("dmhmm")


class Calibration(NamedTuple):
    """A threshold on the wake-word logit, and its estimated false alarms per hour of speech."""

    threshold: float
    false_alarm_rate: float


def parse_wake_words(texts: Sequence[str]) -> list[tuple[str, ...]]:
    """Return the words of each distinct wake phrase in `texts`."""
    phrases: dict[tuple[str, ...], tuple[str, ...]] = {}
    for text in [texts] if isinstance(texts, str) else texts:
        if not (words := tuple(split_words(text))):
            raise InputError(f"the wake word {text!r} has no word in it")
        phrases.setdefault(tuple(map(normalize_word, words)), words)
    if len(phrases) > MAX_WAKE_WORDS:
        raise InputError(f"{len(phrases)} wake words exceed the limit of {MAX_WAKE_WORDS}")
    return list(phrases.values())


def compute_phrase_features(phones: Sequence[int], bigram_costs: NDArray) -> NDArray[np.float64]:
    """Return a constant, the log phone count and the mean phone bigram cost, each near 0 or 1."""
    cost = bigram_costs[phones[:-1], phones[1:]].mean() if len(phones) > 1 else 0.0
    return np.array([1.0, math.log(min(len(phones), _MAX_PHONES) / 7), cost - 3])


def calibrate_threshold(confidence: ConfidenceModel, phones: Sequence[int]) -> Calibration:
    """Return the threshold for the target rate, or the highest that still detects the phrase."""
    features = compute_phrase_features(phones, confidence.bigram_costs)
    *weights, slope = confidence.false_alarm_weights.tolist()
    log_rate = float(features @ weights)
    threshold = (log_rate + math.log(SPEECH_HOURS_PER_FALSE_ALARM)) / slope
    threshold = min(threshold, float(features @ confidence.detection_weights))
    threshold = max(threshold, _MIN_THRESHOLD)
    return Calibration(threshold, math.exp(min(log_rate - slope * threshold, 20)))


def build_wake_table(
    graph: WakeGraph, confidence: ConfidenceModel, frame_seconds: float, context: int
) -> WakeTable:
    """Return the wake words with offsets that put each calibrated threshold at confidence 0.5."""
    entries = []
    for words, label, phones in graph.phrases:
        offset = -calibrate_threshold(confidence, phones).threshold * LOGIT_SCALE * (1 << LOGIT_Q)
        entries.append(WakeWord(" ".join(words), label, max(round(offset), -MAX_WAKE_OFFSET_Q8)))
    delay = max(round(_LATENCY_SECONDS / frame_seconds) - context, _MIN_DELAY_FRAMES)
    return WakeTable(graph.entry_node, delay, tuple(entries))


def report_weak_wake_words(
    graph: WakeGraph, confidence: ConfidenceModel, common_words: Sequence[str]
) -> None:
    """Warn of each wake word that is too short or too common for the target false-alarm rate."""
    ranks = {word: rank for rank, word in enumerate(common_words, 1)}
    for words, _, phones in graph.phrases:
        rate, reason = calibrate_threshold(confidence, phones).false_alarm_rate, "short"
        if len(ranks) >= _MIN_VOCABULARY:
            probabilities = (_ZIPF_CONSTANT / ranks.get(normalize_word(w), math.inf) for w in words)
            spoken_rate = _WORDS_PER_HOUR * math.prod(probabilities)
            rate, reason = rate + spoken_rate, "common" if spoken_rate > rate else reason
        if (count := rate * SPEECH_HOURS_PER_FALSE_ALARM) >= 2:
            _log.warning(
                'the wake word "%s" is too %s for one false alarm in 10 hours of household audio: '
                "expect about %s. Use three or more syllables that are rare in conversation",
                " ".join(words), reason, f"{float(f'{count:.1g}'):,.0f}",
            )  # fmt: skip
