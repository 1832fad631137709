"""Sentence-dependent n-best search: each node keeps its n best distinct word histories.

The result is exact unless a frame has more than `max_active` active nodes. Word histories are
interned in a trie, so equal word sequences have equal indices. Costs are in Q4 nats.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder.compiler import (
    I32,
    U8,
    PointerSlot,
    Record,
    kernel,
    load_pointer,
    store_pointer,
    wrapping_add,
    wrapping_multiply,
)
from dmhmm.formats.blob import graph as encoding
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL, MAX_STATES, NO_LABEL, STATE_MASK

#: Exceeds every token cost. Tokens that reach it are dropped, so no sum overflows.
_INFINITE_COST = 1 << 28
_BUCKET_COUNT = 1 << 16
#: Bounds the tokens of one frame, and so the memory, on very large graphs.
_MAX_TOKENS = 1 << 22


class ScoredLabels(NamedTuple):
    """The word labels of a complete sentence, and its path cost up to a constant."""

    labels: tuple[int, ...]
    cost: int


class _Token(Record):
    """A path's cost, the trie index of its completed words, and its current word's label."""

    cost: int
    history: int
    label: int


class _TrieNode(Record):
    """A word history. Index 0 is the empty history, and also ends a hash chain."""

    parent: int
    label: int
    next_in_bucket: int


class _Frame(Record):
    """The frame being built. List i, from 1, has `width` tokens, sorted by cost, at `nodes[i]`."""

    width: int
    list_count: int
    list_limit: int
    trie_size: int
    language_weight: int
    word_penalty: int
    graph: PointerSlot
    #: The list index of each graph cell, or 0.
    list_indices: PointerSlot
    nodes: PointerSlot
    tokens: PointerSlot


class NBestSearch:
    """Finds the `count` lowest-cost distinct sentences of `graph`, from `start_node`."""

    def __init__(
        self,
        graph: NDArray[np.uint32],
        transitions: NDArray[np.uint8],
        *,
        count: int,
        language_weight_q4: int,
        word_penalty_q4: int,
        max_active: int,
        start_node: int = 0,
    ) -> None:
        self._graph, self._transitions = graph.view(np.int32), transitions
        self._start_node, self._max_active = start_node, max_active
        is_node = self._graph < 0
        is_non_emitting = is_node & (self._graph & STATE_MASK >= MAX_STATES)
        # The last cell has no successor.
        self._non_emitting = np.flatnonzero(is_non_emitting[:-1]).astype(np.int32)
        list_limit = min(int(is_node.sum()) + 1, _MAX_TOKENS // count)
        self._list_indices = np.zeros(len(graph), np.int32)
        self._nodes = np.zeros(list_limit, np.int32)
        self._tokens = np.zeros((list_limit, count), _Token.dtype)
        self._frame = np.zeros(1, _Frame.dtype)
        self._frame["width"], self._frame["list_limit"] = count, list_limit
        self._frame["language_weight"] = language_weight_q4
        self._frame["word_penalty"] = word_penalty_q4
        _bind_arrays(self._frame, self._graph, self._list_indices, self._nodes, self._tokens)

    def search(self, frame_costs: Iterable[NDArray[np.int16]]) -> list[ScoredLabels]:
        """Return the best sentences, best first, given each frame's (states,) costs."""
        self._trie = np.zeros(1, _TrieNode.dtype)
        self._buckets = np.zeros(_BUCKET_COUNT, np.int32)
        self._frame["trie_size"] = 1
        nodes, tokens = self._nodes[:0], self._tokens[:0]
        self._expand_tokens(nodes, tokens, self._start_node)
        for costs in frame_costs:
            self._expand_tokens(*self._select_survivors(costs), -1)
        lists = slice(1, self._frame["list_count"].item())
        is_final = self._graph[self._nodes[lists]] & STATE_MASK == encoding.FINAL
        finals = np.sort(self._tokens[lists][is_final].ravel(), order="cost")
        costs_by_history: dict[int, int] = {}
        for cost, history, _ in finals[finals["cost"] < _INFINITE_COST].tolist():
            costs_by_history.setdefault(history, cost)
        best = list(costs_by_history.items())[: self._tokens.shape[1]]
        return [ScoredLabels(self._trace_labels(history), cost) for history, cost in best]

    def _select_survivors(self, costs: NDArray[np.int16]) -> tuple[NDArray[np.int32], NDArray]:
        """Score the emitting lists and renormalize. Return the best `max_active`, best first."""
        list_count = self._frame["list_count"].item()
        states = self._graph[self._nodes[:list_count]] & STATE_MASK
        lists = np.flatnonzero(states[1:] < MAX_STATES) + 1
        scores = costs[states[lists]].astype(np.int32)
        best_costs = self._tokens["cost"][lists, 0] + scores
        order = np.argsort(best_costs)[: self._max_active]
        tokens = self._tokens.take(lists[order], axis=0)
        increments = scores[order] - best_costs[order[:1]]
        token_costs = tokens["cost"]
        token_costs += increments[:, None] * (token_costs < _INFINITE_COST)
        return self._nodes[lists[order]], tokens

    def _expand_tokens(self, nodes: NDArray[np.int32], tokens: NDArray, start_node: int) -> None:
        word_end_count = min(len(self._non_emitting), len(self._nodes))
        required = self._frame["trie_size"].item() + word_end_count * self._tokens.shape[1]
        if required > len(self._trie):
            self._trie = np.concatenate([self._trie, np.zeros(required, _TrieNode.dtype)])
        _expand_emitting(self._frame, self._transitions, nodes, tokens, len(nodes), start_node)
        non_emitting = self._non_emitting
        _expand_non_emitting(
            self._frame, non_emitting, len(non_emitting), self._trie, self._buckets
        )

    def _trace_labels(self, history: int) -> tuple[int, ...]:
        labels = []
        while history:
            history, label, _ = self._trie[history].item()
            labels.append(label)
        return tuple(reversed(labels))


