"""Expand sentence templates into an acceptor.

Templates are sequences of characters, as in `light[s]`, so a word is only complete at a space. The
expansion keeps a frontier: one state for each unfinished word that the text so far can end in.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

import hassil
from hassil.parser import ParseError
from hassil.util import check_excluded_context, check_required_context

from dmhmm.formats.errors import InputError, raise_if_errors
from dmhmm.formats.language.acceptor import FALLBACK_RANK, Assignment, Effect, Symbol, WordAcceptor
from dmhmm.formats.language.builder import START, GrammarBuilder, make_assignment
from dmhmm.formats.language.intents.document import YamlDocument
from dmhmm.formats.language.intents.templates import (
    ListValue,
    SentenceBlock,
    Template,
    TemplateSet,
    Unsupported,
)
from dmhmm.formats.language.ranges import NumberRange, add_number_range
from dmhmm.formats.text import expand_spoken_forms, normalize_word, split_words

MAX_NESTING = 100
#: A permutation of n items is expanded n * 2**(n - 1) times.
MAX_PERMUTED_ITEMS = 8
#: Alone, these are words such as "star", which tokenization would drop.
_SPOKEN_PUNCTUATION = ("*", "/", "-")
_ORDINAL_SUFFIXES = ("st", "nd", "rd", "th")
#: Stands for `required_keywords` among a sentence's satisfied context keys.
_KEYWORD = ""


class _TemplateError(Exception):
    """An error in the sentence being expanded."""


class _Number(NamedTuple):
    numbers: NumberRange
    slots: tuple[str, ...]
    value_slot: str | None


class _Pending(NamedTuple):
    """What a path has read but not yet written as arcs."""

    #: The start of a word, and the slots that it is in.
    text: str = ""
    slots: tuple[str, ...] = ()
    #: A number before `text`, which may be its ordinal suffix or its unit.
    number: _Number | None = None
    #: The keys of `requires_context` that the path's list values have satisfied.
    keys: frozenset[str] = frozenset()


_Frontier = dict[_Pending, int]


def expand_templates(templates: TemplateSet, document: YamlDocument) -> WordAcceptor:
    builder = GrammarBuilder(document.path)
    skip_phrases = [words for text in templates.skip_phrases if (words := split_words(text))]
    start = builder.extend_path(START, None)
    _add_phrases(builder, START, START, skip_phrases)
    finals: dict[str, int] = {}
    errors: dict[str, str] = {}
    for block in templates.blocks:
        if block.intent not in finals:
            finals[block.intent] = builder.add_final_state(block.intent)
            after_skip = builder.add_final_state(block.intent, FALLBACK_RANK)
            for source in finals[block.intent], after_skip:
                _add_phrases(builder, source, after_skip, skip_phrases)
        expander = _BlockExpander(builder, block, templates.language)
        for sentence in block.sentences:
            location = f"{document.locate(sentence.source)}: {block.intent}: '{sentence.source}'"
            try:
                if not expander.add_sentence(sentence, start, finals[block.intent]):
                    message = "%s is left out: it is empty, or no list value fits its context"
                    logging.getLogger("dmhmm").warning(message, location)
            except _TemplateError as error:
                errors.setdefault(str(error), f"{location}: {error}")
    raise_if_errors(f"{document.path}: some sentences cannot be used:", list(errors.values()))
    acceptor = builder.build_acceptor([document.path], weighted=False, literal_start=start)
    if not any(arc.symbol for arc in acceptor.arcs):
        raise InputError(f"{document.path}: there is no sentence; add some under an intent")
    return acceptor


def _add_phrases(
    builder: GrammarBuilder, source: int, target: int, phrases: Iterable[tuple[str, ...]]
) -> None:
    for words in phrases:
        builder.add_arc(builder.extend_path(source, *map(Symbol, words)), target)


@lru_cache(maxsize=4096)
def _parse_template(template: Template) -> hassil.Expression:
    try:
        return hassil.parse_sentence(template.text).expression
    except (ParseError, AssertionError, RecursionError):
        message = f"'{template.source}' has unbalanced or empty brackets"
        raise _TemplateError(message) from None


class _BlockExpander:
    def __init__(self, builder: GrammarBuilder, block: SentenceBlock, language: str) -> None:
        self._builder, self._block, self._language = builder, block, language
        self._required_keys = {*block.requires_context, *[_KEYWORD] * bool(block.required_keywords)}

    def add_sentence(self, sentence: Template, source: int, final: int) -> bool:
        """Add the paths of `sentence` from `source` to `final`. Return whether there are any."""
        self._check_context_keys()
        fixed = [make_assignment(*item) for item in self._block.fixed_slots.items()]
        frontier = {_Pending(): self._builder.extend_path(source, None, *fixed)}
        if sentence.text.strip():
            frontier = self._end_word(self._expand(_parse_template(sentence), frontier, (), 0))
            if (end := frontier.get(_Pending(keys=frozenset(self._required_keys)))) is not None:
                self._builder.add_arc(end, final)
                return True
        return False

    def _check_context_keys(self) -> None:
        for key in self._block.requires_context:
            lists = (values for values in self._block.lists.values() if isinstance(values, list))
            if not any(key in value.context for values in lists for value in values):
                raise _TemplateError(
                    f"requires_context needs `{key}`, which Home Assistant supplies at run time; "
                    "remove it, or give list values that `context`"
                )

    def _expand(
        self, node: hassil.Expression, frontier: _Frontier, slots: tuple[str, ...], depth: int
    ) -> _Frontier:
        if depth > MAX_NESTING:
            raise _TemplateError(
                f"a rule or list refers to itself, or nests over {MAX_NESTING} deep"
            )
        if not frontier:
            return frontier
        match node:
            case hassil.TextChunk():
                return self._read_text(node.text, frontier, slots)
            case hassil.Alternative():
                return self._merge_frontiers(
                    [
                        self._expand(item, self._fork(frontier), slots, depth + 1)
                        for item in node.items
                    ]
                )
            case hassil.Permutation():
                return self._expand_permutation(node.items, frontier, slots, depth + 1)
            case hassil.Group():
                for item in node.items:
                    frontier = self._expand(item, frontier, slots, depth + 1)
                return frontier
            case hassil.RuleReference():
                rule = _look_up(self._block.rules, node.rule_name, "rule or macro")
                return self._expand(_parse_template(rule), frontier, slots, depth + 1)
        assert isinstance(node, hassil.ListReference)
        return self._expand_list(node, frontier, slots, depth + 1)

    def _expand_permutation(
        self,
        items: list[hassil.Expression],
        frontier: _Frontier,
        slots: tuple[str, ...],
        depth: int,
    ) -> _Frontier:
        """Build a lattice whose nodes are the subsets of `items` that have been spoken."""
        if len(items) > MAX_PERMUTED_ITEMS:
            raise _TemplateError(f"a permutation has over {MAX_PERMUTED_ITEMS} items, the limit")
        arrivals = defaultdict(list, {0: [frontier]})
        for subset in range(1 << len(items)):
            frontier = self._merge_frontiers(arrivals.pop(subset))
            for index, item in enumerate(items):
                if not subset >> index & 1:
                    expanded = self._expand(item, self._fork(frontier), slots, depth)
                    arrivals[subset | 1 << index].append(expanded)
        return frontier

    def _expand_list(
        self, node: hassil.ListReference, frontier: _Frontier, slots: tuple[str, ...], depth: int
    ) -> _Frontier:
        name, slot = node.list_name, None if node.is_capture else node.slot_name
        if not name or slot == "":
            raise _TemplateError("a list reference has an empty name")
        if slot is not None and slot not in slots:
            slots = (*slots, slot)
        if inline := re.fullmatch(r"(-?\d+)\.\.(-?\d+)(?:,(\d+))?", name):
            values: Any = NumberRange(int(inline[1]), int(inline[2]), int(inline[3] or 1))
        else:
            values = _look_up(self._block.lists, name, "list or slot type")
        if isinstance(values, Unsupported):
            raise _TemplateError(f"list {name} {values.reason}")
        if isinstance(values, NumberRange):
            self._check_range(name, values)
            number, ended = _Number(values, slots, slot), self._end_word(frontier)
            return {pending._replace(number=number): state for pending, state in ended.items()}
        return self._merge_frontiers(
            [
                self._expand_value(value, self._fork(frontier), slots, slot, depth)
                for value in values
                if self._is_value_allowed(value)
            ]
        )

    def _check_range(self, name: str, numbers: NumberRange) -> None:
        if not re.match(r"(?i)en(?![a-z])", self._language):
            raise _TemplateError(
                f"list {name} is a range, and numbers are only spelled in English, not in "
                f"'{self._language}'; list its `values` with `in` and `out`"
            )
        try:
            numbers.check_limits()
        except InputError as error:
            raise _TemplateError(f"list {name}: {error}") from None

    def _is_value_allowed(self, value: ListValue) -> bool:
        context = dict(value.context)
        return (
            bool(value.template.text.strip())
            and check_required_context(self._block.requires_context, context, True)
            and check_excluded_context(self._block.excludes_context, context)
        )

    def _expand_value(
        self,
        value: ListValue,
        frontier: _Frontier,
        slots: tuple[str, ...],
        slot: str | None,
        depth: int,
    ) -> _Frontier:
        assignments, keys = [], self._required_keys.intersection(value.context)
        for key in sorted(keys):
            requirement, provided = self._block.requires_context[key], value.context[key]
            if isinstance(requirement, Mapping) and (target := requirement.get("slot")):
                provided = provided.get("value") if isinstance(provided, Mapping) else provided
                assignments.append(
                    make_assignment(key if target is True else str(target), provided)
                )
        if slot is not None:
            spoken = Assignment(slot, Effect.SET)
            assignments.append(
                spoken if value.output is None else make_assignment(slot, value.output)
            )
        frontier = self._expand(_parse_template(value.template), frontier, slots, depth)
        return self._merge_frontiers(
            {
                pending._replace(keys=pending.keys | keys): self._builder.extend_path(
                    state, *assignments
                )
            }
            for pending, state in frontier.items()
        )

    def _read_text(self, text: str, frontier: _Frontier, slots: tuple[str, ...]) -> _Frontier:
        for piece in re.findall(r"\s+|\S+", text):
            if piece.isspace():
                frontier = self._end_word(frontier)
                continue
            frontier = self._merge_frontiers(
                {
                    pending._replace(
                        text=pending.text + piece, slots=tuple(dict.fromkeys(pending.slots + slots))
                    ): state
                }
                for pending, state in frontier.items()
            )
        return frontier

    def _end_word(self, frontier: _Frontier) -> _Frontier:
        """Write each path's pending number and word."""
        ended = []
        for (text, slots, number, keys), state in frontier.items():
            readings = [split_words(text) or ((text,) if text in _SPOKEN_PUNCTUATION else ())]
            if number is not None:
                numbers, number_slots, value_slot = number
                if text.lower() in _ORDINAL_SUFFIXES:
                    numbers, text = numbers._replace(ordinal=True), ""
                state = add_number_range(self._builder, state, numbers, number_slots, value_slot)
                readings = _expand_unit(text)
            for words in readings:
                symbols = [Symbol(word, slots) for word in words]
                has_keyword = not self._block.required_keywords.isdisjoint(
                    map(normalize_word, words)
                )
                pending = _Pending(keys=keys | {_KEYWORD} if has_keyword else keys)
                ended.append({pending: self._builder.extend_path(state, None, *symbols)})
        return self._merge_frontiers(ended)

    def _fork(self, frontier: _Frontier) -> _Frontier:
        """Start a branch of lower priority than those already started from `frontier`."""
        return {
            pending: self._builder.extend_path(state, None) for pending, state in frontier.items()
        }

    def _merge_frontiers(self, frontiers: Iterable[_Frontier]) -> _Frontier:
        states = defaultdict(list)
        for frontier in frontiers:
            for pending, state in frontier.items():
                states[pending].append(state)
        merged = {}
        for pending, sources in states.items():
            merged[pending] = sources[0] if len(sources) == 1 else self._builder.add_state()
            for source in sources if len(sources) > 1 else ():
                self._builder.add_arc(source, merged[pending])
        return merged


def _expand_unit(text: str) -> list[tuple[str, ...]]:
    """Return the readings of `text` directly after a number, such as "percent" for "%"."""
    readings: list[tuple[str, ...]] = [()]
    for options in expand_spoken_forms(text):
        readings = [reading + option for reading in readings for option in options]
    return readings


def _look_up(definitions: Mapping[str, Any], name: str, kind: str) -> Any:
    if name not in definitions:
        matches = get_close_matches(name, list(definitions), n=1)
        hint = f"did you mean {matches[0]}?" if matches else "define it in this file"
        raise _TemplateError(f"{kind} {name} is not defined; {hint}")
    return definitions[name]
