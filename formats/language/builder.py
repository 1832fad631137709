"""Build a grammar's word acceptor and its transducer together, arc by arc."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from decimal import Decimal
from json import dumps
from pathlib import Path
from typing import Any

import numpy as np

from dmhmm.formats.errors import InputError
from dmhmm.formats.language import digraph
from dmhmm.formats.language.acceptor import (
    Arc,
    Assignment,
    Effect,
    JsonValue,
    Outcome,
    Symbol,
    Transducer,
    WordAcceptor,
)

#: The limit on words, references and operators after inlining every rule reference.
MAX_EXPANDED_NODES = 500_000
START = 0
_END = 1


class GrammarBuilder:
    """Collects the arcs of the grammar at `path`. Sentences lead from START to a final state."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._state_count = _END + 1
        self._arcs: list[Arc] = []
        self._transducer_arcs: dict[int, list[tuple[int, Symbol | Assignment | None]]] = {}
        self._finals: dict[int, Outcome] = {}
        self._has_decoys = False

    def add_state(self) -> int:
        self._state_count += 1
        return self._state_count - 1

    def add_final_state(self, intent: str, rank: int = 0) -> int:
        state = self.add_state()
        self._finals[state] = Outcome(intent, rank)
        self._arcs.append(Arc(state, _END, None, 0.0))
        return state

    def add_arc(
        self,
        source: int,
        target: int,
        label: Symbol | Assignment | None = None,
        cost: float = 0.0,
        *,
        decoy: bool = False,
    ) -> None:
        """Add the lowest-priority arc of `source`. Sentences through a `decoy` arc are rejected."""
        if len(self._arcs) > 2 * MAX_EXPANDED_NODES:
            raise format_size_error(self.path)
        self._arcs.append(Arc(source, target, label if isinstance(label, Symbol) else None, cost))
        self._has_decoys |= decoy
        if not decoy:
            self._transducer_arcs.setdefault(source, []).append((target, label))

    def extend_path(
        self, source: int, *labels: Symbol | Assignment | None, cost: float = 0.0
    ) -> int:
        """Add a chain of new states from `source`, one per label. Return the last state."""
        for label in labels:
            self.add_arc(source, source := self.add_state(), label, cost)
            cost = 0.0
        return source

    def build_acceptor(
        self, source_paths: Iterable[Path], *, weighted: bool = True, literal_start: int = START
    ) -> WordAcceptor:
        """Return an acceptor with no dead state or epsilon cycle. It may have no arc at all."""
        return WordAcceptor(
            _remove_epsilon_cycles(_trim_dead_states(self._arcs), self.path),
            {_END: 0.0},
            closed=True,
            transducer=Transducer(
                self._transducer_arcs,
                self._finals,
                literal_start=literal_start,
                has_decoys=self._has_decoys,
            ),
            source_paths=tuple(source_paths),
            weighted=weighted,
        )


def make_assignment(slot: str, value: Any) -> Assignment:
    """Return the assignment of a string, a number or any other JSON `value` to `slot`."""
    if type(value) in (int, float) and math.isfinite(value):
        value = Decimal(repr(value))
    elif not isinstance(value, str):
        try:
            value = JsonValue(dumps(value, allow_nan=False, default=str))
        except (TypeError, ValueError, RecursionError):
            raise InputError(
                f"the value of slot {slot!r} is not JSON; write it in quotes"
            ) from None
    return Assignment(slot, Effect.SET, value)


def format_size_error(path: Path) -> InputError:
    return InputError(
        f"{path}: the expanded grammar has over {MAX_EXPANDED_NODES:,} parts, the limit; "
        "use fewer nested rules, permutations or list values, or split the grammar"
    )


def _count_states(arcs: list[Arc]) -> int:
    return 1 + max([_END, *(max(arc.source, arc.target) for arc in arcs)])


def _trim_dead_states(arcs: list[Arc]) -> list[Arc]:
    """Keep the arcs on a path from start to end, and renumber their states contiguously."""
    edges = [(arc.source, arc.target) for arc in arcs]
    live = digraph.find_reachable_nodes(edges, START)
    live &= digraph.find_reachable_nodes([edge[::-1] for edge in edges], _END)
    new_ids = {state: index for index, state in enumerate(sorted(live))}
    return [
        Arc(new_ids[source], new_ids[target], symbol, cost)
        for source, target, symbol, cost in arcs
        if source in live and target in live
    ]


def _remove_epsilon_cycles(arcs: list[Arc], path: Path) -> list[Arc]:
    """Replace each epsilon cycle, as in ([a])*, by its all-pairs shortest paths.

    Each state on it gets an exit state, which takes its word arcs and the arcs leaving the cycle.
    """
    state_count = _count_states(arcs)
    epsilon_edges = [(arc.source, arc.target) for arc in arcs if not arc.symbol]
    component = digraph.label_strong_components(state_count, epsilon_edges)
    sizes = Counter(component)
    if sum(size**2 for size in sizes.values() if size > 1) > MAX_EXPANDED_NODES:
        raise format_size_error(path)
    cyclic_states = [state for state in range(state_count) if sizes[component[state]] > 1]
    exit_state = {state: state_count + index for index, state in enumerate(cyclic_states)}
    acyclic = []
    cycle_arcs = defaultdict(list)
    for arc in arcs:
        if arc.symbol or component[arc.source] != component[arc.target]:
            acyclic.append(arc._replace(source=exit_state.get(arc.source, arc.source)))
        elif arc.source != arc.target:
            cycle_arcs[component[arc.source]].append(arc)
    for component_arcs in cycle_arcs.values():
        members = sorted({arc.source for arc in component_arcs})
        indices = {state: index for index, state in enumerate(members)}
        costs = np.full((len(members), len(members)), np.inf)
        for source, target, _, cost in component_arcs:
            edge = indices[source], indices[target]
            costs[edge] = min(cost, costs[edge])
        acyclic += [
            Arc(members[source], exit_state[members[target]], None, float(cost))
            for (source, target), cost in np.ndenumerate(digraph.compute_shortest_distances(costs))
        ]
    return _trim_dead_states(acyclic) if cycle_arcs else acyclic
