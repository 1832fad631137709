"""Word error rate, its bootstrap confidence intervals, and slot error rate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.evaluation.word_alignment import align_transcripts, are_transcripts_equal

RESAMPLE_COUNT = 2000


@dataclass(frozen=True)
class ErrorCounts:
    """Word error counts. Rates are fractions, not percentages."""

    insertions: int
    deletions: int
    substitutions: int
    #: The errors and the reference words of each utterance.
    utterance_errors: tuple[int, ...]
    utterance_words: tuple[int, ...]

    @property
    def errors(self) -> int:
        return self.insertions + self.deletions + self.substitutions

    @property
    def words(self) -> int:
        return sum(self.utterance_words)

    @property
    def utterances(self) -> int:
        return len(self.utterance_words)

    @property
    def wer(self) -> float:
        return self.errors / max(self.words, 1)

    @property
    def accuracy(self) -> float:
        return 1 - self.wer

    @property
    def correctness(self) -> float:
        """The fraction of reference words that were recognized; insertions do not count."""
        return 1 - (self.deletions + self.substitutions) / max(self.words, 1)

    @property
    def sentence_error(self) -> float:
        return sum(errors > 0 for errors in self.utterance_errors) / max(self.utterances, 1)

    def __str__(self) -> str:
        return (
            f"{self.insertions} ins, {self.deletions} del, {self.substitutions} sub"
            f" = {self.wer:.2%} of {self.words} words"
            f" ({self.sentence_error:.2%} of {self.utterances} files)"
        )


@dataclass(frozen=True)
class SlotCounts:
    """Slot error counts. A command is understood when every reference slot has the right value."""

    #: Reference slots that are missing or have another value.
    substitutions: int
    #: Hypothesis slots that the reference lacks.
    insertions: int
    slots: int
    understood: int
    commands: int

    @property
    def slot_error(self) -> float:
        return (self.substitutions + self.insertions) / max(self.slots, 1)

    @property
    def command_accuracy(self) -> float:
        return self.understood / max(self.commands, 1)

    def __str__(self) -> str:
        return (
            f"{self.substitutions} wrong, {self.insertions} inserted"
            f" = {self.slot_error:.2%} of {self.slots} slots"
            f" ({self.command_accuracy:.2%} of {self.commands} commands understood)"
        )


def score_transcripts(
    references: Sequence[Sequence[str] | str], hypotheses: Sequence[Sequence[str] | str]
) -> ErrorCounts:
    """Count word errors, after applying training's text normalization to both sides."""
    alignments = [align_transcripts(*pair) for pair in zip(references, hypotheses, strict=True)]
    errors = [[(a, b) for a, b in alignment if a != b] for alignment in alignments]
    insertions = sum(a is None for pairs in errors for a, _ in pairs)
    deletions = sum(b is None for pairs in errors for _, b in pairs)
    return ErrorCounts(
        insertions=insertions,
        deletions=deletions,
        substitutions=sum(map(len, errors)) - insertions - deletions,
        utterance_errors=tuple(map(len, errors)),
        utterance_words=tuple(sum(a is not None for a, _ in pairs) for pairs in alignments),
    )


def score_slots(
    references: Sequence[Mapping[str, str]], hypotheses: Sequence[Mapping[str, str] | None]
) -> SlotCounts:
    """Count slot errors. A hypothesis of None, for a rejected command, is never understood."""
    substitutions = insertions = understood = 0
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        values = hypothesis or {}
        error_count = sum(
            not are_transcripts_equal(value, values.get(name, ""))
            for name, value in reference.items()
        )
        substitutions += error_count
        insertions += len(values.keys() - reference.keys())
        understood += hypothesis is not None and error_count == 0
    slot_count = sum(map(len, references))
    return SlotCounts(substitutions, insertions, slot_count, understood, len(references))


def compute_wer_interval(counts: ErrorCounts) -> tuple[float, float]:
    """Return the 95% bootstrap interval of the WER, resampling utterances."""
    return _bootstrap_interval(np.array(counts.utterance_errors), np.array(counts.utterance_words))


def compute_paired_interval(counts: ErrorCounts, baseline: ErrorCounts) -> tuple[float, float]:
    """Return the 95% interval of the WER minus that of `baseline`, on the same utterances."""
    if counts.utterance_words != baseline.utterance_words:
        raise ValueError("a paired interval needs both systems scored on the same utterances")
    differences = np.subtract(counts.utterance_errors, baseline.utterance_errors)
    return _bootstrap_interval(differences, np.array(counts.utterance_words))


def _bootstrap_interval(errors: NDArray[np.int64], words: NDArray[np.int64]) -> tuple[float, float]:
    # kaldialign's bootstrap gives no interval for a difference, so one routine here serves both.
    if not len(words):
        return 0.0, 0.0
    # Utterances with equal counts are interchangeable, so the work does not grow with the corpus.
    pairs, counts = np.unique(np.stack([errors, words], axis=1), axis=0, return_counts=True)
    samples = np.random.default_rng(0).multinomial(len(words), counts / len(words), RESAMPLE_COUNT)
    totals = samples @ pairs
    low, high = np.quantile(totals[:, 0] / np.maximum(totals[:, 1], 1), [0.025, 0.975])
    return float(low), float(high)
