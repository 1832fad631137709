"""HMM state graphs for training: transcripts, the phone loop and state bigrams."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.trees import Trees

#: For each word, its pronunciations as phone ids.
Pronunciations = Sequence[Sequence[Sequence[int]]]

_EDGE_SILENCE_PROB = 0.8
_INTERWORD_SILENCE_PROB = 0.25
_SILENCE_REPEAT_PROB = 0.3


class Graphs(NamedTuple):
    """Concatenated graphs of N nodes in all. Every node has an implicit self-loop."""

    first_nodes: NDArray[np.int32]  # (graphs + 1,)
    #: (N, 5) left, center and right phone, position in the word, and state in the phone.
    contexts: NDArray[np.int32]
    #: (N,) the index of the node's word in its transcript, or -1 for silence.
    words: NDArray[np.int32]
    starts: NDArray[np.float32]  # (N,) initial probabilities
    #: (N,) the minimum number of frames after one in this node. 0 marks a final node.
    remaining: NDArray[np.int32]
    first_arcs: NDArray[np.int32]  # (N + 1,)
    targets: NDArray[np.int32]
    probs: NDArray[np.float32]

    def get_states(self, trees: Trees) -> NDArray[np.int32]:
        """Return the tied state of each node."""
        return trees.lookup_states(self.contexts[:: trees.states_per_phone, :4]).ravel()

    def get_min_frames(self) -> NDArray[np.int32]:
        """Return the length in frames of each graph's shortest path."""
        entries = np.where(self.starts > 0, self.remaining + 1, np.iinfo(np.int32).max)
        return np.minimum.reduceat(entries, self.first_nodes[:-1])

    def get_arc_sources(self) -> NDArray[np.int64]:
        """Return the source node of each arc."""
        return np.repeat(np.arange(len(self.words)), np.diff(self.first_arcs))


class _Phone(NamedTuple):
    phone_id: int
    word_position: int
    word: int
    successors: list[tuple[int, float]]


def build_transcript_graphs(transcripts: Sequence[Pronunciations], states_per_phone: int) -> Graphs:
    """Build one graph per transcript, with variants, optional silence and cross-word contexts."""
    first_nodes = [0]
    nodes: list[tuple[int, ...]] = []
    starts: list[float] = []
    arcs: list[tuple[int, int, float]] = []
    for transcript in transcripts:
        _expand_contexts(_build_phone_graph(transcript), nodes, starts, arcs)
        first_nodes.append(len(nodes))
    table = np.array(nodes, np.int32).reshape(-1, 6)
    arc_table = np.array(arcs).reshape(-1, 3)
    return _split_phones(first_nodes, table, np.array(starts), arc_table, states_per_phone)


def build_phone_loop(phones: int, states_per_phone: int) -> Graphs:
    """Build one graph in which any phone may follow any other."""
    table = np.zeros((phones, 6), np.int32)
    table[:, 1] = np.arange(phones)
    arcs = np.array([(a, b, 1 / phones) for a, b in product(range(phones), repeat=2)])
    return _split_phones([0, phones], table, np.full(phones, 1 / phones), arcs, states_per_phone)


def build_bigram_graph(counts: NDArray[np.float64], starts: NDArray[np.float64]) -> Graphs:
    """Build one graph from (state, next state) `counts`, with one final node per state."""
    size = len(counts)
    sources, targets = np.nonzero(counts)
    return Graphs(
        first_nodes=np.array([0, size], np.int32),
        contexts=np.zeros((size, 5), np.int32),
        words=np.zeros(size, np.int32),
        starts=(starts / starts.sum()).astype(np.float32),
        remaining=np.zeros(size, np.int32),
        first_arcs=np.searchsorted(sources, np.arange(size + 1)).astype(np.int32),
        targets=targets.astype(np.int32),
        probs=(counts[sources, targets] / counts.sum(axis=1)[sources]).astype(np.float32),
    )


