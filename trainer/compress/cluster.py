"""Entropy-based clustering of table rows, leaves, components and genones.

An item is a row of counts over outcomes. Merging items p and q into their sum s costs
`n_s H(s) - n_p H(p) - n_q H(q)` nats: the log-likelihood that their counts lose.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dmhmm.trainer.compress.agglomerate import agglomerate_clusters

Counts = NDArray[np.float64]
Labels = NDArray[np.int32]

#: Up to this many items are agglomerated exactly. More are first divided into blocks.
MAX_EXACT_ITEMS = 512
_BLOCK_ITEMS = 96
#: A batch of agglomerations has about this many counts, which bounds its memory.
_BATCH_COUNTS = 1 << 17
_KMEANS_PASSES = 6
#: K-means compares each item with at most this many clusters, those nearest to its own.
_KMEANS_CLUSTERS = 512
_KMEANS_BATCH = 512
_EPSILON = 1e-300


@dataclass(frozen=True)
class Hierarchy:
    """Merges in order. The first n merges leave `item_count - n` clusters."""

    item_count: int
    #: (merges, 2) an item from each side.
    pairs: NDArray[np.int64]
    #: (merges,) in nats.
    costs: NDArray[np.float64]

    def get_labels(self, clusters: int) -> Labels:
        """Label the items with `clusters` clusters, or the nearest count that the merges reach."""
        pairs = self.pairs[: max(self.item_count - clusters, 0)]
        parent = np.arange(self.item_count)
        parent[pairs[:, 1]] = pairs[:, 0]  # the first of a pair represents both
        while not np.array_equal(parent, grandparent := parent[parent]):
            parent = grandparent
        return renumber_labels(parent)

    def find_cluster_count(self, nats: float) -> int:
        """Return the minimum cluster count whose loss is at most `nats`."""
        return self.item_count - int(np.searchsorted(np.cumsum(self.costs), nats, side="right"))


def cluster(
    counts: ArrayLike,
    *,
    clusters: int | None = None,
    info_lost: float | None = None,
    groups: ArrayLike | None = None,
    refine: bool = True,
) -> Labels:
    """Return a cluster label for each row of (item, outcome) `counts`, in order of appearance.

    Stops at `clusters`, or before losing the fraction `info_lost` of the mutual information between
    items and outcomes. Items of different `groups` never merge. With `refine`, k-means follows.
    """
    return cluster_sets([counts], [clusters], info_lost, [groups], refine=refine)[0]


def cluster_sets(
    count_sets: Sequence[ArrayLike],
    cluster_counts: Sequence[int | None],
    info_lost: float | None,
    group_sets: Sequence[ArrayLike | None],
    *,
    refine: bool = True,
) -> list[Labels]:
    """Return the result of `cluster` for each of `count_sets`. This is faster than a loop."""
    sets = [np.ascontiguousarray(counts, dtype=np.float64) for counts in count_sets]
    if info_lost is not None and not 0 <= info_lost <= 1:
        raise ValueError(f"info_lost must be from 0 to 1, got {info_lost}")
    members = {}
    for index, (items, clusters) in enumerate(zip(sets, cluster_counts, strict=True)):
        if not (np.isfinite(items).all() and (items >= 0).all()):
            raise ValueError("counts must be finite and not negative")
        if (clusters is None) == (info_lost is None):
            raise ValueError("give exactly one of clusters and info_lost")
        if clusters is not None and clusters < 1:
            raise ValueError(f"clusters must be at least 1, got {clusters}")
        if clusters is None or clusters < len(items):
            groups = np.zeros(len(items)) if group_sets[index] is None else group_sets[index]
            members[index] = _group_indices(renumber_labels(np.asarray(groups)))

    parts = iter(build_hierarchies([sets[i][group] for i in members for group in members[i]]))
    label_sets = [np.arange(len(items), dtype=np.int32) for items in sets]
    for index, group_members in members.items():
        items, clusters = sets[index], cluster_counts[index]
        merges = _interleave_hierarchies(group_members, [next(parts) for _ in group_members])
        if info_lost is not None:
            max_loss = info_lost * compute_information(items) * (1 + 1e-9)
            clusters = merges.find_cluster_count(max_loss)
        assert clusters is not None
        labels = merges.get_labels(clusters)
        for group in group_members if refine else ():
            labels[group] = refine_kmeans(items[group], labels[group])
        label_sets[index] = renumber_labels(labels)
    return label_sets


def build_hierarchies(sets: Sequence[Counts]) -> list[Hierarchy]:
    """Agglomerate each set of (item, outcome) counts to one cluster, exactly up to MAX_EXACT_ITEMS.

    Larger sets are partitioned into blocks of similar items. The lowest-cost two thirds of the
    within-block merges are applied, and the remaining clusters are processed recursively.
    """
    blocks = {
        index: _partition_items(counts, _BLOCK_ITEMS)
        for index, counts in enumerate(sets)
        if len(counts) > MAX_EXACT_ITEMS
    }
    if not blocks:
        return _build_exact_hierarchies(sets)
    parts = iter(_build_exact_hierarchies([sets[i][block] for i in blocks for block in blocks[i]]))
    first_merges, reduced_sets = {}, list(sets)
    for index, members in blocks.items():
        within = _interleave_hierarchies(members, [next(parts) for _ in members])
        first_merges[index], reduced_sets[index] = _reduce_to_third(sets[index], within)
    hierarchies = build_hierarchies(reduced_sets)
    for index, first in first_merges.items():
        representatives = np.delete(np.arange(first.item_count), first.pairs[:, 1])
        pairs = np.concatenate([first.pairs, representatives[hierarchies[index].pairs]])
        costs = np.concatenate([first.costs, hierarchies[index].costs])
        hierarchies[index] = Hierarchy(first.item_count, pairs, costs)
    return hierarchies


def refine_kmeans(counts: Counts, labels: NDArray[np.integer]) -> NDArray[np.integer]:
    """Reassign each item to its maximum-likelihood cluster. No cluster is emptied."""
    label_values, assignments = np.unique(labels, return_inverse=True)
    if len(label_values) > _KMEANS_CLUSTERS:
        for block in _partition_items(sum_by_label(assignments, counts), _KMEANS_CLUSTERS):
            mask = np.isin(assignments, block)
            assignments[mask] = refine_kmeans(counts[mask], assignments[mask])
        return label_values[assignments]
    margin = 1e-9 * counts.sum(axis=1)  # ignores thread-dependent rounding differences
    for _ in range(_KMEANS_PASSES):
        log_centroids = np.log(normalize_rows(sum_by_label(assignments, counts)) + _EPSILON)
        batches = np.split(counts, range(_KMEANS_BATCH, len(counts), _KMEANS_BATCH))
        best = np.concatenate([(batch @ log_centroids.T).argmax(axis=1) for batch in batches])
        gains = np.einsum("ij,ij->i", counts, log_centroids[best] - log_centroids[assignments])
        moves = gains > margin
        moves &= np.bincount(assignments[~moves], minlength=len(label_values))[assignments] > 0
        if not moves.any():
            break
        assignments[moves] = best[moves]
    return label_values[assignments]


def sum_by_label(labels: NDArray[np.integer], counts: NDArray[np.floating]) -> Counts:
    """Add up the rows of `counts` that have the same label."""
    width, label_count = int(np.prod(counts.shape[1:])), int(labels.max()) + 1
    cells = labels.astype(np.intp)[:, None] * width + np.arange(width)
    sums = np.bincount(cells.ravel(), counts.ravel(), label_count * width)
    return sums.astype(np.float64, copy=False).reshape(label_count, *counts.shape[1:])


def renumber_labels(labels: ArrayLike) -> Labels:
    """Number the distinct labels from 0, in order of appearance."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first)).astype(np.int32)[inverse]


