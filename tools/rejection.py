"""Miss and false-accept rates at every confidence threshold that a blob can store."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder import Recognizer, Result
from dmhmm.formats.corpus import Utterance
from dmhmm.tools.common.thresholds import (
    LEVELS,
    THRESHOLDS,
    Detection,
    decode_at_thresholds,
    quantize_threshold,
)
from dmhmm.tools.evaluation import DecodedUtterance, join_scored_results
from dmhmm.tools.mixing import NoiseCondition


@dataclass(frozen=True)
class RejectionCurve:
    """Error rates at each of THRESHOLDS. `threshold` is the recognizer's `min_confidence`."""

    threshold: float
    out_of_grammar_count: int
    #: Commands that are rejected or misrecognized.
    misses: NDArray[np.float64]
    #: Out-of-grammar recordings that give any command.
    false_accepts: NDArray[np.float64]
    #: The out-of-grammar recordings that could not be read. They count in `false_accepts`.
    problems: list[str]
    #: Accepted commands per hour of out-of-grammar audio.
    false_accepts_per_hour: NDArray[np.float64]
    #: The commands accepted in out-of-grammar audio at `threshold`.
    detections: list[Detection]

    def get_rates(self, threshold: float) -> tuple[float, float]:
        """Return the miss rate and the false-accept rate at `threshold`."""
        level = quantize_threshold(threshold)
        return float(self.misses[level]), float(self.false_accepts[level])

    def to_dict(self) -> dict[str, Any]:
        """Return the operating point and the whole curve, as `evaluate --json` prints them."""
        curve = [
            {
                "min_confidence": round(float(THRESHOLDS[level]), 3),
                "misses": float(self.misses[level]),
                "false_accepts": float(self.false_accepts[level]),
                "false_accepts_per_hour": float(self.false_accepts_per_hour[level]),
            }
            for level in LEVELS
        ]
        return {**curve[quantize_threshold(self.threshold)], "trade_off": curve}


def measure_rejection(
    recognizer: Recognizer,
    commands: Sequence[Utterance],
    out_of_grammar: Sequence[Utterance],
    *,
    noise: NoiseCondition | None = None,
    jobs: int | None = None,
) -> RejectionCurve:
    """Count the misses on `commands` and the false accepts on `out_of_grammar` by threshold."""
    threshold = recognizer.settings["min_confidence"]
    decode = partial(decode_at_thresholds, recognizer, noise=noise, jobs=jobs)
    misses = np.zeros(len(LEVELS))
    for item in decode(commands, "min_confidence", exact=True):
        misses += 1 if item.problem else item.map_thresholds(partial(_is_missed, item.utterance))

    accepted_files, accepted_commands = np.zeros(len(LEVELS)), np.zeros(len(LEVELS))
    problems, detections, seconds = [], [], 0.0
    for item in decode(out_of_grammar, "min_confidence", exact=False):
        counts = item.map_thresholds(lambda results: sum(not r.wake_word for r in results))
        accepted_commands += counts
        accepted_files += 1 if item.problem else counts > 0
        seconds += item.audio_seconds
        problems += [item.problem] if item.problem else []
        results = item.get_results(threshold)
        detections += [Detection(item.utterance, r) for r in results if not r.wake_word]
    return RejectionCurve(
        threshold,
        len(out_of_grammar),
        misses / len(commands),
        accepted_files / len(out_of_grammar),
        problems,
        accepted_commands * 3600 / (seconds or np.inf),
        detections,
    )


def _is_missed(utterance: Utterance, results: list[Result]) -> bool:
    return not DecodedUtterance(utterance, join_scored_results(results, utterance)).is_correct
