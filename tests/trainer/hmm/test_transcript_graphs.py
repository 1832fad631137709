from collections import Counter
from itertools import groupby, product

import numpy as np
import pytest

from dmhmm.trainer.hmm.graphs import build_transcript_graphs
from dmhmm.trainer.trees import Trees
from tests.trainer.hmm.enumeration import get_arcs, get_start_nodes

SILENCE = (0, 0, 0, 0, -1)


def enumerate_triphone_sequences(transcript):
    """Return the probability of each (left, center, right, word position, word) sequence."""
    if not transcript:
        return {(SILENCE,): 0.8}
    actual = Counter()
    for variants in product(*transcript):
        for silences in product([False, True], repeat=len(transcript) + 1):
            phones, prob = [], 1 / np.prod([len(word) for word in transcript])
            for word, silence in enumerate(silences):
                silence_prob = 0.25 if 0 < word < len(transcript) else 0.8
                prob *= silence_prob if silence else 1 - silence_prob * (word < len(transcript))
                phones += [None] * silence
                for index, phone in enumerate(variants[word] if word < len(transcript) else []):
                    phones.append(
                        (phone, (index == 0) + 2 * (index == len(variants[word]) - 1), word)
                    )
            names = [0, *(phone[0] if phone else 0 for phone in phones), 0]
            sequence = [(*names[i : i + 3], *p[1:]) if p else SILENCE for i, p in enumerate(phones)]
            actual[tuple(sequence)] += prob
    return actual


def iterate_acyclic_paths(graphs, graph):
    """Yield (nodes, probability) of each path to a final node that repeats no node."""
    stack = [([node], float(graphs.starts[node])) for node in get_start_nodes(graphs, graph)]
    while stack:
        nodes, prob = stack.pop()
        if graphs.remaining[nodes[-1]] == 0:
            yield nodes, prob
        stack += [([*nodes, t], prob * p) for t, p in get_arcs(graphs, nodes[-1]) if t not in nodes]


def make_random_transcripts(rng):
    def make_word():
        return [rng.integers(1, 4, rng.integers(1, 4)).tolist() for _ in range(rng.integers(1, 4))]

    return [[make_word() for _ in range(words)] for words in (0, 1, 1, 2, 2, 2, 3, 3)]


@pytest.mark.parametrize("positions", [1, 2, 3])
def test_transcript_graphs_accept_exactly_the_variants_and_silences(positions):
    transcripts = make_random_transcripts(np.random.default_rng(positions))
    graphs = build_transcript_graphs(transcripts, positions)
    rows = np.column_stack([graphs.contexts[:, :4], graphs.words]).tolist()
    for graph, transcript in enumerate(transcripts):
        actual, min_remaining = Counter(), {}
        for nodes, prob in iterate_acyclic_paths(graphs, graph):
            phones = len(nodes) // positions
            assert graphs.contexts[nodes, 4].tolist() == [*range(positions)] * phones
            actual[tuple(tuple(rows[node]) for node in nodes[::positions])] += prob
            for after, node in enumerate(reversed(nodes)):
                min_remaining[node] = min(after, min_remaining.get(node, after))
        assert dict(actual) == pytest.approx(
            dict(enumerate_triphone_sequences(transcript)), rel=1e-5
        )
        nodes = range(*graphs.first_nodes[graph : graph + 2])
        assert min_remaining == {node: graphs.remaining[node] for node in nodes}
        assert graphs.get_min_frames()[graph] == positions * min(map(len, actual))


def test_transcript_graphs_repeat_only_silence():
    graphs = build_transcript_graphs([[[[1, 2]], [[2]]]], 3)
    is_backward = graphs.targets <= graphs.get_arc_sources()
    runs = [word for word, _ in groupby(graphs.words)]
    assert runs == [-1, 0, -1, 1, -1]
    assert graphs.words[graphs.targets[is_backward]].tolist() == [-1] * 3


def test_get_states_follows_the_decision_trees():
    # The last state of phone 1 asks whether phone 2 follows.
    trees = Trees(
        roots=np.array([[~0, ~1], [~2, 0], [~5, ~6]], np.int32),
        columns=np.array([2], np.int32),
        answers=np.array([[0, 0, 1, 0]], np.uint8),
        children=np.array([[~3, ~4]], np.int32),
    )
    graphs = build_transcript_graphs([[[[1]], [[2]]]], 2)
    states = graphs.get_states(trees)
    state_sequences = {
        tuple(s for s in states[nodes] if s > 1) for nodes, _ in iterate_acyclic_paths(graphs, 0)
    }
    assert state_sequences == {(2, 4, 5, 6), (2, 3, 5, 6)}
