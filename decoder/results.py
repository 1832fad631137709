"""Recognition results."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from dmhmm.decoder.search.confidence import MAX_CONFIDENCE
from dmhmm.formats.blob.contents import STEPS_PER_NAT
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL
from dmhmm.formats.blob.intents import NO_INTENT, IntentNames, ValueKind
from dmhmm.formats.language.acceptor import Symbol


class Word(NamedTuple):
    """A word with its start and end times, in seconds from the start of the stream."""

    word: str
    start: float
    end: float


@dataclass(frozen=True)
class Result:
    """The hypothesis for one or more utterances. If rejected, it has a confidence but no words."""

    text: str = ""
    words: tuple[Word, ...] = ()
    #: From 0 to 1.
    confidence: float = 0.0
    rejected: bool = False
    #: The spoken words of each slot.
    slots: dict[str, str] = field(default_factory=dict)
    #: Path cost in nats, for comparing decoders whose hypotheses are equal.
    cost: float = field(default=0.0, compare=False, repr=False)
    #: The detected wake word. It is a result of its own, which has no intent.
    wake_word: str | None = None
    intent: str | None = None
    #: The typed value of each slot: a number, a listed value, or else the spoken words.
    values: dict[str, Any] = field(default_factory=dict)


def make_result(
    segments: Iterable[Sequence[int]],
    confidence: int,
    rejected: bool,
    symbols: Sequence[Symbol],
    frame_seconds: float,
    cost_q4: int = 0,
    *,
    names: IntentNames | None = None,
    intent: int = NO_INTENT,
    slot_values: Iterable[Sequence[int]] = (),
    wake_word: str | None = None,
) -> Result:
    """Build a `Result` from (label, start frame, end frame) `segments` and a 0-255 `confidence`.

    `intent` indexes `names`, and `slot_values` has a (`ValueKind`, value) for each of its slots.
    """
    scaled_confidence, cost = confidence / MAX_CONFIDENCE, cost_q4 / STEPS_PER_NAT
    if rejected:
        return Result(confidence=scaled_confidence, rejected=True, cost=cost)
    words: list[Word] = []
    slots: dict[str, str] = {}
    frame_us = frame_seconds * 1e6  # rounding to an integer is far faster than to 6 decimals
    for label, start, end in segments:
        word, slot_names = symbols[label - FIRST_WORD_LABEL]
        words.append(Word(word, round(start * frame_us) / 1e6, round(end * frame_us) / 1e6))
        for name in slot_names:
            slots[name] = f"{slots[name]} {word}" if name in slots else word
    intent_name, values = None, dict[str, Any](slots)
    if words and names is not None and names.intents:
        intent_name = None if intent == NO_INTENT else names.intents[intent]
        values = _convert_values(names, slot_values, slots)
        slots |= {name: "" for name, value in values.items() if value == "" and name not in slots}
    text = " ".join([word.word for word in words])
    return Result(
        text, tuple(words), scaled_confidence, False, slots, cost, wake_word, intent_name, values
    )


def join_results(results: Iterable[Result]) -> Result:
    """Concatenate the accepted words of `results`, with their minimum confidence.

    The slots, intent and values are the first accepted command's, and the wake word is the first.
    If none has words, the confidence is the maximum, and the result is rejected if any input is.
    """
    results = list(results)
    if len(results) == 1:
        return results[0]
    accepted = [result for result in results if result.words]
    if not accepted:
        confidence = max((result.confidence for result in results), default=0.0)
        return Result(confidence=confidence, rejected=any(result.rejected for result in results))
    return replace(
        next((result for result in accepted if result.wake_word is None), accepted[0]),
        text=" ".join(result.text for result in accepted),
        words=tuple(word for result in accepted for word in result.words),
        confidence=min(result.confidence for result in accepted),
        cost=sum(result.cost for result in accepted),
        wake_word=next((result.wake_word for result in accepted if result.wake_word), None),
    )


def _convert_values(
    names: IntentNames, slot_values: Iterable[Sequence[int]], slots: dict[str, str]
) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, scale, (kind, value) in zip(names.slots, names.scales, slot_values, strict=False):
        if kind == ValueKind.NUMBER:
            values[name] = value / scale if value % scale else value // scale
        elif kind == ValueKind.LISTED:
            values[name] = deepcopy(names.values[value])
        elif kind == ValueKind.TEXT:
            values[name] = slots.get(name, "")
    return values
