"""The graph compilation pipeline: words, phones, tied states, labels, nodes, cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.contents import STEPS_PER_NAT
from dmhmm.formats.blob.graph import (
    DECOY_OFFSET,
    FIRST_WORD_LABEL,
    LABEL_MASK,
    MAX_STATES,
    NODE_BIT,
    STATE_MASK,
)
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import Symbol, WordAcceptor
from dmhmm.formats.lexicon import Lexicon
from dmhmm.formats.text import normalize_word
from dmhmm.trainer.graph.automaton import Automaton, check_size, merge_arcs
from dmhmm.trainer.graph.homophones import report_homophones
from dmhmm.trainer.graph.intent_table import encode_intent_table
from dmhmm.trainer.graph.labels import push_word_labels
from dmhmm.trainer.graph.layout import encode_network
from dmhmm.trainer.graph.nodes import build_node_network
from dmhmm.trainer.graph.parser import determinize_transducer
from dmhmm.trainer.graph.phones import Pronunciations, build_phone_automaton
from dmhmm.trainer.graph.triphones import build_state_automaton
from dmhmm.trainer.graph.words import build_word_automaton, compute_max_step_cost
from dmhmm.trainer.trees import Trees

MAX_WORDS = LABEL_MASK + 1 - FIRST_WORD_LABEL
#: A decoy costs this many nats more than its word, before the language weight.
DECOY_COST = 2.0
#: A larger vocabulary has no decoys. The rest of the labels below DECOY_OFFSET are for wake words.
_MAX_WORDS_WITH_DECOYS = DECOY_OFFSET // 2


@dataclass(frozen=True)
class Graph:
    """A decoding graph over tied states, valid for every model with the same trees."""

    cells: NDArray[np.uint32]
    #: The symbol of each label from `FIRST_WORD` up.
    symbols: tuple[Symbol, ...]
    closed: bool
    #: Maximum single-step cost that the beam must admit, in nats before the language weight.
    max_step_cost: float
    #: The blob's intents section, which refers to `symbols` by label. Empty if there is none.
    intent_table: bytes = b""
    #: Whether the language describes free phrasing, and is not a list of commands. Set by export.
    is_free_form: bool = False

    @property
    def emitting(self) -> NDArray[np.bool_]:
        """Mask of the cells that are emitting nodes."""
        return (self.cells >> NODE_BIT == 1) & (self.cells & STATE_MASK < MAX_STATES)

    @property
    def states(self) -> NDArray[np.uint32]:
        """The state of each emitting node."""
        return self.cells[self.emitting] & np.uint32(STATE_MASK)

    def renumber_states(self, numbers: NDArray[np.int64]) -> "Graph":
        """Return the graph with `numbers[s]` in place of each state s."""
        cells, states = self.cells.copy(), self.states
        cells[self.emitting] ^= states ^ numbers[states].astype(np.uint32)
        return replace(self, cells=cells)


def compile_graph(
    acceptor: WordAcceptor,
    lexicon: Lexicon,
    *,
    phones: Sequence[str],
    trees: Trees,
    common_words: Sequence[str] = (),
    decoys: Lexicon | None = None,
) -> Graph:
    """Compile the sentences of `acceptor` whose words are in `lexicon`, which uses `phones[1:]`.

    Ties between homophones go to the earliest in `common_words`, then the earliest in `acceptor`.
    `decoys` gives words further pronunciations, which make the decoder reject the sentence.
    """
    check_size(trees.state_count, MAX_STATES, "tied states")
    ranks = {word: rank for rank, word in enumerate(common_words)}
    arc_symbols = dict.fromkeys(arc.symbol for arc in acceptor.arcs if arc.symbol)
    known = [symbol for symbol in arc_symbols if normalize_word(symbol.word) in lexicon]
    symbols = tuple(sorted(known, key=lambda s: ranks.get(normalize_word(s.word), len(ranks))))
    if len(symbols) > MAX_WORDS:
        raise InputError(
            f"there are {len(symbols):,} words, and a blob holds at most {MAX_WORDS:,} (a word "
            "counts once for each set of slots that it fills): use a smaller vocabulary"
        )
    numbers = {phone: number for number, phone in enumerate(phones)}

    def list_pronunciations(entries: Lexicon) -> list[list[list[int]]]:
        variants = (entries.get(normalize_word(symbol.word), ()) for symbol in symbols)
        return [[[numbers[phone] for phone in variant] for variant in each] for each in variants]

    pronunciations = list_pronunciations(lexicon)
    has_decoys = len(symbols) <= _MAX_WORDS_WITH_DECOYS
    decoy_pronunciations = list_pronunciations(decoys) if decoys and has_decoys else []
    labels = {symbol: label for label, symbol in enumerate(symbols, FIRST_WORD_LABEL)}
    graph_labels = _merge_labels_by_word(labels) if acceptor.transducer else labels
    words = build_word_automaton(acceptor, graph_labels)
    phone_graph, disambig_labels = build_phone_automaton(
        _add_decoy_arcs(words, decoy_pronunciations), pronunciations + decoy_pronunciations
    )
    disambig_labels[disambig_labels >= FIRST_WORD_LABEL + len(symbols)] += DECOY_OFFSET - len(
        symbols
    )
    intent_table = b""
    if acceptor.transducer:  # after the stages above, which refuse oversize input sooner
        parser = determinize_transducer(acceptor.transducer, labels, graph_labels)
        report_homophones(parser, symbols, pronunciations)
        intent_table = encode_intent_table(parser)
    labelled = push_word_labels(build_state_automaton(phone_graph, trees), disambig_labels)
    return Graph(
        cells=encode_network(build_node_network(labelled)),
        symbols=symbols,
        closed=acceptor.closed,
        max_step_cost=compute_max_step_cost(words, closed=acceptor.closed) / STEPS_PER_NAT,
        intent_table=intent_table,
    )


def _add_decoy_arcs(words: Automaton, pronunciations: Pronunciations) -> Automaton:
    """Copy the arcs of each label that has `pronunciations`, with labels after all the words'."""
    labels = [label for label, variants in enumerate(pronunciations, FIRST_WORD_LABEL) if variants]
    arcs = words.select_arcs(np.isin(words.symbols, labels))
    costs = arcs.costs + round(STEPS_PER_NAT * DECOY_COST)
    return merge_arcs(words, replace(arcs, symbols=arcs.symbols + len(pronunciations), costs=costs))


def _merge_labels_by_word(labels: dict[Symbol, int]) -> dict[Symbol, int]:
    """Map all symbols of one word to one label, preferring that of a symbol with no slots."""
    word_labels: dict[str, int] = {}
    for symbol in sorted(labels, key=lambda symbol: bool(symbol.slots)):
        word_labels.setdefault(normalize_word(symbol.word), labels[symbol])
    return {symbol: word_labels[normalize_word(symbol.word)] for symbol in labels}
