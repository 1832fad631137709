"""Sentence templates in hassil's syntax, the form that both kinds of intent file are read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dmhmm.formats.language.ranges import NumberRange


class Template(NamedTuple):
    text: str
    #: The text as the file has it, for error messages.
    source: str


class ListValue(NamedTuple):
    """One value of a list. With an `output` of None, the value is the spoken words."""

    template: Template
    output: Any
    context: Mapping[str, Any] = {}


class Unsupported(NamedTuple):
    """A list that is an error if a sentence uses it."""

    reason: str


SlotList = list[ListValue] | NumberRange | Unsupported


@dataclass(frozen=True)
class SentenceBlock:
    """Sentences of one intent, with the rules and lists in their scope."""

    intent: str
    sentences: Sequence[Template]
    rules: Mapping[str, Template]
    lists: Mapping[str, SlotList]
    #: The values of slots that the sentence does not fill.
    fixed_slots: Mapping[str, Any] = field(default_factory=dict)
    #: Constraints on the `context` of the list values in a sentence.
    requires_context: dict[str, Any] = field(default_factory=dict)
    excludes_context: dict[str, Any] = field(default_factory=dict)
    #: If there are any, a sentence must contain one of these normalized words.
    required_keywords: frozenset[str] = frozenset()


class TemplateSet(NamedTuple):
    blocks: list[SentenceBlock]
    #: Phrases that may precede or follow any sentence.
    skip_phrases: Sequence[str] = ()
    language: str = "en"
