from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from dmhmm.trainer.compress.budget import count_mixture_bytes, shrink, smallest_bytes
from dmhmm.trainer.compress.cluster import compute_information
from dmhmm.trainer.compress.leaves import merge_leaves
from dmhmm.trainer.compress.pools import pool_rows
from dmhmm.trainer.compress.tables import compute_component_occupancy, compute_row_counts


def compute_total_information(discrete, genones):
    frames = compute_component_occupancy(discrete, genones)
    return sum(compute_information(compute_row_counts(table, frames)) for table in discrete.tables)


def test_count_mixture_bytes_uses_index_width(random_discrete):
    discrete, genones = random_discrete(0, genones=40)
    assert count_mixture_bytes(discrete) == 640 + 320 * 56
    assert count_mixture_bytes(pool_rows(discrete, genones, rows=256)[0]) == 640 + 256 * 56 + 960
    assert count_mixture_bytes(pool_rows(discrete, genones, rows=257)[0]) == 640 + 257 * 56 + 1920


@pytest.mark.parametrize("rows", [320, 100])
def test_shrink_meets_and_nearly_fills_budget(random_discrete, rows):
    discrete, genones = random_discrete(1, genones=40)
    discrete, _ = pool_rows(discrete, genones, rows=rows)
    for budget in np.geomspace(
        smallest_bytes(discrete), count_mixture_bytes(discrete) - 1, 9
    ).round():
        small = shrink(discrete, genones, max_bytes=int(budget))
        assert 0.9 * budget < count_mixture_bytes(small) <= budget
        for table in small.tables:
            assert len(table.rows) == 40 * small.log_weights.shape[1]
            assert logsumexp(table.log_probs, axis=1) == pytest.approx(0, abs=1e-5)


def test_smallest_bytes_is_tight(random_discrete):
    discrete, genones = random_discrete(2, components=12)
    min_bytes = smallest_bytes(discrete)
    assert shrink(discrete, genones, max_bytes=min_bytes).log_weights.shape == (12, 4)
    with pytest.raises(ValueError, match=str(min_bytes)):
        shrink(discrete, genones, max_bytes=min_bytes - 1)


def test_shrink_keeps_model_within_budget_unchanged(random_discrete):
    discrete, genones = random_discrete(3)
    same = shrink(discrete, genones, max_bytes=count_mixture_bytes(discrete))
    for old, new in zip(discrete.tables, same.tables, strict=True):
        assert np.array_equal(old.log_probs[old.rows], new.log_probs[new.rows])


def test_shrink_allocates_bytes_by_information(random_discrete):
    discrete, genones = random_discrete(4, genones=20, leaves=(16, 16, 16))
    low_information = discrete.tables[1]
    low_information = replace(
        low_information, log_probs=low_information.log_probs[np.arange(160) % 2]
    )
    discrete = replace(discrete, tables=(discrete.tables[0], low_information, discrete.tables[2]))
    even = merge_leaves(pool_rows(discrete, genones, rows=40)[0], genones, ratio=0.25)[0]
    small = shrink(discrete, genones, max_bytes=count_mixture_bytes(even))
    assert len(small.tables[1].log_probs) == 2
    assert compute_total_information(small, genones) > 1.05 * compute_total_information(
        even, genones
    )


def test_shrink_merges_duplicate_components(random_discrete):
    discrete, genones = random_discrete(5, genones=20)
    duplicates = tuple(replace(t, log_probs=t.log_probs[t.rows // 2]) for t in discrete.tables)
    assert shrink(discrete, genones, max_bytes=4000).log_weights.shape[1] == 8
    assert (
        shrink(replace(discrete, tables=duplicates), genones, max_bytes=4000).log_weights.shape[1]
        == 4
    )


def test_count_mixture_bytes_omits_index_for_permuted_rows(random_discrete):
    discrete, genones = random_discrete(6)
    reversed_rows = replace(
        discrete, tables=tuple(replace(t, rows=t.rows[::-1]) for t in discrete.tables)
    )
    assert count_mixture_bytes(reversed_rows) == count_mixture_bytes(discrete)
    budget = count_mixture_bytes(discrete) - 1
    assert count_mixture_bytes(shrink(reversed_rows, genones, max_bytes=budget)) <= budget
