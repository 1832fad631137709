"""Stage 3: expands phones to tied states with cross-word triphone context.

A phone's states depend on its right context, so the output is delayed by one phone. A word's
disambiguation symbol and the following backoffs therefore precede its last phone, and all
histories that back off to one state share that phone's fan-out.
"""

import numpy as np

from dmhmm.formats.blob.graph import FINAL, WORD_END
from dmhmm.trainer.graph import automaton, openfst
from dmhmm.trainer.graph.automaton import STOP, Automaton, Ints, check_size
from dmhmm.trainer.graph.phones import (
    CONTINUES_LABEL,
    ENDS_WORD,
    FIRST_DISAMBIG,
    FIRST_PHONE,
    INNER_PAUSE_PHONE,
    PAUSE_PHONE,
    SYMBOLS_PER_PHONE,
    WORD_POSITION_COUNT,
)
from dmhmm.trainer.trees import Trees

#: Tied state s is the symbol `FIRST_STATE + s`, and `WORD_END` is numbered like one.
FIRST_STATE = STOP + 1
#: Stands for state 0 in a pause inside a word, which must not get the pause label.
INNER_PAUSE_STATE = FIRST_STATE + FINAL
_ABSENT = -1

# A position packs into one integer a state of the phone automaton, the last emitted phone, and
# the symbol of the phone whose right context is pending (0 at the start).
_FIELD_BITS = 18
_FIELD_MASK = (1 << _FIELD_BITS) - 1


def build_state_automaton(phones: Automaton, trees: Trees) -> Automaton:
    """Return the minimal deterministic automaton of states, word ends and disambig symbols."""
    return openfst.determinize_automaton(_expand_contexts(phones, trees))


def _expand_contexts(phones: Automaton, trees: Trees) -> Automaton:
    positions = _find_reachable_positions(phones)
    origins, arcs, destinations = _follow_arcs(positions, phones)
    check_size(len(origins) * trees.states_per_phone)
    steps = Automaton(origins, np.searchsorted(positions, destinations), arcs.symbols, arcs.costs)
    left = (positions[origins] >> _FIELD_BITS) & _FIELD_MASK
    pending_phone = positions[origins] & _FIELD_MASK

    non_emitting = (steps.symbols >= FIRST_DISAMBIG) | (pending_phone == 0)
    disambig_arcs = steps.select_arcs(non_emitting)
    disambig_arcs.symbols[disambig_arcs.symbols < FIRST_DISAMBIG] = FIRST_DISAMBIG
    emitting = steps.select_arcs(~non_emitting)
    left, center = left[~non_emitting], pending_phone[~non_emitting]
    chains = _build_state_chains(left, center, emitting.symbols, trees)
    present = chains != _ABSENT
    expanded = automaton.expand_arcs(emitting, present.sum(axis=1), chains[present], len(positions))
    return automaton.merge_arcs(disambig_arcs, expanded)


def _build_state_chains(left: Ints, center: Ints, right: Ints, trees: Trees) -> Ints:
    """Return a row for each triphone: its states, `WORD_END` and `STOP` (or `_ABSENT`)."""
    word_position = (center - FIRST_PHONE) % WORD_POSITION_COUNT
    contexts = np.stack([left, _get_phone(center), _get_phone(right), word_position], axis=1)
    keys = np.ravel_multi_index(tuple(contexts.T), contexts.max(axis=0) + 1)
    _, examples, kinds = np.unique(keys, return_index=True, return_inverse=True)
    states = trees.lookup_states(contexts[examples].astype(np.int32))[kinds]
    # Repeated silence has no word end, so a long pause adds no traceback records.
    ends = (word_position & ENDS_WORD > 0) & ((center != PAUSE_PHONE) | (right != PAUSE_PHONE))
    ends &= (center - FIRST_PHONE) & CONTINUES_LABEL == 0
    symbols = FIRST_STATE + states.astype(np.int64)
    symbols[center == INNER_PAUSE_PHONE, 0] = INNER_PAUSE_STATE
    return np.c_[
        symbols,
        np.where(ends, FIRST_STATE + WORD_END, _ABSENT),
        np.where(right == STOP, STOP, _ABSENT),
    ]


def _get_phone(symbols: Ints) -> Ints:
    """Return the phone index of each symbol. Sentence boundaries map to silence."""
    return np.maximum(symbols - FIRST_PHONE, 0) // SYMBOLS_PER_PHONE


def _find_reachable_positions(phones: Automaton) -> Ints:
    """Return all reachable positions, sorted.

    A position depends only on the last two phones, so two iterations from every state suffice.
    """
    disambig_arcs = phones.select_arcs(phones.symbols >= FIRST_DISAMBIG)
    phone_arcs = phones.select_arcs(phones.symbols < FIRST_DISAMBIG)
    start = np.zeros(1, np.int64)
    positions = np.arange(phones.state_count) << 2 * _FIELD_BITS
    for _ in range(2):
        frontier = positions = np.union1d(start, _follow_arcs(positions, phone_arcs)[2])
        while len(frontier):
            frontier = np.setdiff1d(_follow_arcs(frontier, disambig_arcs)[2], positions)
            positions = np.concatenate([positions, frontier])
    return np.sort(positions)


def _follow_arcs(positions: Ints, phones: Automaton) -> tuple[Ints, Automaton, Ints]:
    """Follow every arc from `positions`; return source indices, arcs and target positions."""
    origins, numbers = automaton.join_indices(positions >> 2 * _FIELD_BITS, phones.sources)
    pending_phone = positions[origins] & _FIELD_MASK
    is_disambig = phones.symbols[numbers] >= FIRST_DISAMBIG
    # Backing off after a pause would only repeat the path that backs off before it.
    useful = ~(is_disambig & (pending_phone == PAUSE_PHONE))
    useful &= (pending_phone != 0) | (phones.symbols[numbers] != STOP)
    origins, pending_phone, is_disambig = (a[useful] for a in (origins, pending_phone, is_disambig))
    arcs = phones.select_arcs(numbers[useful])

    resets_context = (arcs.symbols == PAUSE_PHONE) | (arcs.symbols == STOP)
    shifted = np.where(resets_context, 0, _get_phone(pending_phone)) << _FIELD_BITS | arcs.symbols
    unchanged = positions[origins] & ((1 << 2 * _FIELD_BITS) - 1)
    contexts = np.where(is_disambig, unchanged, shifted)
    return origins, arcs, arcs.targets << 2 * _FIELD_BITS | contexts
