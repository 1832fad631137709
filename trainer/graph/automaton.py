"""Weighted acceptors as arrays of arcs, and vectorized operations on them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.errors import InputError

Ints = NDArray[np.int64]

EPSILON = 0
#: Every sentence ends with this symbol, so the final states are the targets of its arcs.
STOP = 1

#: Maximum arc count of any stage. More would overflow the 22-bit target field of a cell.
MAX_ARCS = 8_000_000


@dataclass(frozen=True)
class Automaton:
    """An acceptor with start state 0 and one array element per arc. Costs are in Q4 nats."""

    sources: Ints
    targets: Ints
    symbols: Ints
    costs: NDArray[np.float64]

    @property
    def state_count(self) -> int:
        return int(max(self.sources.max(initial=0), self.targets.max(initial=0))) + 1

    def select_arcs(self, arcs: Ints | NDArray[np.bool_]) -> "Automaton":
        return Automaton(*(column[arcs] for column in vars(self).values()))

    def sort_by_source(self) -> "Automaton":
        return self.select_arcs(np.argsort(self.sources, kind="stable"))


def merge_arcs(*parts: Automaton) -> Automaton:
    """Concatenate the arcs of automata that share a state numbering."""
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return Automaton(*map(np.concatenate, columns))


def check_size(amount: int, limit: int = MAX_ARCS, unit: str = "arcs") -> None:
    """Raise InputError if `amount` exceeds `limit`. Call it before allocating."""
    if amount > limit:
        raise InputError(
            f"the search graph is too large: it needs more than {limit:,} {unit}. Use fewer "
            "phrases or optional words, or prune the language model"
        )


def expand_ranges(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Return the range index and the value of each element of the ranges (`starts`, `lengths`)."""
    check_size(int(lengths.sum()))
    range_indices = np.repeat(np.arange(len(lengths)), lengths)
    offsets = starts - np.cumsum(lengths) + lengths
    return range_indices, np.arange(len(range_indices)) + offsets[range_indices]


def join_indices(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """Return the indices (i, j) of all pairs of states with left[i] == right[j]."""
    counts = np.bincount(right, minlength=left.max(initial=0) + 1)
    range_indices, positions = expand_ranges((np.cumsum(counts) - counts)[left], counts[left])
    return range_indices, np.argsort(right, kind="stable")[positions]


def expand_arcs(arcs: Automaton, lengths: Ints, symbols: Ints, state_count: int) -> Automaton:
    """Replace arc i with a chain of the next `lengths[i]` `symbols`, with the cost on the first.

    New states are numbered from `state_count`.
    """
    ends = np.cumsum(lengths)
    sources = state_count + np.arange(len(symbols))
    targets = sources + 1
    costs = np.zeros(len(symbols))
    sources[ends - lengths] = arcs.sources
    costs[ends - lengths] = arcs.costs
    targets[ends - 1] = arcs.targets
    return Automaton(sources, targets, symbols, costs)


def bypass_epsilon_states(automaton: Automaton, epsilon: int) -> Automaton:
    """Redirect arcs past each state whose only outgoing arc has the symbol `epsilon`."""
    count = automaton.state_count
    is_only_arc = np.bincount(automaton.sources, minlength=count)[automaton.sources] == 1
    skipped = is_only_arc & (automaton.symbols == epsilon) & (automaton.sources != 0)
    successor, skipped_cost = np.arange(count), np.zeros(count)
    successor[automaton.sources[skipped]] = automaton.targets[skipped]
    skipped_cost[automaton.sources[skipped]] = automaton.costs[skipped]
    for _ in range(count.bit_length()):
        next_successor = successor[successor]
        if np.array_equal(next_successor, successor):
            break
        successor, skipped_cost = next_successor, skipped_cost + skipped_cost[successor]
    kept = automaton.select_arcs(~skipped)
    costs = kept.costs + skipped_cost[kept.targets]
    return replace(kept, targets=successor[kept.targets], costs=costs)