def normalize_rows(counts: Counts) -> Counts:
    """Scale each row to sum to one. Empty rows stay zero."""
    return counts / (counts.sum(axis=-1, keepdims=True) + _EPSILON)


def compute_entropies(counts: Counts) -> NDArray[np.float64]:
    """Return n H of each row, in nats."""
    return -(counts * np.log(normalize_rows(counts) + _EPSILON)).sum(axis=-1)


def compute_information(counts: Counts) -> float:
    """Return n times the mutual information of item and outcome: the cost of merging all items."""
    return float(compute_entropies(counts.sum(axis=0)) - compute_entropies(counts).sum())


def _reduce_to_third(counts: Counts, within: Hierarchy) -> tuple[Hierarchy, Counts]:
    """Return the first merges of `within` that leave a third of the items, and their counts."""
    merge_count = 2 * len(counts) // 3
    merges = Hierarchy(len(counts), within.pairs[:merge_count], within.costs[:merge_count])
    labels = merges.get_labels(len(counts) - merge_count)
    return merges, sum_by_label(labels, counts)[np.delete(labels, merges.pairs[:, 1])]


def _build_exact_hierarchies(sets: Sequence[Counts]) -> list[Hierarchy]:
    """Agglomerate in batches of equal item count, padding similar outcome counts with zeros."""
    indices_by_shape, hierarchies = defaultdict(list), {}
    for index, counts in enumerate(sets):
        indices_by_shape[len(counts), (counts.shape[1] - 1).bit_length()].append(index)
    for (item_count, _), indices in indices_by_shape.items():
        width = max(sets[index].shape[1] for index in indices)
        batch_size = max(_BATCH_COUNTS // (item_count * max(width, 8)), 1)
        for start in range(0, len(indices), batch_size):
            batch = indices[start : start + batch_size]
            items = np.zeros((len(batch), item_count, width))
            for padded, index in zip(items, batch, strict=True):
                padded[:, : sets[index].shape[1]] = sets[index]
            for index, pairs, costs in zip(batch, *agglomerate_clusters(items), strict=True):
                hierarchies[index] = Hierarchy(item_count, pairs, costs)
    return [hierarchies[index] for index in range(len(sets))]


def _group_indices(labels: Labels) -> list[NDArray[np.intp]]:
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def _interleave_hierarchies(members: list[NDArray[np.intp]], parts: list[Hierarchy]) -> Hierarchy:
    """Combine the hierarchies of disjoint item sets in order of merge cost."""
    pairs = np.concatenate([items[part.pairs] for items, part in zip(members, parts, strict=True)])
    costs = np.concatenate([part.costs for part in parts])
    # A merge can cost less than an earlier merge that it depends on.
    sort_keys = np.concatenate([np.maximum.accumulate(part.costs) for part in parts])
    order = np.argsort(sort_keys, kind="stable")
    return Hierarchy(sum(map(len, members)), pairs[order], costs[order])


def _partition_items(counts: Counts, max_items: int) -> list[NDArray[np.intp]]:
    """Bisect the items recursively along their principal axis into blocks of at most `max_items`.

    Between square roots of distributions, Euclidean distance approximates the merge cost.
    """
    roots = np.sqrt(normalize_rows(counts))
    blocks, pending = [], [np.arange(len(counts))]
    while pending:
        block = pending.pop()
        if len(block) <= max_items:
            blocks.append(block)
            continue
        centered = roots[block] - roots[block].mean(axis=0)
        position = np.einsum("ij,j->i", centered, centered[np.abs(centered).sum(axis=1).argmax()])
        for _ in range(3):  # power iteration; einsum's sums do not depend on threads
            axis = np.einsum("i,ij->j", position / (np.abs(position).max() + _EPSILON), centered)
            position = np.einsum("ij,j->i", centered, axis)
        pending += np.array_split(block[np.argsort(position, kind="stable")], 2)
    return blocks
