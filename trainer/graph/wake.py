"""Appends the graph of the wake words to that of the commands, with an entry node of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dmhmm.formats.blob import graph as encoding
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL, LABEL_MASK, LABEL_SHIFT
from dmhmm.formats.language.acceptor import Arc, Symbol, WordAcceptor
from dmhmm.formats.lexicon import Lexicon
from dmhmm.formats.text import normalize_word
from dmhmm.trainer.graph.automaton import check_size
from dmhmm.trainer.graph.compiler import MAX_WORDS, Graph, compile_graph
from dmhmm.trainer.trees import Trees


class WakePhrase(NamedTuple):
    """A wake word's words, the label of the last, and the phones of its shortest pronunciation."""

    words: tuple[str, ...]
    label: int
    phones: tuple[int, ...]


@dataclass(frozen=True)
class WakeGraph(Graph):
    """A graph whose wake words start at `entry_node`, which is 0 if there are no commands."""

    entry_node: int = 0
    phrases: tuple[WakePhrase, ...] = ()


def append_wake_words(
    commands: Graph | None,
    phrases: Sequence[Sequence[str]],
    lexicon: Lexicon,
    *,
    phones: Sequence[str],
    trees: Trees,
) -> WakeGraph:
    """Return `commands` with the wake `phrases`, whose words are in `lexicon`.

    Each word of each phrase has its own label, so the last label identifies the phrase.
    """
    words = [word for phrase in phrases for word in phrase]
    keys = [f"w{index}" for index in range(len(words))]
    entries = {key: lexicon[normalize_word(word)] for key, word in zip(keys, words, strict=True)}
    ends = np.cumsum([len(phrase) for phrase in phrases]).tolist()
    arcs = [Arc(0 if i in ends else i, i + 1, Symbol(key), 0.0) for i, key in enumerate(keys)]
    acceptor = WordAcceptor(arcs, dict.fromkeys(ends, 0.0), closed=True)
    wake = compile_graph(acceptor, entries, phones=phones, trees=trees, common_words=keys)

    prefix, symbols = (commands.cells, commands.symbols) if commands else (wake.cells[:0], ())
    check_size(len(prefix) + len(wake.cells), encoding.TARGET_MASK + 1, "cells")
    check_size(len(symbols) + len(words), MAX_WORDS, "words")
    is_node = wake.cells >> encoding.NODE_BIT == 1
    has_word = wake.cells >> LABEL_SHIFT & LABEL_MASK >= FIRST_WORD_LABEL
    offsets = np.where(is_node, has_word * (len(symbols) << LABEL_SHIFT), len(prefix))
    shortest = [[phones.index(phone) for phone in min(entries[key], key=len)] for key in keys]
    return WakeGraph(
        cells=np.concatenate([prefix, wake.cells + offsets.astype(np.uint32)]),
        symbols=(*symbols, *map(Symbol, words)),
        closed=True,
        max_step_cost=commands.max_step_cost if commands else 0.0,
        intent_table=commands.intent_table if commands else b"",
        is_free_form=commands is not None and commands.is_free_form,
        entry_node=len(prefix),
        phrases=tuple(
            WakePhrase(
                tuple(phrase),
                FIRST_WORD_LABEL + len(symbols) + end - 1,
                tuple(
                    phone for word in shortest[end - len(phrase) : end] for phone in word if phone
                ),
            )
            for phrase, end in zip(phrases, ends, strict=True)
        ),
    )
