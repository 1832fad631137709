"""Stage 2: expands words to phones, with optional silence between words.

A phone's symbol is `FIRST_PHONE + 8 * phone + flags`. Each word ends with a non-emitting
disambiguation symbol that identifies it; a backoff arc has one with no word label. They are unique
among the arcs of a state, so the result is determinizable for any homophones and any grammar.
"""

from collections.abc import Sequence

import numpy as np

from dmhmm.formats.blob.graph import FIRST_WORD_LABEL, LABEL_MASK
from dmhmm.trainer.graph import automaton, openfst
from dmhmm.trainer.graph.automaton import STOP, Automaton, Ints, check_size
from dmhmm.trainer.trees.decision_trees import WORD_POSITION_COUNT

#: Bit flags of a word position, as in the decision trees.
BEGINS_WORD, ENDS_WORD = 1, 2
#: With ENDS_WORD: another spoken word of the same label follows, as "percent" does in "50%".
CONTINUES_LABEL = WORD_POSITION_COUNT
SYMBOLS_PER_PHONE = 2 * CONTINUES_LABEL

FIRST_PHONE = STOP + 1
PAUSE_PHONE = FIRST_PHONE + BEGINS_WORD + ENDS_WORD
INNER_PAUSE_PHONE = PAUSE_PHONE + CONTINUES_LABEL
#: Disambiguation symbol m is `FIRST_DISAMBIG + m`, above all phones and states. 0 is reserved.
FIRST_DISAMBIG = 1 << 20

#: A phone arc produces about two cells, so a larger graph can be rejected at this stage.
MAX_PHONE_ARCS = 3_000_000

#: For each word label from `FIRST_WORD` up, its pronunciations as phone numbers. Phone 0 separates
#: spoken words, and is an optional pause.
Pronunciations = Sequence[Sequence[Sequence[int]]]


def build_phone_automaton(
    words: Automaton, pronunciations: Pronunciations
) -> tuple[Automaton, Ints]:
    """Return the minimal deterministic phone automaton and each disambiguation symbol's label."""
    word_arcs = words.select_arcs(words.symbols != STOP)
    disambig_ids, disambig_labels = _assign_disambig_ids(word_arcs)

    # A backoff has no phones. Each sequence ends with a placeholder for its disambiguation symbol.
    sequences = [(0, [0])] + [
        (label, [*_make_phone_symbols(phones), 0])
        for label, variants in enumerate(pronunciations, FIRST_WORD_LABEL)
        for phones in variants
    ]
    sizes = np.array([len(symbols) for _, symbols in sequences])
    arcs, sequence = automaton.join_indices(
        word_arcs.symbols, np.array([label for label, _ in sequences])
    )
    group_ids: dict[tuple[int, ...], int] = {}
    groups = np.array([group_ids.setdefault(tuple(s), len(group_ids)) for _, s in sequences])
    selected = _select_homophones(word_arcs.select_arcs(arcs), groups[sequence])
    arcs, sequence = arcs[selected], sequence[selected]
    lengths = sizes[sequence]
    check_size(int(lengths.sum()), MAX_PHONE_ARCS, "phones")
    _, positions = automaton.expand_ranges((np.cumsum(sizes) - sizes)[sequence], lengths)
    symbols = np.concatenate([symbols for _, symbols in sequences])[positions]
    symbols[np.cumsum(lengths) - 1] = FIRST_DISAMBIG + disambig_ids[arcs]
    chains = automaton.expand_arcs(word_arcs.select_arcs(arcs), lengths, symbols, words.state_count)

    states = np.unique(words.sources)
    pauses = Automaton(states, states, np.full_like(states, PAUSE_PHONE), np.zeros(len(states)))
    stops = words.select_arcs(words.symbols == STOP)
    return openfst.determinize_automaton(
        automaton.merge_arcs(chains, _build_inner_pauses(chains, words.state_count), pauses, stops)
    ), disambig_labels


def _make_phone_symbols(phones: Sequence[int]) -> list[int]:
    symbols: list[int] = []
    for before, phone, after in zip([0, *phones], phones, [*phones[1:], None], strict=False):
        if phone:
            flags = BEGINS_WORD * (not before) + ENDS_WORD * (not after)
            flags += CONTINUES_LABEL * (after == 0)
            symbols.append(FIRST_PHONE + SYMBOLS_PER_PHONE * phone + flags)
    return symbols


def _build_inner_pauses(chains: Automaton, word_state_count: int) -> Automaton:
    """Return a detour through silence for each arc that follows a `CONTINUES_LABEL` phone."""
    is_phone = chains.symbols < FIRST_DISAMBIG
    continues = is_phone & ((chains.symbols - FIRST_PHONE) & CONTINUES_LABEL > 0)
    resumed = chains.select_arcs(np.flatnonzero(continues) + 1)
    count = len(resumed.symbols)
    symbols = np.c_[np.full(count, INNER_PAUSE_PHONE), resumed.symbols].ravel()
    first_state = word_state_count + len(chains.symbols)
    return automaton.expand_arcs(resumed, np.full(count, 2), symbols, first_state)


def _select_homophones(word_arcs: Automaton, homophone_ids: Ints) -> Ints:
    """Among parallel arcs with one pronunciation, select the minimum cost, then minimum label."""
    keys = np.c_[word_arcs.sources, word_arcs.targets, homophone_ids]
    order = np.lexsort((word_arcs.symbols, word_arcs.costs, *keys.T[::-1]))
    return order[np.diff(keys[order], axis=0, prepend=-1).any(axis=1)]


def _assign_disambig_ids(word_arcs: Automaton) -> tuple[Ints, Ints]:
    """Return each arc's disambiguation index, and the word label of each index."""
    labels = LABEL_MASK + 1
    keys = word_arcs.sources * labels + word_arcs.symbols
    order = np.argsort(keys, kind="stable")
    duplicate_index = np.empty_like(order)
    duplicate_index[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    kinds, indices = np.unique(duplicate_index * labels + word_arcs.symbols, return_inverse=True)
    return indices + 1, np.concatenate([[0], kinds % labels])
