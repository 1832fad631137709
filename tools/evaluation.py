"""Word and slot error rates, and decoding speed, on a list of utterances."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dmhmm.decoder import Recognizer, Result, join_results
from dmhmm.formats.corpus import Utterance
from dmhmm.formats.errors import InputError
from dmhmm.formats.text import normalize_transcript, normalize_word
from dmhmm.tools.common.batch import run_batch
from dmhmm.tools.mixing import NoiseCondition, read_samples
from dmhmm.trainer.evaluation.error_rates import (
    ErrorCounts,
    SlotCounts,
    compute_wer_interval,
    score_slots,
    score_transcripts,
)
from dmhmm.trainer.evaluation.word_alignment import are_transcripts_equal

if TYPE_CHECKING:
    from dmhmm.trainer.reference import FloatDecoder

Decoder: TypeAlias = "Recognizer | FloatDecoder"


@dataclass(frozen=True)
class DecodedUtterance:
    """An utterance with its result, or with `problem` set if its audio cannot be read."""

    utterance: Utterance
    result: Result | None = None
    problem: str | None = None
    audio_seconds: float = 0.0
    cpu_seconds: float = 0.0
    frame_count: int = 0
    active_states: int = 0

    @property
    def text(self) -> str:
        return self.result.text if self.result else ""

    @property
    def intent(self) -> str | None:
        return self.result.intent if self.result else None

    @property
    def is_rejected(self) -> bool:
        return bool(self.result and self.result.rejected)

    @property
    def slots(self) -> dict[str, str] | None:
        """The slots of the command, or None if the hypothesis is empty.

        A slot has its spoken words, or its typed value where that matches the slot's label.
        A name that differs from a label's only in case is spelled as the label's.
        """
        if not (self.result and self.text):
            return None
        labels, values = self.utterance.slots or {}, self.result.values
        unmatched = labels.keys() - values.keys() - self.result.slots.keys()
        spellings = {normalize_word(name): name for name in sorted(unmatched)}
        slots = {spellings.get(normalize_word(k), k): v for k, v in self.result.slots.items()}
        for key, value in values.items():
            name = spellings.get(normalize_word(key), key)
            if name in labels and are_transcripts_equal(labels[name], str(value)):
                slots[name] = str(value)
            elif name in labels and _is_same_number(labels[name], value):
                slots[name] = labels[name]
        return slots

    @property
    def has_transcript(self) -> bool:
        """Whether there is a reference transcript; a corpus may label only slots or intents."""
        utterance = self.utterance
        return bool(utterance.words) or (utterance.slots is None and utterance.intent is None)

    @property
    def is_correct(self) -> bool:
        """Whether the labeled intent and slots match or, without such labels, all words match."""
        if self.utterance.intent not in (None, self.intent):
            return False
        if self.utterance.slots is not None:
            return score_slots([self.utterance.slots], [self.slots]).understood == 1
        return bool(self.utterance.intent) or are_transcripts_equal(self.utterance.words, self.text)


@dataclass(frozen=True)
class Evaluation:
    """Decoded utterances, with word and slot error counts where the corpus has such labels."""

    decoded: list[DecodedUtterance]
    words: ErrorCounts | None
    slots: SlotCounts | None

    @property
    def problems(self) -> list[str]:
        return [item.problem for item in self.decoded if item.problem]

    @property
    def intent_accuracy(self) -> float | None:
        """The fraction of labeled intents that are recognized, or None if there are none."""
        matches = [d.intent == d.utterance.intent for d in self.decoded if d.utterance.intent]
        return sum(matches) / len(matches) if matches else None

    @property
    def audio_seconds(self) -> float:
        return sum(item.audio_seconds for item in self.decoded)

    @property
    def xcpurt(self) -> float:
        """CPU seconds per second of audio, from samples to words."""
        return sum(item.cpu_seconds for item in self.decoded) / (self.audio_seconds or 1)

    @property
    def active_states(self) -> float:
        """The mean number of active states in the frames that were searched."""
        frames = sum(item.frame_count for item in self.decoded)
        return sum(item.active_states for item in self.decoded) / max(frames, 1)

    def to_dict(self) -> dict[str, Any]:
        """Return the accuracy and speed keys of `evaluate --json`. Rates are fractions."""
        record: dict[str, Any] = {"utterances": len(self.decoded)}
        if self.words:
            record |= {
                "words": self.words.words,
                "insertions": self.words.insertions,
                "deletions": self.words.deletions,
                "substitutions": self.words.substitutions,
                "wer": self.words.wer,
                "correctness": self.words.correctness,
                "accuracy": self.words.accuracy,
                "sentence_error": self.words.sentence_error,
                "wer_interval": compute_wer_interval(self.words),
            }
        if self.slots:
            record["slot_error"] = self.slots.slot_error
            record["understood"] = self.slots.command_accuracy
        if self.intent_accuracy is not None:
            record["intent_accuracy"] = self.intent_accuracy
        return record | {
            "rejected": sum(item.is_rejected for item in self.decoded),
            "audio_seconds": self.audio_seconds,
            "xcpurt": self.xcpurt,
            "active_states": self.active_states,
            "problems": self.problems,
        }


def evaluate(
    decoder: Decoder,
    utterances: Sequence[Utterance],
    *,
    noise: NoiseCondition | None = None,
    wake_words_only: bool = False,
    jobs: int | None = None,
) -> Evaluation:
    """Decode and score, timing neither reading, mixing in `noise`, nor any compilation.

    An unreadable recording counts as an empty hypothesis. `wake_words_only` ignores commands.
    """

    def create_warm_decoder() -> Decoder:
        worker_decoder = decoder.copy()
        worker_decoder.decode(np.zeros(decoder.sample_rate // 2, np.int16))
        return worker_decoder

    task = partial(_decode_utterance, noise=noise, wake_words_only=wake_words_only)
    outputs = run_batch(task, utterances, create_state=create_warm_decoder, jobs=jobs)
    decoded = [
        DecodedUtterance(u, problem=str(output)) if isinstance(output, InputError) else output
        for u, output in zip(utterances, outputs, strict=True)
    ]
    words = [(d.utterance.words, d.text) for d in decoded if d.has_transcript]
    slots = [(d.utterance.slots, d.slots) for d in decoded if d.utterance.slots is not None]
    return Evaluation(
        decoded,
        words=score_transcripts(*zip(*words, strict=True)) if words else None,
        slots=score_slots(*zip(*slots, strict=True)) if slots else None,
    )


def join_scored_results(results: Sequence[Result], utterance: Utterance) -> Result:
    """Join `results`, without any wake word that the transcript of `utterance` omits."""
    detected = {result.wake_word for result in results if result.wake_word}
    omitted = detected.difference(find_wake_words(utterance.words, sorted(detected)))
    return join_results(result for result in results if result.wake_word not in omitted)


def find_wake_words(words: tuple[str, ...], names: Sequence[str]) -> list[str]:
    """Return the wake word of `names` at each occurrence in `words`, preferring the longest."""
    phrases = {normalize_transcript(name): name for name in names}
    lengths = sorted({len(phrase) for phrase in phrases}, reverse=True)
    found, index = [], 0
    while lengths and index < len(words):
        spans = (words[index : index + length] for length in lengths)
        phrase = next((span for span in spans if span in phrases), ())
        found += [phrases[phrase]] if phrase else []
        index += len(phrase) or 1
    return found


def _is_same_number(label: str, value: object) -> bool:
    """Return whether `label` is `value` with trailing zeros, as a spreadsheet saves 10 as 10.0."""
    return bool(re.fullmatch(r"-?\d+\.\d+", label)) and float(label) == value


def _decode_utterance(
    decoder: Decoder, utterance: Utterance, *, noise: NoiseCondition | None, wake_words_only: bool
) -> DecodedUtterance:
    samples = read_samples(utterance, decoder.sample_rate, noise)
    search = decoder if isinstance(decoder, Recognizer) else decoder.recognizer
    frames, active_states = search.frames, search.active_states
    start_time = time.thread_time()
    is_integer = isinstance(decoder, Recognizer)
    results = search.decode_utterances(samples) if is_integer else [decoder.decode(samples)]
    cpu_seconds = time.thread_time() - start_time
    if wake_words_only:
        result = join_results(result for result in results if result.wake_word)
    else:
        result = join_scored_results(results, utterance)
    return DecodedUtterance(
        utterance,
        result,
        cpu_seconds=cpu_seconds,
        audio_seconds=len(samples) / decoder.sample_rate,
        frame_count=search.frames - frames,
        active_states=search.active_states - active_states,
    )
