"""Pooled rows, merged leaves and merged components."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp, rel_entr

from dmhmm.trainer.compress.cluster import cluster, renumber_labels
from dmhmm.trainer.compress.components import merge_components
from dmhmm.trainer.compress.leaves import merge_leaves
from dmhmm.trainer.compress.pools import pool_rows
from dmhmm.trainer.compress.tables import compute_component_occupancy


def get_component_probs(table):
    return np.exp(table.log_probs[table.rows].astype(float))


def test_pool_rows_computes_weighted_means_and_divergence(random_discrete):
    discrete, genones = random_discrete(0)
    frames = compute_component_occupancy(discrete, genones).ravel()
    pooled, report = pool_rows(discrete, genones, ratio=0.75)
    assert (report.before, report.after, report.ratio) == ((48,) * 3, (12,) * 3, 0.75)
    for old, new, nats in zip(discrete.tables, pooled.tables, report.entropy_increase, strict=True):
        for row, log_probs in enumerate(new.log_probs):
            mean = np.average(get_component_probs(old), axis=0, weights=frames * (new.rows == row))
            assert np.exp(log_probs) == pytest.approx(mean, rel=1e-4)
        divergences = rel_entr(get_component_probs(old), get_component_probs(new)).sum(axis=1)
        assert nats == pytest.approx(np.average(divergences, weights=frames), rel=1e-4)


@pytest.mark.parametrize("pools", ["multiple", "related"])
def test_pool_rows_ties_only_within_pools(random_discrete, pools):
    discrete, genones = random_discrete(1)
    classes = np.array([0, 1, 2, 2, 1, 0])
    pool_of = np.tile(np.arange(8), 6) if pools == "multiple" else classes.repeat(8)
    pooled, _ = pool_rows(discrete, genones, pools=pools, classes=classes, rows=12)
    for table in pooled.tables:
        assert len(set(zip(table.rows, pool_of, strict=True))) == len(table.log_probs) == 12


def test_pool_rows_sizes_each_subvector_by_info_lost(random_discrete):
    discrete, genones = random_discrete(2)
    first = discrete.tables[0]
    repeated = replace(first, log_probs=first.log_probs[np.arange(48) % 3])
    discrete = replace(discrete, tables=(repeated, *discrete.tables[1:]))
    _, report = pool_rows(discrete, genones, info_lost=0.05)
    assert report.after[0] == 3
    assert 20 < min(report.after[1:]) <= max(report.after[1:]) < 48


@pytest.mark.parametrize("method", ["leaves", "leaves2"])
def test_merge_leaves_clusters_posteriors_and_preserves_mass(random_discrete, method):
    discrete, genones = random_discrete(3)
    discrete, _ = pool_rows(discrete, genones, rows=20)
    frames = compute_component_occupancy(discrete, genones)
    merged, report = merge_leaves(discrete, genones, method=method, ratio=0.5)
    assert report.after == (8, 4, 16)
    for old, new in zip(discrete.tables, merged.tables, strict=True):
        joint = get_component_probs(old) * frames.reshape(-1, 1)
        if method == "leaves2":
            joint = joint.reshape(6, 8, -1).sum(axis=1)
        assert np.array_equal(new.columns, cluster(joint.T, clusters=joint.shape[1] // 2))
        assert get_component_probs(new) == pytest.approx(
            get_component_probs(old) @ np.eye(new.log_probs.shape[1])[new.columns], rel=1e-4
        )


def test_repeated_clustering_preserves_existing_ties(random_discrete):
    discrete, genones = random_discrete(4)
    once = merge_leaves(pool_rows(discrete, genones, rows=24)[0], genones, ratio=0.25)[0]
    twice = merge_leaves(pool_rows(once, genones, rows=9)[0], genones, ratio=0.5)[0]
    for old, new in zip(once.tables, twice.tables, strict=True):
        assert new.log_probs.shape == (9, old.log_probs.shape[1] // 2)
        assert logsumexp(new.log_probs, axis=1) == pytest.approx(0, abs=1e-5)
        assert len(set(zip(old.rows, new.rows, strict=True))) == 24
        assert len(set(zip(old.columns, new.columns, strict=True))) == old.log_probs.shape[1]


def test_pool_rows_handles_unseen_components_and_unused_rows(random_discrete):
    discrete, genones = random_discrete(5)
    tables = tuple(replace(table, rows=table.rows // 2) for table in discrete.tables)
    unseen = replace(discrete, tables=tables, occupancy=0 * discrete.occupancy)
    pooled, report = pool_rows(unseen, genones, ratio=0.5)
    assert (report.before[0], report.after[0]) == (24, 12)
    assert logsumexp(pooled.tables[0].log_probs, axis=1) == pytest.approx(0, abs=1e-5)


def test_merge_components_preserves_scores_of_duplicates(random_discrete):
    discrete, genones = random_discrete(6)
    duplicates = (np.arange(6)[:, None] * 8 + renumber_labels([3, 1, 1, 0, 2, 3, 0, 2])).ravel()
    discrete = replace(discrete, tables=tuple(replace(t, rows=duplicates) for t in discrete.tables))
    merged, loss = merge_components(discrete, genones, components=4)

    def compute_scores(model):
        sums = sum(table.log_probs[table.rows, :8] for table in model.tables).reshape(6, -1, 8)
        return logsumexp(sums[genones] + model.log_weights[..., None], axis=1)

    assert merged.log_weights.shape == (12, 4)
    assert compute_scores(merged) == pytest.approx(compute_scores(discrete), abs=1e-4)
    assert merged.occupancy.sum(axis=1) == pytest.approx(200)
    assert loss == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    "settings",
    [{}, {"ratio": 0.5, "rows": 3}, {"ratio": 2}, {"rows": 3, "pools": "related"}],
)
def test_pool_rows_rejects_invalid_settings(random_discrete, settings):
    with pytest.raises(ValueError):
        pool_rows(*random_discrete(0), **settings)
