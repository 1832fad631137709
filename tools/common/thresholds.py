"""The accepted results of a recording at every confidence threshold, from a few decoding passes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder import Recognizer, Result
from dmhmm.decoder.search.confidence import MAX_CONFIDENCE
from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError
from dmhmm.tools.common.batch import run_batch
from dmhmm.tools.mixing import NoiseCondition, read_samples

#: The values that a blob can store for a threshold, and the thresholds that they stand for.
LEVELS = np.arange(MAX_CONFIDENCE + 1)
THRESHOLDS = LEVELS / MAX_CONFIDENCE
#: A longer recording is streamed, and decoded at most three times.
MAX_EXACT_SECONDS = 30

ThresholdName = Literal["min_confidence", "wake_threshold"]
#: The accepted results at each level in the keys, and at all levels up to the next key.
_Steps = dict[int, list[Result]]


class ThresholdResults(NamedTuple):
    """A recording's accepted results by threshold. There are none if `problem` is set."""

    utterance: Utterance
    steps: _Steps
    audio_seconds: float
    problem: str | None

    def get_results(self, threshold: float) -> list[Result]:
        return self.steps[max(key for key in self.steps if key <= quantize_threshold(threshold))]

    def map_thresholds(self, count: Callable[[list[Result]], int]) -> NDArray[np.int64]:
        """Return `count(results)` at each of THRESHOLDS."""
        levels = sorted(self.steps)
        counts = np.array([count(self.steps[level]) for level in levels], np.int64)
        return counts[np.searchsorted(levels, LEVELS, side="right") - 1]


class Detection(NamedTuple):
    """An accepted result, with the recording that gave it."""

    utterance: Utterance
    result: Result


def quantize_threshold(threshold: float) -> int:
    """Return the stored level, 0 to 255, of a `threshold` or a confidence from 0 to 1."""
    return round(threshold * MAX_CONFIDENCE)


def decode_at_thresholds(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    name: ThresholdName,
    *,
    exact: bool,
    noise: NoiseCondition | None = None,
    jobs: int | None = None,
) -> Iterator[ThresholdResults]:
    """Yield the results of each utterance at every value of the setting `name`.

    The threshold in use and the lowest non-zero one are decoded, and so is `min_confidence` 0,
    which selects another search. Filtering a pass by confidence gives the higher ones, but
    only approximately: an accepted result prunes the paths that overlap it. With `exact`, a
    recording of at most MAX_EXACT_SECONDS is decoded again wherever its results change.
    """
    rate, level_in_use = recognizer.sample_rate, quantize_threshold(recognizer.settings[name])
    is_wake = name == "wake_threshold"
    levels = sorted({1, level_in_use} if is_wake else {0, 1, level_in_use})

    def get_level(result: Result) -> int:
        """Return the highest level at which `result` is accepted."""
        is_affected = bool(result.wake_word) == is_wake
        return quantize_threshold(result.confidence) if is_affected else MAX_CONFIDENCE

    def decode_utterance(copies: list[Recognizer], utterance: Utterance) -> tuple[_Steps, float]:
        audio = iter([read_samples(utterance, rate, noise)]) if noise else utterance.stream(rate)
        head, is_short = _read_head(audio, MAX_EXACT_SECONDS * rate)
        steps, sample_count = _run_passes(copies, name, levels, chain(head, audio))
        results = steps[1]
        min_level = min(map(get_level, results), default=MAX_CONFIDENCE)
        for level in range(2, MAX_CONFIDENCE + 1):
            if level not in steps:
                if level <= min_level:
                    continue
                if exact and is_short:
                    steps |= _run_passes(copies, name, [level], head)[0]
                else:
                    steps[level] = [result for result in results if get_level(result) >= level]
            results = steps[level]
            min_level = min(map(get_level, results), default=MAX_CONFIDENCE)
        steps.setdefault(0, steps[1])
        return steps, sample_count / rate

    def create_copies() -> list[Recognizer]:
        return [recognizer.copy() for _ in levels]

    outputs = run_batch(decode_utterance, utterances, create_state=create_copies, jobs=jobs)
    for utterance, output in zip(utterances, outputs, strict=True):
        if isinstance(output, InputError):
            yield ThresholdResults(utterance, {0: []}, 0.0, str(output))
        else:
            yield ThresholdResults(utterance, *output, None)


def _read_head(
    chunks: Iterator[NDArray[np.int16]], max_samples: int
) -> tuple[list[NDArray[np.int16]], bool]:
    """Read `chunks` until they exceed `max_samples`. Return those read, and whether they ended."""
    head = []
    for chunk in chunks:
        head.append(chunk)
        if (max_samples := max_samples - len(chunk)) < 0:
            return head, False
    return head, True


def _run_passes(
    recognizers: Sequence[Recognizer],
    name: ThresholdName,
    levels: Sequence[int],
    chunks: Iterable[NDArray[np.int16]],
) -> tuple[_Steps, int]:
    """Decode one read of `chunks` at each of `levels`. Return the results and the sample count."""
    passes = dict(zip(levels, recognizers, strict=False))
    steps: _Steps = {level: [] for level in levels}
    for level, recognizer in passes.items():
        recognizer.adjust(**{name: level / MAX_CONFIDENCE})
        recognizer.reset()
    sample_count = 0
    for chunk in chunks:
        sample_count += len(chunk)
        for level, recognizer in passes.items():
            steps[level] += [result for result in recognizer.feed(chunk) if result.words]
    for level, recognizer in passes.items():
        steps[level] += [result for result in recognizer.flush() if result.words]
    return steps, sample_count
