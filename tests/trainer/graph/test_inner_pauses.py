"""A word of several spoken words has the states of those words, with optional pauses."""

import pytest

from dmhmm.formats.phrases import phrase_acceptor
from dmhmm.trainer.graph import compile_graph
from tests.trainer.graph.test_graph_compiler import (
    PAUSE,
    PHONES,
    RandomTrees,
    enumerate_graph_paths,
)

LEXICON = {
    "ab": (("a", "b"),),
    "c": (("c",),),
    "a": (("a",),),
    "ab-c": (("a", "b", "<sil>", "c"),),
    "ab-a": (("a", "b", "<sil>", "a"),),
}


@pytest.mark.parametrize("states_per_phone", [1, 2])
def test_compile_graph_allows_a_pause_inside_a_word(states_per_phone):
    trees = RandomTrees(0, states_per_phone)

    def list_paths(phrases):
        graph = compile_graph(phrase_acceptor(phrases), LEXICON, phones=PHONES, trees=trees)
        return {
            tuple(state for _, states in path for state in states): " ".join(
                symbol.word for symbol, _ in path if symbol is not PAUSE
            )
            for path in enumerate_graph_paths(graph, 5 * states_per_phone)
        }

    joined, separate = list_paths(["ab-c a", "ab-a c"]), list_paths(["ab c a", "ab a c"])
    assert {states: text.replace("-", " ") for states, text in joined.items()} == separate
    assert set(joined.values()) == {"", "ab-c a", "ab-a c"}
