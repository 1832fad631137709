"""Finds pairs of sentences that have different words and the same phones."""

import logging
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dmhmm.formats.blob.graph import FIRST_WORD_LABEL
from dmhmm.formats.errors import raise_if_errors
from dmhmm.formats.language.acceptor import Symbol
from dmhmm.trainer.graph.parser import Parser
from dmhmm.trainer.graph.phones import Pronunciations

_MAX_LISTED_WARNINGS = 20

_Phones = tuple[int, ...]
_Labels = tuple[int, ...]


class _Position(NamedTuple):
    """The states of two paths, and the phones by which the first is ahead of the second."""

    leading: int
    trailing: int
    overhang: _Phones


def report_homophones(
    parser: Parser, symbols: Sequence[Symbol], pronunciations: Pronunciations
) -> None:
    """Raise InputError for homophones with different intents, and log a warning for the rest."""
    errors = {}
    warnings: dict[frozenset[_Labels], str] = {}
    for origin, first, second, ending, intents in _HomophoneFinder(
        parser, pronunciations
    ).find_pairs():
        prefix = parser.trace_labels(origin)
        texts = [
            " ".join(
                symbols[label - FIRST_WORD_LABEL].word for label in (*prefix, *labels, *ending)
            )
            for labels in (first, second)
        ]
        if intents[0] != intents[1] and not parser.transducer.implicit:
            message = f'"{texts[0]}" ({intents[0]}) and "{texts[1]}" ({intents[1]})'
            errors[frozenset(intents), frozenset((first, second))] = message
        else:
            warnings.setdefault(frozenset((first, second)), f'"{texts[0]}" and "{texts[1]}"')
    raise_if_errors(
        "these sentences sound the same but have different intents; reword one of each pair, "
        "or give it another pronunciation with --lexicon:",
        list(errors.values()),
    )
    if warnings:
        lines = list(warnings.values())[:_MAX_LISTED_WARNINGS]
        if len(warnings) > len(lines):
            lines.append(f"and {len(warnings) - len(lines)} more pairs")
        logging.getLogger("dmhmm").warning(
            "these sentences sound the same, so only one of each pair can be recognised:\n  %s",
            "\n  ".join(lines),
        )


class _HomophoneFinder:
    """Searches the product of the parser with itself, from wherever two paths diverge."""

    def __init__(self, parser: Parser, pronunciations: Pronunciations) -> None:
        self._parser = parser
        self._variants = [
            [tuple(filter(None, phones)) for phones in variants]  # phone 0 is an optional pause
            for variants in pronunciations
        ]
        self._indices: dict[int, dict[_Phones, list[int]]] = {}

    def find_pairs(self) -> Iterator[tuple[int, _Labels, _Labels, _Labels, tuple[str, str]]]:
        """Yield (state of divergence, labels, other labels, common ending, the two intents)."""
        arcs, finals = self._parser.arcs, self._parser.finals
        queue: deque[tuple[_Position, int, _Labels, _Labels]] = deque()
        for state in range(len(arcs)):
            if len(arcs[state]) > 1:
                queue += [
                    (position, state, (longer,), (shorter,))
                    for position, longer, shorter in self._find_divergences(state)
                ]
        visited, reported = set(), set()
        while queue:
            position, origin, first, second = queue.popleft()
            leading, trailing, overhang = position
            if not overhang and leading == trailing:
                if (first, second) not in reported and (end := self._find_ending(leading)):
                    reported.add((first, second))
                    yield origin, first, second, end[0], (end[1], end[1])
                continue
            if position in visited:
                continue
            visited.add(position)
            if not overhang and leading in finals and trailing in finals:
                intents = finals[leading].outcome.intent, finals[trailing].outcome.intent
                yield origin, first, second, (), intents
            for phones, labels in self._index_words(trailing).items():
                for label in labels:
                    target, extended = arcs[trailing][label].target, (*second, label)
                    if overhang[: len(phones)] == phones:
                        next_position = _Position(leading, target, overhang[len(phones) :])
                        queue.append((next_position, origin, first, extended))
                    elif phones[: len(overhang)] == overhang:
                        next_position = _Position(target, leading, phones[len(overhang) :])
                        queue.append((next_position, origin, extended, first))

    def _find_divergences(self, state: int) -> Iterator[tuple[_Position, int, int]]:
        """Yield each two words of `state` of which the second sounds like a prefix of the first."""
        arcs, index = self._parser.arcs[state], self._index_words(state)
        for phones, labels in index.items():
            for length in range(1, len(phones) + 1):
                for shorter in index.get(phones[:length], ()):
                    for longer in labels:
                        if longer < shorter or (longer != shorter and length < len(phones)):
                            targets = arcs[longer].target, arcs[shorter].target
                            yield _Position(*targets, phones[length:]), longer, shorter

    def _index_words(self, state: int) -> dict[_Phones, list[int]]:
        """Return the labels of the arcs of `state` by pronunciation."""
        if state not in self._indices:
            index = self._indices[state] = defaultdict(list)
            for label in self._parser.arcs[state]:
                for phones in self._variants[label - FIRST_WORD_LABEL]:
                    index[phones].append(label)
        return self._indices[state]

    def _find_ending(self, start: int) -> tuple[_Labels, str] | None:
        """Return the labels of a shortest path from `start` to a final state, and its intent."""
        endings: dict[int, _Labels] = {start: ()}
        queue = [start]
        for state in queue:  # grows during iteration
            if final := self._parser.finals.get(state):
                return endings[state], final.outcome.intent
            for label, arc in self._parser.arcs[state].items():
                if arc.target not in endings:
                    endings[arc.target] = (*endings[state], label)
                    queue.append(arc.target)
        return None
