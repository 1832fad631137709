"""Grows decision trees to a target state count, with a global or per-tree threshold.

A node splits if its gain and all its ancestors' gains exceed `eta * scale`. The scale is 1 for the
global threshold, and Kim and Kim's `|mean log-likelihood| * context count` at the root for the
per-tree one. Greedy splitting by `gain / scale` visits the trees of every eta in decreasing order,
so a single pass that stops at the target size replaces a search for eta.
"""

import heapq
import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.trees import statistics
from dmhmm.trainer.trees.decision_trees import (
    CENTER,
    LEFT,
    RIGHT,
    WORD_POSITION,
    WORD_POSITION_COUNT,
    Trees,
)
from dmhmm.trainer.trees.questions import build_phone_questions, build_word_position_questions
from dmhmm.trainer.trees.statistics import ContextStats, compute_log_likelihood

#: A gain below this, in nats, is rounding error.
MIN_GAIN = 1e-6


class Split(NamedTuple):
    """A question on one column of the context, and the log-likelihood that it gains."""

    gain: float
    column: int
    answers: NDArray[np.bool_]


@dataclass
class _Node:
    contexts: NDArray[np.int32]
    moments: NDArray[np.float64]
    scale: float
    split: Split | None = None
    children: list["_Node"] = field(default_factory=list)


def grow_trees(
    stats: ContextStats,
    *,
    states: int,
    threshold: str = "global",
    min_frames: float = 50.0,
    word_position: bool = True,
) -> Trees:
    """Return trees with `states` states in all, or as near as the data allow.

    Every phone keeps at least one state a position, silence never splits, and no split leaves a
    state with fewer than `min_frames`.
    """
    if threshold not in ("global", "per-tree"):
        raise ValueError(f'threshold must be "global" or "per-tree", got {threshold!r}')
    moments = stats.stack_moments()
    floor = statistics.compute_variance_floor(moments)
    questions = dict.fromkeys((LEFT, RIGHT), build_phone_questions(stats))
    if word_position:
        questions[WORD_POSITION] = build_word_position_questions()

    queue: list[tuple[float, int, _Node, Split]] = []
    tie_breaker = itertools.count()

    def enqueue_best_split(node: _Node) -> None:
        split = find_best_split(node.contexts, node.moments, questions, floor, min_frames)
        if split is not None:
            heapq.heappush(queue, (-split.gain / node.scale, next(tie_breaker), node, split))

    roots = []
    for phone, position in np.ndindex(stats.phones, moments.shape[1]):
        seen = (stats.contexts[:, CENTER] == phone) & (stats.counts[:, position] > 0)
        root = _Node(stats.contexts[seen], moments[seen, position], scale=1.0)
        roots.append(root)
        if phone > 0 and seen.any():
            if threshold == "per-tree":
                root.scale = _compute_tree_scale(root, floor)
            enqueue_best_split(root)

    for _ in range(states - len(roots)):
        if not queue:
            break
        _, _, node, split = heapq.heappop(queue)
        node.split = split
        yes = split.answers[node.contexts[:, split.column]]
        node.children = [_Node(node.contexts[i], node.moments[i], node.scale) for i in (~yes, yes)]
        for child in node.children:
            enqueue_best_split(child)
    return _flatten_trees(roots, stats.phones)


def find_best_split(
    contexts: NDArray[np.int32],
    moments: NDArray[np.float64],
    questions: dict[int, NDArray[np.bool_]],
    floor: NDArray[np.float64],
    min_frames: float,
) -> Split | None:
    """Return the split of `contexts` with the maximum likelihood gain, or None if none gains."""
    total = moments.sum(axis=0)
    best = None
    for column, sets in questions.items():
        values, value_of_row = np.unique(contexts[:, column], return_inverse=True)
        pooled = np.zeros((len(values), len(total)))
        np.add.at(pooled, value_of_row, moments)
        # Evaluate one question from each set that partitions these contexts identically.
        _, distinct = np.unique(_pack_rows(sets[:, values]), return_index=True)
        partitions = sets[distinct][:, values]
        yes = partitions @ pooled
        no = total - yes
        allowed = np.minimum(yes[:, 0], no[:, 0]) >= min_frames
        allowed &= ~partitions.all(1) & partitions.any(1)
        if not allowed.any():
            continue
        gains = compute_log_likelihood(yes[allowed], floor)
        gains += compute_log_likelihood(no[allowed], floor)
        gains -= compute_log_likelihood(total, floor)
        best_index = int(np.argmax(gains))
        if gains[best_index] > (best.gain if best else 0) + MIN_GAIN:
            equivalent = sets[(sets[:, values] == partitions[allowed][best_index]).all(axis=1)]
            # Equivalent questions differ only on unseen phones, which follow the majority vote.
            best = Split(float(gains[best_index]), column, equivalent.mean(axis=0) > 0.5)
    return best


def _pack_rows(rows: NDArray[np.bool_]) -> NDArray[np.void]:
    """Return one sortable value for each row."""
    packed = np.ascontiguousarray(np.packbits(rows, axis=1))
    return packed.view(f"V{packed.shape[1]}").ravel()


def _compute_tree_scale(root: _Node, floor: NDArray[np.float64]) -> float:
    total = root.moments.sum(axis=0)
    mean_log_likelihood = float(compute_log_likelihood(total, floor)) / total[0]
    return max(abs(mean_log_likelihood), 1e-10) * len(root.contexts)


def _flatten_trees(roots: list[_Node], phones: int) -> Trees:
    """Convert the node objects to arrays, numbering nodes and states in preorder."""
    splits: list[Split] = []
    children: list[list[int]] = []
    links = [0] * len(roots)
    states = itertools.count()
    pending = [(root, links, tree) for tree, root in enumerate(roots)][::-1]
    while pending:
        node, siblings, branch = pending.pop()
        if node.split is None:
            siblings[branch] = ~next(states)
            continue
        siblings[branch] = len(splits)
        splits.append(node.split)
        children.append([0, 0])
        pending += [(node.children[answer], children[-1], answer) for answer in (1, 0)]
    answers = np.zeros((len(splits), max(phones, WORD_POSITION_COUNT)), np.uint8)
    for row, split in zip(answers, splits, strict=True):
        row[: len(split.answers)] = split.answers
    return Trees(
        roots=np.array(links, np.int32).reshape(phones, -1),
        columns=np.array([split.column for split in splits], np.int32),
        answers=answers,
        children=np.array(children, np.int32).reshape(-1, 2),
    )
