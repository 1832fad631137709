"""Stage 4: replaces disambiguation symbols with word labels, pushed toward the word start.

A label goes on the first arc that identifies the word, so words can share the suffix after it.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.graph import JUNCTION, LABEL_SHIFT, NO_LABEL, PAUSE_LABEL, WORD_END
from dmhmm.trainer.graph import openfst
from dmhmm.trainer.graph.automaton import Automaton, Ints, bypass_epsilon_states
from dmhmm.trainer.graph.phones import FIRST_DISAMBIG
from dmhmm.trainer.graph.triphones import FIRST_STATE, INNER_PAUSE_STATE


def push_word_labels(states: Automaton, disambig_labels: Ints) -> Automaton:
    """Return a minimal automaton whose symbols are `FIRST_STATE` plus a node's label and state."""
    states = states.sort_by_source()
    is_disambig = states.symbols >= FIRST_DISAMBIG
    labels = np.full(len(is_disambig), NO_LABEL)
    labels[is_disambig] = disambig_labels[states.symbols[is_disambig] - FIRST_DISAMBIG]

    between_words = np.zeros(states.state_count, np.bool_)
    between_words[0] = True
    between_words[states.targets[states.symbols == FIRST_STATE + WORD_END]] = True
    unique_labels = _find_unique_labels(states, labels, between_words)

    labels = np.where(labels != NO_LABEL, labels, unique_labels[states.targets])
    labels[unique_labels[states.sources] != NO_LABEL] = NO_LABEL
    labels[states.symbols == FIRST_STATE] = PAUSE_LABEL
    junction = FIRST_STATE + JUNCTION
    symbols = np.where(states.symbols == INNER_PAUSE_STATE, FIRST_STATE, states.symbols)
    symbols = np.where(is_disambig, junction, symbols) + (labels << LABEL_SHIFT)
    labelled = bypass_epsilon_states(replace(states, symbols=symbols), junction)
    return openfst.minimize_automaton(labelled)


def _find_unique_labels(states: Automaton, labels: Ints, between_words: NDArray[np.bool_]) -> Ints:
    """Return each state's word label if all its paths in this word agree, else `NO_LABEL`.

    The arcs of `states` are sorted by source. Each iteration moves the labels back by one arc.
    """
    unique_labels = np.full(len(between_words), NO_LABEL)
    pending = np.flatnonzero(~between_words[states.sources])
    while len(pending):
        sources, own_labels = states.sources[pending], labels[pending]
        pushed = np.where(
            own_labels != NO_LABEL, own_labels, unique_labels[states.targets[pending]]
        )
        starts = np.flatnonzero(np.diff(sources, prepend=-1))
        lowest, highest = np.minimum.reduceat(pushed, starts), np.maximum.reduceat(pushed, starts)
        agrees = (lowest == highest) & (lowest != NO_LABEL)
        if not agrees.any():
            break
        unique_labels[sources[starts[agrees]]] = lowest[agrees]
        pending = pending[unique_labels[sources] == NO_LABEL]
    return unique_labels
