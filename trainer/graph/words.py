"""Stage 1: builds a minimal automaton over word labels, with non-negative integer costs."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dmhmm.formats.blob.contents import STEPS_PER_NAT
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import Symbol, WordAcceptor
from dmhmm.trainer.graph import automaton, openfst
from dmhmm.trainer.graph.automaton import EPSILON, STOP, Automaton, check_size

#: Maximum arc count of a grammar after epsilon removal.
MAX_GRAMMAR_ARCS = 2_000_000
#: Upper bound on the length of an n-gram model's backoff chain.
_MAX_BACKOFFS = 32
#: The factor by which determinization may multiply the states. With costs it may not terminate.
_MAX_WEIGHTED_GROWTH, _MAX_UNWEIGHTED_GROWTH = 2, 16


def build_word_automaton(acceptor: WordAcceptor, labels: Mapping[Symbol, int]) -> Automaton:
    """Return an automaton for the empty sentence and those whose symbols are all in `labels`.

    The only remaining epsilon arcs are the backoffs of an n-gram model.
    """
    words = automaton.bypass_epsilon_states(_convert_acceptor(acceptor, labels), EPSILON)
    words = openfst.minimize_automaton(words)
    if not (words.symbols >= FIRST_WORD_LABEL).any():
        raise InputError("there is nothing to recognise: no sentence has a word in it")
    words = _push_negative_costs(words)
    if acceptor.closed:
        _check_epsilon_closure(words)
        words = _round_costs(openfst.remove_epsilons(words))
        # An ambiguous grammar with no small deterministic equivalent is used unchanged.
        growth = _MAX_WEIGHTED_GROWTH if acceptor.weighted else _MAX_UNWEIGHTED_GROWTH
        words = openfst.try_determinize(words, max_states=growth * words.state_count + 1000)
    if not acceptor.weighted:
        degrees = np.bincount(words.sources)[words.sources]
        words = replace(words, costs=STEPS_PER_NAT * np.log(degrees))
    words = _add_empty_sentence(_round_costs(words), free_entry=acceptor.closed)
    return openfst.minimize_automaton(words)


def compute_max_step_cost(words: Automaton, *, closed: bool) -> int:
    """Return the maximum arc cost, in Q4 nats, that the beam must admit.

    That covers every arc of a `closed` grammar, but only each state's best arc in an n-gram model.
    """
    if closed:
        return int(words.costs.max())
    outgoing = words.select_arcs(words.symbols != STOP)
    min_costs = np.full(words.state_count, np.inf)
    np.minimum.at(min_costs, outgoing.sources, outgoing.costs)
    return int(min_costs[outgoing.sources].max())


def _convert_acceptor(acceptor: WordAcceptor, labels: Mapping[Symbol, int]) -> Automaton:
    rows = [
        (arc.source, arc.target, labels[arc.symbol] if arc.symbol else EPSILON, arc.cost)
        for arc in acceptor.arcs
        if arc.symbol is None or arc.symbol in labels
    ]
    end = max([0, *acceptor.finals, *(max(row[:2]) for row in rows)]) + 1
    rows += [(state, end, STOP, cost) for state, cost in acceptor.finals.items()]
    table = np.array(rows, dtype=np.float64).reshape(-1, 4)
    table = table[np.isfinite(table[:, 3])]
    sources, targets, symbols = table[:, :3].T.astype(np.int64)
    return Automaton(sources, targets, symbols, table[:, 3] * STEPS_PER_NAT)


def _round_costs(words: Automaton) -> Automaton:
    return replace(words, costs=np.rint(words.costs))


def _push_negative_costs(words: Automaton) -> Automaton:
    """Push negative costs (backoff weights above one) into the preceding arcs."""
    potential = np.zeros(words.state_count)
    for _ in range(_MAX_BACKOFFS):
        before = potential.copy()
        np.minimum.at(potential, words.sources, words.costs + before[words.targets])
        if np.array_equal(potential, before):
            break
    costs = words.costs + potential[words.targets] - potential[words.sources]
    return replace(words, costs=np.maximum(costs, 0))


def _check_epsilon_closure(words: Automaton) -> None:
    """Raise InputError if epsilon removal would exceed `MAX_GRAMMAR_ARCS`."""
    is_epsilon = words.symbols == EPSILON
    outgoing = defaultdict(list)
    for source, target in np.c_[words.sources, words.targets][is_epsilon].tolist():
        outgoing[source].append(target)
    degrees = np.bincount(words.sources, minlength=words.state_count).tolist()
    total = 0
    for origin in {0, *words.targets[~is_epsilon].tolist()}:
        seen, pending = {origin}, [origin]
        while pending:
            state = pending.pop()
            total += degrees[state]
            unseen = set(outgoing[state]) - seen
            seen |= unseen
            pending += unseen
        check_size(total, MAX_GRAMMAR_ARCS, "arcs between words")


def _add_empty_sentence(words: Automaton, *, free_entry: bool) -> Automaton:
    """Add a start state that accepts the empty sentence at zero cost.

    `free_entry` subtracts the minimum first-word cost, so that beam pruning cannot keep the search
    in silence when there are many phrases.
    """
    end = words.targets[words.symbols == STOP][:1] + 1
    rest = replace(words, sources=words.sources + 1, targets=words.targets + 1)
    first = rest.select_arcs((words.sources == 0) & (words.symbols != STOP))
    entry_cost = first.costs.min() if free_entry else 0
    first = replace(first, sources=np.zeros_like(first.sources), costs=first.costs - entry_cost)
    return automaton.merge_arcs(
        first, Automaton(np.array([0]), end, np.array([STOP]), np.zeros(1)), rest
    )