def _build_phone_graph(transcript: Pronunciations) -> list[_Phone]:
    """Return phones in topological order, between a start and an end sentinel."""
    phones = [_Phone(0, 0, -1, [])]
    ends = [(0, 1.0)]

    def append_phone(sources: list[tuple[int, float]], weight: float, *fields: int) -> int:
        for source, prob in sources:
            phones[source].successors.append((len(phones), prob * weight))
        phones.append(_Phone(fields[0], fields[1], fields[2], []))
        return len(phones) - 1

    for word in range(len(transcript) + 1):
        silence_prob = _INTERWORD_SILENCE_PROB if 0 < word < len(transcript) else _EDGE_SILENCE_PROB
        skipping = [(end, prob * (1 - silence_prob)) for end, prob in ends if transcript]
        before = [*skipping, (append_phone(ends, silence_prob, 0, 0, -1), 1.0)]
        if word == len(transcript):
            append_phone(before, 1.0, 0, 0, -1)
            break
        ends = []
        for variant in transcript[word]:
            last, weight = before, 1 / len(transcript[word])
            for index, phone_id in enumerate(variant):
                word_position = (index == 0) + 2 * (index == len(variant) - 1)
                last, weight = (
                    [(append_phone(last, weight, phone_id, word_position, word), 1.0)],
                    1.0,
                )
            ends += last
    return phones


def _expand_contexts(
    phones: list[_Phone],
    nodes: list[tuple[int, ...]],
    starts: list[float],
    arcs: list[tuple[int, int, float]],
) -> None:
    """Append a triphone to `nodes` for each left and right context of each phone."""
    end = len(phones) - 1
    remaining = [-1] * len(phones)
    for index in range(end - 1, 0, -1):
        remaining[index] = 1 + min(remaining[target] for target, _ in phones[index].successors)
    #: For each phone, its predecessors as (node, phone id, probability). -1 is the start.
    entries: list[list[tuple[int, int, float]]] = [[] for _ in phones]
    for target, prob in phones[0].successors:
        entries[target].append((-1, 0, prob))
    for index in range(1, end):
        phone_id, word_position, word, successors = phones[index]
        # Silence is context-independent, so it needs only one copy.
        lefts = sorted({left for _, left, _ in entries[index]}) if phone_id else [0]
        rights = sorted({phones[target].phone_id for target, _ in successors}) if phone_id else [0]
        for left, right in product(lefts, rights):
            node = len(nodes)
            next_arcs = [a for a in successors if not phone_id or phones[a[0]].phone_id == right]
            min_remaining = 1 + min(remaining[target] for target, _ in next_arcs)
            nodes.append((left, phone_id, right, word_position, word, min_remaining))
            starts.append(0.0)
            for source, source_phone, prob in entries[index]:
                if source < 0:
                    starts[node] = prob
                elif not phone_id or source_phone == left:
                    arcs.append((source, node, prob))
            if not phone_id:
                arcs.append((node, node, _SILENCE_REPEAT_PROB))
            for target, prob in next_arcs:
                entries[target].append((node, phone_id, prob))


def _split_phones(
    first_nodes: list[int],
    table: NDArray[np.int32],
    starts: NDArray[np.float64],
    arcs: NDArray[np.float64],
    states_per_phone: int,
) -> Graphs:
    """Expand each `table` row (context, word, remaining phones) into a left-to-right HMM."""
    table = np.repeat(table, states_per_phone, axis=0)
    position = np.arange(len(table)) % states_per_phone
    inner = np.flatnonzero(position < states_per_phone - 1)
    sources = np.concatenate([inner, (arcs[:, 0] + 1) * states_per_phone - 1])
    order = np.argsort(sources, kind="stable")
    return Graphs(
        first_nodes=np.array(first_nodes, np.int32) * states_per_phone,
        contexts=np.column_stack([table[:, :4], position]).astype(np.int32),
        words=table[:, 4].copy(),
        starts=(np.repeat(starts, states_per_phone) * (position == 0)).astype(np.float32),
        remaining=((table[:, 5] + 1) * states_per_phone - 1 - position).astype(np.int32),
        first_arcs=np.searchsorted(sources[order], np.arange(len(table) + 1)).astype(np.int32),
        targets=np.concatenate([inner + 1, arcs[:, 1] * states_per_phone])[order].astype(np.int32),
        probs=np.concatenate([np.ones(len(inner)), arcs[:, 2]])[order].astype(np.float32),
    )
