"""Data-driven phone clustering, which replaces language-specific question sets."""

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.trees import statistics
from dmhmm.trainer.trees.decision_trees import CENTER, WORD_POSITION_COUNT
from dmhmm.trainer.trees.statistics import ContextStats


def build_phone_questions(stats: ContextStats) -> NDArray[np.bool_]:
    """Return a (questions, phones) mask: each single phone and each cluster of similar phones.

    Phones are clustered by all their states, by the first and by the last, because coarticulation
    depends mostly on the adjacent state.
    """
    seen, embeddings = _embed_phones(stats)
    sets = [np.eye(stats.phones, dtype=bool)]
    for view in (embeddings, embeddings[:, 0], embeddings[:, -1]):
        for method in ("ward", "complete"):
            clusters = list(sets[0][seen])
            for first, second in _compute_linkage(view, method):
                clusters.append(clusters[first] | clusters[second])
            sets.append(np.array(clusters, bool).reshape(-1, stats.phones))
    return np.unique(np.concatenate(sets), axis=0)


def build_word_position_questions() -> NDArray[np.bool_]:
    """Return a (questions, WORD_POSITION_COUNT) mask of all binary partitions of word positions."""
    masks = np.arange(1, 2 ** (WORD_POSITION_COUNT - 1))
    return (masks[:, None] >> np.arange(WORD_POSITION_COUNT)) % 2 == 1


def cluster_phones(stats: ContextStats, count: int) -> NDArray[np.int32]:
    """Return each phone's cluster index, below `count`. Phones with no frames get index 0."""
    seen, embeddings = _embed_phones(stats)
    cluster = np.arange(len(seen))
    for step, pair in enumerate(_compute_linkage(embeddings, "ward")[: max(len(seen) - count, 0)]):
        cluster[np.isin(cluster, pair)] = len(seen) + step
    classes = np.zeros(stats.phones, np.int32)
    classes[seen] = np.unique(cluster, return_inverse=True)[1]
    return classes


def _embed_phones(stats: ContextStats) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the phones that have frames, and their (phones, positions, 2 D) Gaussians.

    Means and log variances are scaled so that squared distance follows the Fisher metric.
    """
    moments = stats.stack_moments()
    pooled = np.zeros((stats.phones, *moments.shape[1:]))
    np.add.at(pooled, stats.contexts[:, CENTER], moments)
    seen = np.flatnonzero(pooled[..., 0].sum(axis=1) > 0)
    counts = pooled[seen, :, :1]
    mean, variance = statistics.compute_mean_and_variance(pooled[seen])
    variance = np.maximum(variance, statistics.compute_variance_floor(moments))
    within = (counts * variance).sum(axis=(0, 1)) / max(counts.sum(), 1e-10)
    return seen, np.concatenate([mean / np.sqrt(within), np.log(variance) / np.sqrt(2)], axis=-1)


def _compute_linkage(points: NDArray[np.float64], method: str) -> NDArray[np.intp]:
    """Return the (n - 1, 2) clusters that merge at each step; step i makes cluster n + i."""
    from scipy.cluster.hierarchy import linkage  # slow to import, and export needs only Trees

    if len(points) < 2:
        return np.zeros((0, 2), np.intp)
    return linkage(points.reshape(len(points), -1), method)[:, :2].astype(np.intp)
