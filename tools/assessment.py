"""The `evaluate` command: error rates, error analysis and threshold curves for files on disk."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from dmhmm.decoder import Recognizer
from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError
from dmhmm.formats.files import track_text_inputs
from dmhmm.formats.text import normalize_transcript
from dmhmm.tools.common.outputs import check_output, check_plot_path
from dmhmm.tools.common.recordings import is_untranscribed, read_labeled_corpus, read_recordings
from dmhmm.tools.decoding import log_bandwidth_warnings
from dmhmm.tools.error_analysis.breakdown import analyze_errors
from dmhmm.tools.error_analysis.condition import ConditionResults
from dmhmm.tools.error_analysis.plots import plot_curves
from dmhmm.tools.error_analysis.report import write_report
from dmhmm.tools.evaluation import evaluate, find_wake_words
from dmhmm.tools.mixing import COMMAND_FRAME_SECONDS, WAKE_WORD_FRAME_SECONDS, NoiseCondition
from dmhmm.tools.rejection import measure_rejection
from dmhmm.tools.wake_words import label_recordings, measure_wake_words

_log = logging.getLogger("dmhmm")


class Assessment(NamedTuple):
    """The results without added noise, then those at each SNR."""

    conditions: list[ConditionResults]
    problems: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `evaluate --json` prints."""
        clean, *noisy = (condition.to_dict() for condition in self.conditions)
        return clean | ({"noise": noisy} if noisy else {}) | {"problems": self.problems}


class _Task(NamedTuple):
    """The recordings to score, and those in which nothing should be accepted."""

    utterances: list[Utterance]
    negatives: list[Utterance]
    #: Whether only the wake words are scored, and not any command.
    wake_words_only: bool


def assess_corpus(
    recognizer: Recognizer,
    corpus: Path,
    *,
    slots: Path | None = None,
    out_of_grammar: Sequence[Path] = (),
    noise: Path | None = None,
    snrs: Sequence[float] = (),
    plot: Path | None = None,
    report: Path | None = None,
    allow_pipes: bool = False,
    jobs: int | None = None,
) -> Assessment:
    """Evaluate on `corpus`, as it is and with the recordings under `noise` at each of `snrs` dB.

    `out_of_grammar` audio gives false accepts and false alarms, which `plot` draws against misses.
    `report` is an HTML page to write.
    """
    if (noise is None) != (not snrs):
        raise InputError("--noise DIR and --snr DB require each other")
    with track_text_inputs() as text_inputs:
        task, problems = _read_task(recognizer, corpus, slots, out_of_grammar, allow_pipes)
    noise_files = read_recordings(noise) if noise else []
    if plot:
        if not task.negatives:
            raise InputError("--plot requires --out-of-grammar DIR")
        check_plot_path(plot)
    audio_inputs = {u.audio for u in (*task.utterances, *task.negatives, *noise_files)}
    check_output(plot, *text_inputs, *audio_inputs)
    check_output(report, plot, *text_inputs, *audio_inputs)

    rate = recognizer.sample_rate
    recordings = [file.read(rate) for file in noise_files]
    if silent := [
        str(f.audio) for f, x in zip(noise_files, recordings, strict=True) if not x.any()
    ]:
        raise InputError(f"{silent[0]}: has no non-zero sample, so it cannot be used as noise")
    frame_seconds = WAKE_WORD_FRAME_SECONDS if task.wake_words_only else COMMAND_FRAME_SECONDS
    noises = [NoiseCondition(recordings, snr, rate, frame_seconds) for snr in dict.fromkeys(snrs)]

    log_bandwidth_warnings((u.audio for u in task.utterances), rate, jobs=jobs)
    conditions = [_measure_condition(recognizer, task, item, jobs) for item in (None, *noises)]
    if plot:
        plot_curves(plot, conditions)
        _log.info("Wrote %s", plot)
    if report:
        write_report(report, conditions, title=f"Evaluation on {corpus}", sample_rate=rate)
        _log.info("Wrote %s", report)
    return Assessment(conditions, problems + conditions[0].problems)


def _read_task(
    recognizer: Recognizer,
    corpus: Path,
    slots: Path | None,
    out_of_grammar: Sequence[Path],
    allow_pipes: bool,
) -> tuple[_Task, list[str]]:
    names = recognizer.blob.search.wake_words
    negatives = [utterance for path in out_of_grammar for utterance in read_recordings(path)]
    if names and not slots and is_untranscribed(corpus):
        return _Task(label_recordings(read_recordings(corpus), names), negatives, True), []
    utterances, problems = read_labeled_corpus(corpus, slots, allow_pipes=allow_pipes)
    if recognizer.blob.search.has_commands:
        return _Task(utterances, negatives, False), problems
    positives = []
    for utterance in utterances:
        if found := find_wake_words(utterance.words, names):
            words = normalize_transcript(" ".join(found))
            positives.append(replace(utterance, words=words, slots=None, intent=None))
        else:
            negatives.append(utterance)
    if not positives:
        raise InputError(
            f"{corpus}: no transcript contains a wake word of the blob ({', '.join(names)}); "
            "add it to the transcripts, or pass a directory that holds only its recordings"
        )
    return _Task(positives, negatives, True), problems


def _measure_condition(
    recognizer: Recognizer, task: _Task, noise: NoiseCondition | None, jobs: int | None
) -> ConditionResults:
    utterances, negatives, wake_words_only = task
    if noise:
        _log.info("Decoding with noise at %g dB", noise.snr_db)
    evaluation = evaluate(
        recognizer, utterances, noise=noise, wake_words_only=wake_words_only, jobs=jobs
    )
    rejection = wake_words = None
    if negatives and not wake_words_only:
        rejection = measure_rejection(recognizer, utterances, negatives, noise=noise, jobs=jobs)
    names = recognizer.blob.search.wake_words
    if names and (negatives or any(find_wake_words(u.words, names) for u in utterances)):
        wake_words = measure_wake_words(recognizer, utterances, negatives, noise=noise, jobs=jobs)
    analysis = analyze_errors(evaluation, recognizer)
    return ConditionResults(noise, evaluation, analysis, rejection, wake_words)