@kernel
def _bind_arrays(frame: _Frame, graph: I32, list_indices: I32, nodes: I32, tokens: _Token) -> None:
    store_pointer(frame.graph, graph)
    store_pointer(frame.list_indices, list_indices)
    store_pointer(frame.nodes, nodes)
    store_pointer(frame.tokens, tokens)


@kernel
def _expand_emitting(
    frame: _Frame, transitions: U8, nodes: I32, tokens: _Token, count: int, start_node: int
) -> None:
    """Start a frame with the successors of `count` lists, and `start_node` unless it is -1."""
    list_indices, graph = load_pointer(frame.list_indices, I32), load_pointer(frame.graph, I32)
    for index in range(1, frame.list_count):
        list_indices[load_pointer(frame.nodes, I32)[index]] = 0
    frame.list_count = 1
    if start_node >= 0:
        _insert_token(frame, start_node, 0, 0, NO_LABEL)
    for index in range(count):
        node = nodes[index]
        state = graph[node] & STATE_MASK
        for rank in range(frame.width):
            token = tokens + index * frame.width + rank
            if token.cost >= _INFINITE_COST:
                break
            loop_cost, exit_cost = transitions[2 * state], transitions[2 * state + 1]
            _insert_token(frame, node, token.cost + loop_cost, token.history, token.label)
            _expand_arcs(frame, node, token.cost + exit_cost, token.history, token.label)


@kernel
def _expand_non_emitting(
    frame: _Frame, nodes: I32, count: int, trie: _TrieNode, buckets: I32
) -> None:
    """Expand the non-emitting `nodes` in ascending order, which is a topological order."""
    list_indices, graph = load_pointer(frame.list_indices, I32), load_pointer(frame.graph, I32)
    for index in range(count):
        node = nodes[index]
        for rank in range(frame.width if list_indices[node] else 0):
            token = load_pointer(frame.tokens, _Token) + list_indices[node] * frame.width + rank
            cost, history, label = token.cost, token.history, token.label
            if cost >= _INFINITE_COST:
                break
            if graph[node] & STATE_MASK == encoding.WORD_END:
                if label != NO_LABEL:
                    cost += frame.word_penalty
                    history = _intern_history(frame, trie, buckets, history, label)
                label = NO_LABEL
            _expand_arcs(frame, node, cost, history, label)


@kernel(inline=False)
def _expand_arcs(frame: _Frame, node: int, cost: int, history: int, label: int) -> None:
    graph, index = load_pointer(frame.graph, I32), node + 1
    while graph[index] >= 0:
        arc_cost = (graph[index] >> encoding.COST_SHIFT) * frame.language_weight >> 4
        _insert_token(frame, graph[index] & encoding.TARGET_MASK, cost + arc_cost, history, label)
        index += 1
    if graph[node] >> encoding.FALLTHROUGH_BIT & 1:
        _insert_token(frame, index, cost, history, label)


@kernel(inline=False)
def _insert_token(frame: _Frame, node: int, cost: int, history: int, label: int) -> None:
    """Insert a token into the sorted list of `node`, replacing any with the same words."""
    list_indices, width = load_pointer(frame.list_indices, I32), frame.width
    if list_indices[node] == 0:
        if frame.list_count == frame.list_limit:
            return
        list_indices[node] = frame.list_count
        load_pointer(frame.nodes, I32)[frame.list_count] = node
        for index in range(frame.list_count * width, (frame.list_count + 1) * width):
            load_pointer(frame.tokens, _Token)[index].cost = _INFINITE_COST
        frame.list_count += 1
    tokens = load_pointer(frame.tokens, _Token) + list_indices[node] * width
    if cost >= tokens[width - 1].cost:
        return
    node_label = load_pointer(frame.graph, I32)[node] >> encoding.LABEL_SHIFT & encoding.LABEL_MASK
    if node_label != NO_LABEL:  # pauses do not distinguish histories
        label = node_label if node_label >= FIRST_WORD_LABEL else NO_LABEL
    rank = 0
    while rank < width - 1 and tokens[rank].cost < _INFINITE_COST:
        if tokens[rank].history == history and tokens[rank].label == label:
            break
        rank += 1
    if cost >= tokens[rank].cost:
        return
    while rank > 0 and cost < tokens[rank - 1].cost:
        target, source = tokens + rank, tokens + (rank - 1)
        target.cost, target.history, target.label = source.cost, source.history, source.label
        rank -= 1
    tokens[rank].cost, tokens[rank].history, tokens[rank].label = cost, history, label


@kernel
def _intern_history(frame: _Frame, trie: _TrieNode, buckets: I32, parent: int, label: int) -> int:
    """Return the trie index of history `parent` followed by `label`, adding it if it is new."""
    bucket = wrapping_add(wrapping_multiply(parent, 40503), label) & (_BUCKET_COUNT - 1)
    index = buckets[bucket]
    while index and (trie[index].parent != parent or trie[index].label != label):
        index = trie[index].next_in_bucket
    if index == 0:
        index = frame.trie_size
        frame.trie_size += 1
        trie[index].parent, trie[index].label = parent, label
        trie[index].next_in_bucket, buckets[bucket] = buckets[bucket], index
    return index
