"""A blob's wake-word miss rate against its false alarms per hour, at every threshold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder import Recognizer
from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError
from dmhmm.formats.text import normalize_transcript
from dmhmm.tools.common.thresholds import (
    LEVELS,
    THRESHOLDS,
    Detection,
    ThresholdResults,
    decode_at_thresholds,
    quantize_threshold,
)
from dmhmm.tools.evaluation import find_wake_words
from dmhmm.tools.mixing import NoiseCondition


@dataclass(frozen=True)
class WakeWordCurve:
    """Counts by wake word at each of THRESHOLDS. `threshold` is the one in use."""

    threshold: float
    #: The occurrences of each wake word in the transcripts.
    targets: dict[str, int]
    misses: dict[str, NDArray[np.int64]]
    false_alarms: dict[str, NDArray[np.int64]]
    #: The duration of the audio that has no wake word.
    negative_hours: float
    #: The false alarms at `threshold`.
    detections: list[Detection]
    #: The negative recordings that could not be read. They add no duration.
    problems: list[str]

    def summarize(self, threshold: float, wake_word: str | None = None) -> dict[str, Any]:
        """Return the counts and rates of `wake_word`, or of all. A rate with no data is None."""
        level, names = quantize_threshold(threshold), [wake_word] if wake_word else self.targets
        targets = sum(self.targets[name] for name in names)
        misses = sum(int(self.misses[name][level]) for name in names)
        false_alarms = sum(int(self.false_alarms[name][level]) for name in names)
        hours = self.negative_hours
        return {
            "wake_threshold": round(threshold, 3),
            "targets": targets,
            "missed": misses,
            "miss_rate": misses / targets if targets else None,
            "false_alarms": false_alarms,
            "false_alarms_per_hour": false_alarms / hours if hours else None,
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the operating point and the whole curve, as `evaluate --json` prints them."""
        return self.summarize(self.threshold) | {
            "negative_hours": self.negative_hours,
            "wake_words": {name: self.summarize(self.threshold, name) for name in self.targets},
            "wake_trade_off": [self.summarize(threshold) for threshold in THRESHOLDS[1:].tolist()],
        }


def measure_wake_words(
    recognizer: Recognizer,
    positives: Sequence[Utterance],
    negatives: Sequence[Utterance],
    *,
    noise: NoiseCondition | None = None,
    jobs: int | None = None,
) -> WakeWordCurve:
    """Count misses of the wake words in the transcripts of `positives`, and any in `negatives`."""
    names, threshold = recognizer.blob.search.wake_words, recognizer.settings["wake_threshold"]
    decode = partial(decode_at_thresholds, recognizer, noise=noise, jobs=jobs)

    def count_detections(item: ThresholdResults, name: str) -> NDArray[np.int64]:
        return item.map_thresholds(lambda results: sum(r.wake_word == name for r in results))

    targets = dict.fromkeys(names, 0)
    misses, false_alarms = ({name: np.zeros_like(LEVELS) for name in names} for _ in range(2))
    for item in decode(positives, "wake_threshold", exact=True):
        for name, count in Counter(find_wake_words(item.utterance.words, names)).items():
            targets[name] += count
            misses[name] += np.maximum(count - count_detections(item, name), 0)

    problems, detections, seconds = [], [], 0.0
    for item in decode(negatives, "wake_threshold", exact=False):
        for name in names:
            false_alarms[name] += count_detections(item, name)
        seconds += item.audio_seconds
        problems += [item.problem] if item.problem else []
        results = item.get_results(threshold)
        detections += [Detection(item.utterance, r) for r in results if r.wake_word]
    hours = seconds / 3600
    return WakeWordCurve(threshold, targets, misses, false_alarms, hours, detections, problems)


def label_recordings(recordings: Sequence[Utterance], names: Sequence[str]) -> list[Utterance]:
    """Give each untranscribed recording the only wake word of `names`, or its directory's."""
    labeled = []
    for recording in recordings:
        directory = recording.audio.absolute().parent
        found = find_wake_words(normalize_transcript(directory.name.replace("_", " ")), names)
        if len(found := found or list(names)) != 1:
            raise InputError(
                f"{directory}: the blob has several wake words ({', '.join(names)}); "
                "put the recordings of each in a subdirectory with its name"
            )
        labeled.append(replace(recording, words=normalize_transcript(found[0])))
    return labeled
