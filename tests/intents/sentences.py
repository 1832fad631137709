"""Compiles a grammar with no acoustic model, and resolves written sentences with the kernels."""

import numpy as np

from dmhmm.decoder import intents
from dmhmm.decoder.interpreter import Interpreter
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL, LABEL_MASK, LABEL_SHIFT, NODE_BIT
from dmhmm.formats.blob.intents import unpack_intent_names
from dmhmm.formats.text import normalize_word
from dmhmm.tools.vocabulary import read_words
from dmhmm.trainer.graph import compile_graph
from dmhmm.trainer.trees import build_monophone_trees


class CompiledGrammar:
    """A word is pronounced as its letters and an end marker, unless `lexicon` has it."""

    def __init__(self, acceptor, lexicon=None):
        words = {normalize_word(arc.symbol.word) for arc in acceptor.arcs if arc.symbol}
        lexicon = {word: ((*word, "#"),) for word in words} | (lexicon or {})
        phones = ["<sil>", *sorted({p for entry in lexicon.values() for v in entry for p in v})]
        trees = build_monophone_trees(len(phones), 1)
        self.acceptor = acceptor
        self.graph = graph = compile_graph(acceptor, lexicon, phones=phones, trees=trees)
        self.table = table = graph.intent_table
        assert intents.is_intent_table_valid(table, len(table), len(graph.symbols))
        self.names = unpack_intent_names(table)
        self.state = np.zeros(intents.get_intent_state_size(table, len(table)), np.uint8)
        intents.init_intent_state(self.state, table, len(table))
        self.interpreter = Interpreter(self.state, self.names, graph.symbols)
        used = set((graph.cells[graph.cells >> NODE_BIT == 1] >> LABEL_SHIFT & LABEL_MASK).tolist())
        self.labels = {
            normalize_word(symbol.word): label
            for label, symbol in enumerate(graph.symbols, FIRST_WORD_LABEL)
            if label in used
        }

    def get_labels(self, text):
        return [self.labels[normalize_word(word)] for word in text.split()]

    def interpret(self, text):
        return self.interpreter.interpret_labels(self.get_labels(text))

    def get_meaning(self, text):
        """Return (intent, values), or None if `text` is rejected."""
        result = self.interpret(text)
        return None if result.rejected else (result.intent, result.values)


def compile_text(directory, kind, text, lexicon=None):
    """Compile `text` as a file of `kind`, a keyword of `read_words`."""
    (directory / "source").write_text(text, encoding="utf-8")
    return CompiledGrammar(read_words(**{kind: directory / "source"}), lexicon)


def sample_sentences(acceptor, rng, count):
    """Return the distinct sentences of `count` random walks through `acceptor`."""
    outgoing, sentences = {}, set()
    for arc in acceptor.arcs:
        outgoing.setdefault(arc.source, []).append(arc)
    for _ in range(count):
        state, words = 0, []
        while state not in acceptor.finals:
            _, state, symbol, _ = rng.choice(outgoing[state])
            words += [symbol.word] if symbol else []
        sentences.add(" ".join(words))
    return sorted(sentences)
