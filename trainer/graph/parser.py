"""Determinizes a grammar's transducer over the graph's word labels.

A state is an ordered list of transducer states, called items. Each arc records, for every item of
its target, the item that it came from and the action on the way. Outputs are therefore never
delayed, so the construction terminates for any grammar, and the first parse has priority.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dmhmm.formats.errors import InputError, raise_if_errors
from dmhmm.formats.language.acceptor import FALLBACK_RANK, Assignment, Outcome, Symbol, Transducer

#: The limit on the items and steps visited, which bounds the time for an ambiguous grammar.
MAX_STEPS = 4_000_000
_MAX_LISTED_CONFLICTS = 20

Assignments = tuple[Assignment, ...]
#: The label of the word in its slots, or 0 if that is the graph's label, and the assignments.
Action = tuple[int, Assignments]


class ParserArc(NamedTuple):
    """For each item of state `target`, the source state's item and the action."""

    target: int
    items: tuple[int, ...]
    actions: tuple[Action, ...]


class FinalItem(NamedTuple):
    """The selected parse of the sentences that end in a state."""

    outcome: Outcome
    item: int
    assignments: Assignments


@dataclass(frozen=True)
class Parser:
    """A deterministic automaton with start state 0, whose states are in breadth-first order."""

    transducer: Transducer
    #: Each state's arcs by graph label.
    arcs: list[dict[int, ParserArc]]
    finals: dict[int, FinalItem]
    #: The (source, label) by which each state was first reached.
    parents: list[tuple[int, int]]

    def trace_labels(self, state: int) -> list[int]:
        """Return the labels of a shortest path from the start to `state`."""
        labels = []
        while state:
            state, label = self.parents[state]
            labels.append(label)
        return labels[::-1]


class _Closure(NamedTuple):
    """What follows a transducer state through epsilon arcs, in order of priority."""

    #: (graph label, target, action).
    steps: list[tuple[int, int, Action]]
    finals: list[tuple[Outcome, Assignments]]


def determinize_transducer(
    transducer: Transducer, labels: Mapping[Symbol, int], graph_labels: Mapping[Symbol, int]
) -> Parser:
    """Return the parser of `transducer`. Raise InputError if a sentence has two intents."""
    builder = _ParserBuilder(transducer, labels, graph_labels)
    parser, conflicts = builder.build_parser(0)
    if conflicts and transducer.literal_start:  # skip words alone cannot cause a conflict
        conflicts = builder.build_parser(transducer.literal_start)[1]
    if not transducer.implicit:
        raise_if_errors("sentences with two intents; remove each from one of them:", conflicts)
    return parser


class _ParserBuilder:
    def __init__(
        self,
        transducer: Transducer,
        labels: Mapping[Symbol, int],
        graph_labels: Mapping[Symbol, int],
    ) -> None:
        self._transducer, self._labels, self._graph_labels = transducer, labels, graph_labels
        self._closures: dict[int, _Closure] = {}
        self._step_count = 0

    def build_parser(self, start: int) -> tuple[Parser, list[str]]:
        """Return the parser from transducer state `start`, and a message for each conflict."""
        parser = Parser(self._transducer, [], {}, [(0, 0)])
        subsets: list[tuple[int, ...]] = [(start,)]
        state_ids = {subsets[0]: 0}
        conflicts: dict[tuple[str, str], int] = {}
        for state, subset in enumerate(subsets):  # grows during iteration
            successors: dict[int, dict[int, tuple[int, Action]]] = {}
            finals = []
            for item, source in enumerate(subset):
                closure = self._closures.get(source) or self._compute_closure(source)
                self._count_steps(len(closure.steps))
                for label, target, action in closure.steps:
                    successors.setdefault(label, {}).setdefault(target, (item, action))
                finals += [FinalItem(outcome, item, rest) for outcome, rest in closure.finals]
            if finals and state:
                parser.finals[state] = best = min(finals, key=lambda final: final.outcome.rank)
                for (intent, rank), _, _ in finals:
                    if rank == best.outcome.rank < FALLBACK_RANK and intent != best.outcome.intent:
                        conflicts.setdefault((best.outcome.intent, intent), state)
            parser.arcs.append({})
            for label, links in successors.items():
                target = state_ids.setdefault(tuple(links), len(subsets))
                if target == len(subsets):
                    subsets.append(tuple(links))
                    parser.parents.append((state, label))
                items, actions = zip(*links.values(), strict=True)
                parser.arcs[state][label] = ParserArc(target, items, actions)
        words = {label: symbol.word for symbol, label in self._labels.items()}
        return parser, [
            f'"{" ".join(words[label] for label in parser.trace_labels(state))}" is {a} and {b}'
            for (a, b), state in list(conflicts.items())[:_MAX_LISTED_CONFLICTS]
        ]

    def _compute_closure(self, origin: int) -> _Closure:
        arcs, finals = self._transducer.arcs, self._transducer.finals
        closure = self._closures[origin] = _Closure([], [])
        visited = set()
        pending: list[tuple[int, Symbol | Assignment | None, Assignments]] = [(origin, None, ())]
        while pending:
            state, label, assignments = pending.pop()
            if isinstance(label, Symbol):
                if label in self._labels:
                    closure.steps.append(self._make_step(state, label, assignments))
            elif state not in visited:
                visited.add(state)
                assignments = assignments if label is None else (*assignments, label)
                if state in finals:
                    closure.finals.append((finals[state], assignments))
                pending += [(to, label, assignments) for to, label in arcs.get(state, [])[::-1]]
        self._count_steps(len(visited))
        return closure

    def _make_step(
        self, target: int, symbol: Symbol, assignments: Assignments
    ) -> tuple[int, int, Action]:
        """Follow the unbranched epsilon arcs after a word, so that list values share a target."""
        arcs, visited = self._transducer.arcs, set()
        while len(arcs.get(target, ())) == 1 and target not in self._transducer.finals:
            next_target, label = arcs[target][0]
            if isinstance(label, Symbol) or target in visited:
                break
            visited.add(target)
            target, assignments = next_target, (*assignments, label) if label else assignments
        graph_label, own_label = self._graph_labels[symbol], self._labels[symbol]
        return graph_label, target, (0 if own_label == graph_label else own_label, assignments)

    def _count_steps(self, count: int) -> None:
        self._step_count += count
        if self._step_count > MAX_STEPS:
            raise InputError(
                f"the grammar is too large or too ambiguous: resolving its intents takes over "
                f"{MAX_STEPS:,} steps. Use fewer optional words, loops or overlapping sentences"
            )
