from itertools import combinations

import numpy as np
import pytest
from scipy.stats import entropy

from dmhmm.trainer.compress import cluster as clustering
from dmhmm.trainer.compress.cluster import (
    build_hierarchies,
    cluster,
    compute_information,
    renumber_labels,
    sum_by_label,
)


def compute_weighted_entropy(counts):
    return counts.sum() * entropy(counts) if counts.any() else 0.0


def compute_loss(counts, labels):
    merged = [counts[labels == label].sum(axis=0) for label in np.unique(labels)]
    return sum(map(compute_weighted_entropy, merged)) - sum(map(compute_weighted_entropy, counts))


def merge_naively(counts, groups):
    """Yield the labels and the cost after each merge, comparing all pairs afresh every time."""
    labels = np.arange(len(counts))
    while True:
        pairs = [(a, b) for a, b in combinations(np.unique(labels), 2) if groups[a] == groups[b]]
        if not pairs:
            return
        sums = np.array([counts[labels == label].sum(axis=0) for label in range(len(counts))])
        p, q = sums[np.array(pairs).T]
        cost = sum(
            s * x.sum(axis=1) * entropy(x, axis=1) for s, x in [(1, p + q), (-1, p), (-1, q)]
        )
        a, b = pairs[cost.argmin()]
        labels[labels == b] = a
        yield renumber_labels(labels), cost.min()


def sample_counts(seed, items, outcomes):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(outcomes, 0.4), items) * rng.gamma(1, 50, (items, 1))


def sample_gaussian_counts(seed, items):
    """Counts like discretised Gaussians."""
    rng = np.random.default_rng(seed)
    cells, means = rng.normal(0, 1.5, (16, 2)), rng.standard_normal((items, 1, 2))
    shape = np.exp(-((cells - means) ** 2).sum(axis=2) / rng.uniform(0.5, 2, (items, 1)))
    return shape / shape.sum(axis=1, keepdims=True) * rng.gamma(2, 30, (items, 1))


@pytest.mark.parametrize("seed", range(6))
def test_build_hierarchies_matches_naive_agglomeration(seed):
    counts = sample_counts(seed, 10 + 7 * seed, 2 + 3 * seed)
    counts[:, 1:] *= counts[:, 1:] > 0.5  # exact zeros
    (merges,) = build_hierarchies([counts])
    for step, (labels, cost) in enumerate(merge_naively(counts, np.zeros(len(counts)))):
        assert merges.costs[step] == pytest.approx(cost, abs=1e-7)
        if cost > 1e-7:
            assert np.array_equal(merges.get_labels(len(counts) - step - 1), labels)
    assert merges.costs.sum() == pytest.approx(compute_information(counts))


@pytest.mark.parametrize("seed", range(3))
def test_cluster_with_groups_matches_naive_agglomeration(seed):
    counts = sample_counts(seed, 30, 5)
    groups = np.random.default_rng(seed).choice([7, 2, 40], 30)
    for labels, _ in merge_naively(counts, groups):
        actual = cluster(counts, clusters=labels.max() + 1, groups=groups, refine=False)
        assert np.array_equal(actual, labels)
    assert np.array_equal(cluster(counts, clusters=1, groups=groups), renumber_labels(groups))


@pytest.mark.parametrize("fraction", [0.02, 0.2, 0.7])
def test_cluster_stops_at_last_merge_within_info_lost(fraction):
    counts = sample_counts(1, 60, 8)
    allowed = fraction * compute_loss(counts, np.zeros(60))
    labels = cluster(counts, info_lost=fraction, refine=False)
    assert compute_loss(counts, labels) <= allowed
    assert compute_loss(counts, cluster(counts, clusters=labels.max(), refine=False)) > allowed


def test_cluster_refinement_lowers_loss_and_keeps_cluster_count():
    counts = sample_gaussian_counts(0, 400)
    refined = cluster(counts, clusters=20)
    assert len(set(refined)) == 20
    assert compute_loss(counts, refined) < compute_loss(
        counts, cluster(counts, clusters=20, refine=False)
    )


@pytest.mark.parametrize("clusters", [32, 256, 800])
def test_cluster_by_blocks_is_close_to_exact(clusters, monkeypatch):
    counts = sample_gaussian_counts(1, 2000)
    divided = cluster(counts, clusters=clusters)
    monkeypatch.setattr(clustering, "MAX_EXACT_ITEMS", len(counts))
    exact = cluster(counts, clusters=clusters, refine=False)
    assert len(set(divided)) == clusters
    assert compute_loss(counts, divided) < 1.1 * compute_loss(counts, exact)


def test_build_hierarchies_by_blocks_reports_true_costs():
    counts = sample_gaussian_counts(2, 1800)
    (merges,) = build_hierarchies([counts])
    for clusters in (1, 50, 500, 1500):
        expected = compute_loss(counts, merges.get_labels(clusters))
        assert merges.costs[: 1800 - clusters].sum() == pytest.approx(expected)


@pytest.mark.parametrize("items", [1, 5, 700])
@pytest.mark.parametrize("value", [0.0, 3.0])
def test_cluster_handles_empty_and_identical_items(items, value):
    assert len(set(cluster(np.full((items, 4), value), clusters=3))) == min(items, 3)


def test_sum_by_label_adds_rows():
    sums = sum_by_label(np.array([1, 0, 1]), np.array([[1.0, 2], [3, 4], [5, 6]]))
    assert sums.tolist() == [[3, 4], [6, 8]]


@pytest.mark.parametrize(
    ("counts", "settings"),
    [
        ([[1, 2]], {}),
        ([[1, 2]], {"clusters": 1, "info_lost": 0.1}),
        ([[1, 2]], {"clusters": 0}),
        ([[1, 2]], {"info_lost": 1.5}),
        ([[1, -2]], {"clusters": 1}),
        ([[1, np.nan]], {"clusters": 1}),
    ],
)
def test_cluster_rejects_invalid_arguments(counts, settings):
    with pytest.raises(ValueError):
        cluster(counts, **settings)


def test_build_hierarchies_is_independent_of_the_batch():
    rng = np.random.default_rng(0)
    shapes = [(20, 9), (20, 14), (1, 3), (7, 9), (20, 2), (600, 5), (20, 16), (2, 1)]
    sets = [rng.gamma(0.5, 100, shape) for shape in shapes]
    for counts, merges in zip(sets, build_hierarchies(sets), strict=True):
        (expected,) = build_hierarchies([counts])
        np.testing.assert_array_equal(merges.pairs, expected.pairs)
        np.testing.assert_allclose(merges.costs, expected.costs, atol=1e-6)
