"""Per-utterance alignments of an evaluation, aggregated by error, speaker and intent."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dmhmm.decoder import Recognizer
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL, LABEL_MASK, LABEL_SHIFT, NODE_BIT
from dmhmm.formats.text import expand_spoken_forms, normalize_transcript, normalize_word
from dmhmm.tools.evaluation import DecodedUtterance, Evaluation
from dmhmm.trainer.evaluation.word_alignment import (
    WordPair,
    align_transcripts,
    are_transcripts_equal,
)

#: The number of spoken forms of a transcript's digits that are tried for its intent.
_MAX_READINGS = 64


class AlignedUtterance(NamedTuple):
    """A decoded utterance with its word alignment, which is empty without a transcript."""

    decoded: DecodedUtterance
    pairs: list[WordPair]
    #: The labeled intent, or else the intent that the blob gives to the transcript.
    reference_intent: str | None
    is_correct: bool

    @property
    def errors(self) -> list[WordPair]:
        return [pair for pair in self.pairs if pair[0] != pair[1]]

    @property
    def has_error(self) -> bool:
        """Whether a word, a slot or the intent is wrong."""
        return not self.is_correct or bool(self.errors)

    def to_dict(self) -> dict[str, Any]:
        utterance, result = self.decoded.utterance, self.decoded.result
        return {
            "id": utterance.id,
            "audio": str(utterance.audio),
            "speaker": utterance.speaker,
            "reference": " ".join(utterance.words),
            "hypothesis": self.decoded.text,
            "alignment": self.pairs,
            "errors": len(self.errors),
            "correct": self.is_correct,
            "confidence": round(result.confidence, 3) if result else None,
            "rejected": self.decoded.is_rejected,
            "reference_intent": self.reference_intent,
            "intent": self.decoded.intent,
            "reference_slots": utterance.slots,
            "slots": self.decoded.slots,
        }


class GroupCounts(NamedTuple):
    """The counts of one speaker's or intent's utterances."""

    utterances: int
    correct: int
    rejected: int
    words: int
    errors: int

    @property
    def wer(self) -> float | None:
        return self.errors / self.words if self.words else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "utterances": self.utterances,
            "correct": self.correct,
            "rejected": self.rejected,
            "words": self.words,
            "errors": self.errors,
            "wer": self.wer,
        }


@dataclass(frozen=True)
class ErrorAnalysis:
    """Confusions are in descending order of count, and groups in ascending order of accuracy."""

    utterances: list[AlignedUtterance]
    confusions: list[tuple[WordPair, int]]
    #: (reference intent, hypothesis intent) pairs that differ.
    intent_confusions: list[tuple[WordPair, int]]
    speakers: dict[str, GroupCounts]
    intents: dict[str, GroupCounts]

    @cached_property
    def has_speaker_labels(self) -> bool:
        """False if each utterance is a separate speaker, named after its recording."""
        utterances = [item.decoded.utterance for item in self.utterances]
        return len(self.speakers) < len(utterances) or any(
            u.speaker != u.id and u.audio.stem not in (u.speaker, Path(u.speaker).stem)
            for u in utterances
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the error-analysis keys of `evaluate --json`."""
        return {
            "confusions": _list_confusion_records(self.confusions),
            "intent_confusions": _list_confusion_records(self.intent_confusions),
            "speakers": {name: group.to_dict() for name, group in self.speakers.items()},
            "intents": {name: group.to_dict() for name, group in self.intents.items()},
            "alignments": [item.to_dict() for item in self.utterances],
        }


def analyze_errors(evaluation: Evaluation, recognizer: Recognizer) -> ErrorAnalysis:
    """Align and aggregate `evaluation`. `recognizer` resolves the intents of the transcripts."""
    intents = _IntentResolver(recognizer)
    utterances = [
        AlignedUtterance(
            item,
            align_transcripts(item.utterance.words, item.text) if item.has_transcript else [],
            intents.resolve(item),
            item.is_correct,
        )
        for item in evaluation.decoded
    ]
    intent_errors: Counter[WordPair] = Counter(
        (item.reference_intent, item.decoded.intent)
        for item in utterances
        if item.reference_intent not in (None, item.decoded.intent)
    )
    return ErrorAnalysis(
        utterances,
        Counter(pair for item in utterances for pair in item.errors).most_common(),
        intent_errors.most_common(),
        _count_groups(utterances, lambda item: item.decoded.utterance.speaker),
        _count_groups(utterances, lambda item: item.reference_intent),
    )


class _IntentResolver:
    """Finds the intent that a blob gives to a reference transcript."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer, search = recognizer, recognizer.blob.search
        self._wake_words = [normalize_transcript(name) for name in search.wake_words]
        # Only the labels in the graph are inputs of the intents. The wake words' come last.
        nodes = search.unmark_decoys()[search.graph >> NODE_BIT == 1]
        labels = np.unique(nodes >> LABEL_SHIFT & LABEL_MASK).tolist()
        self._labels = {
            normalize_word(search.symbols[label - FIRST_WORD_LABEL].word): label
            for label in reversed(labels)
            if label >= FIRST_WORD_LABEL
        }

    def resolve(self, item: DecodedUtterance) -> str | None:
        """Return the labeled intent, or else that of the transcript if it is one command."""
        words = item.utterance.words
        if item.utterance.intent or not (words and self._recognizer.intents):
            return item.utterance.intent
        if are_transcripts_equal(words, item.text):
            return item.intent
        words = words[max((len(w) for w in self._wake_words if words[: len(w)] == w), default=0) :]
        readings = [self._list_label_sequences(word) for word in words]
        for parts in islice(product(*readings), _MAX_READINGS):
            labels = [label for part in parts for label in part]
            if intent := self._recognizer.interpret_labels(labels).intent:
                return intent
        return None

    def _list_label_sequences(self, word: str) -> list[list[int]]:
        readings = [(word,), *chain.from_iterable(expand_spoken_forms(word))]
        known = (reading for reading in readings if self._labels.keys() >= set(reading))
        return [[self._labels[word] for word in reading] for reading in dict.fromkeys(known)]


def _count_groups(
    utterances: Sequence[AlignedUtterance], get_name: Callable[[AlignedUtterance], str | None]
) -> dict[str, GroupCounts]:
    members = defaultdict(list)
    for item in utterances:
        if (name := get_name(item)) is not None:
            members[name].append(item)
    groups = {
        name: GroupCounts(
            utterances=len(items),
            correct=sum(item.is_correct for item in items),
            rejected=sum(item.decoded.is_rejected for item in items),
            words=sum(word is not None for item in items for word, _ in item.pairs),
            errors=sum(len(item.errors) for item in items),
        )
        for name, items in sorted(members.items())
    }
    return dict(sorted(groups.items(), key=lambda entry: entry[1].correct / entry[1].utterances))


def _list_confusion_records(confusions: list[tuple[WordPair, int]]) -> list[dict[str, Any]]:
    return [
        {"reference": reference, "hypothesis": hypothesis, "count": count}
        for (reference, hypothesis), count in confusions
    ]
