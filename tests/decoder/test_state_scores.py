"""The dense and pooled scorers against NumPy and each other."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from dmhmm.decoder import Recognizer
from dmhmm.decoder.compiler import I16, U8, cast_pointer, enable_checks, kernel, load_pointer
from dmhmm.decoder.scoring import DenseScorer, pooled
from dmhmm.decoder.scoring.log_add import NO_COMPONENT
from dmhmm.formats.blob import pack_blob
from tests.decoder.blobs import (
    make_blob,
    make_front_end,
    make_random_acoustics,
    make_random_blob,
    make_speech_samples,
    make_word_graph,
)

TABLE_SHAPES = {
    "pooled": {},
    "untied": {"rows": None},
    "wide pools": {"rows": 300},
    "mixture lists": {"lists": True, "components": 4},
    "untied with lists": {"lists": True, "rows": None, "components": 12},
    "many states per genone": {"genones": 3, "components": 128},
    "many genones": {"states": 201, "genones": 150},
    "one component": {"components": 1},
    "one component, wide": {"components": 1, "rows": 300, "lists": True},
    "one component, untied": {"components": 1, "rows": None},
    "high costs": {"max_cost": 256},
}


@kernel
def score_with_pooled_scorer(
    blob: U8, memory: U8, leaves: U8, order: I16, count: int, output: I16
) -> None:
    scorer = cast_pointer(memory, pooled.Scorer)
    pooled.init_scorer(scorer, blob)
    pooled.begin_frame(scorer, leaves)
    for index in range(count):
        output[order[index]] = pooled.get_state_cost(
            scorer, load_pointer(scorer.scores, I16), order[index]
        )


def make_random_leaves(rng, counts, frames=20):
    return rng.integers(counts, size=(frames, len(counts))).astype(np.uint8)


def compute_component_costs(acoustics, leaves):
    """Return costs of shape (frames, states, components), infinite for unlisted components."""
    total = 0
    for i, (table, redirect) in enumerate(zip(acoustics.tables, acoustics.redirects, strict=True)):
        rows = slice(None) if acoustics.pool_index is None else acoustics.pool_index[:, i]
        total = total + table[redirect[leaves[:, i]]][:, rows].astype(float)
    total = total.reshape(len(leaves), -1, acoustics.weights.shape[1])
    if acoustics.mixture_lists is not None:
        total[~acoustics.mixture_lists[acoustics.redirects[0][leaves[:, 0]]]] = np.inf
    return total[:, acoustics.genones] + acoustics.weights


@pytest.mark.parametrize("shape", TABLE_SHAPES)
def test_dense_scorer_matches_log_add_rule_and_logsumexp(shape):
    rng = np.random.default_rng(0)
    counts = rng.choice([2, 16, 256], size=rng.integers(1, 41)).tolist()
    acoustics = make_random_acoustics(rng, counts, **TABLE_SHAPES[shape])
    leaves = make_random_leaves(rng, counts)
    costs = compute_component_costs(acoustics, leaves)
    expected = np.full(costs.shape[:2], float(NO_COMPONENT))
    for cost in costs.transpose(2, 0, 1):
        correction = np.maximum(54 - np.abs(expected - cost), 0) ** 2 // 256
        expected = np.minimum(expected, cost) - correction
    with enable_checks():
        assert np.array_equal(DenseScorer(acoustics).score_frames(leaves), expected)
    scores = DenseScorer(acoustics).score_frames(leaves)
    assert np.array_equal(scores, expected)
    listed = np.isfinite(costs).any(axis=2)
    error = scores[listed] + 16 * logsumexp(-costs[listed] / 16, axis=1)
    assert np.abs(error).mean() < 3


@pytest.mark.parametrize("shape", TABLE_SHAPES)
def test_pooled_scorer_matches_dense_scorer(shape):
    rng = np.random.default_rng(1)
    acoustics = make_random_acoustics(rng, **TABLE_SHAPES[shape])
    blob = pack_blob(make_blob(acoustics, make_word_graph([[1]]), 1))
    leaves = make_random_leaves(rng, make_front_end().leaf_counts)
    for frame, expected in zip(leaves, DenseScorer(acoustics).score_frames(leaves), strict=True):
        order, scores = rng.permutation(len(expected)).astype(np.int16), np.zeros_like(expected)
        with enable_checks():
            score_with_pooled_scorer(
                blob, np.zeros(4096, np.uint8), frame, order, len(order), scores
            )
        assert np.array_equal(scores, expected)


@pytest.mark.parametrize("lists", [False, True])
def test_dense_scorer_handles_one_component_per_state(lists):
    rng = np.random.default_rng(3)
    shared = make_random_acoustics(rng, states=70, genones=70, components=1, lists=lists)
    acoustics = replace(shared, genones=np.arange(70, dtype=np.uint16))
    leaves = make_random_leaves(rng, make_front_end().leaf_counts)
    expected = np.minimum(compute_component_costs(acoustics, leaves)[..., 0], NO_COMPONENT)
    with enable_checks():
        assert np.array_equal(DenseScorer(acoustics).score_frames(leaves), expected)


def test_dense_scorer_is_invariant_to_pooling():
    rng = np.random.default_rng(2)
    tied = make_random_acoustics(rng)
    tables = tuple(table[:, tied.pool_index[:, i]] for i, table in enumerate(tied.tables))
    leaves = make_random_leaves(rng, make_front_end().leaf_counts)
    untied = replace(tied, tables=tables, pool_index=None)
    assert np.array_equal(
        DenseScorer(tied).score_frames(leaves), DenseScorer(untied).score_frames(leaves)
    )


@pytest.mark.parametrize("expand", [True, False])
def test_scorers_apply_leaf_redirection(expand):
    blob = make_random_blob()
    tables, redirects = blob.acoustics.tables, blob.acoustics.redirects

    def compute_cost(tables, redirects):
        acoustics = replace(blob.acoustics, tables=tuple(tables), redirects=tuple(redirects))
        data = pack_blob(replace(blob, acoustics=acoustics))
        return Recognizer(data, expand=expand).decode(make_speech_samples()).cost

    expanded = [table[redirect] for table, redirect in zip(tables, redirects, strict=True)]
    identity = [np.arange(len(redirect), dtype=np.uint8) for redirect in redirects]
    assert compute_cost(expanded, identity) == compute_cost(tables, redirects)
    assert compute_cost(tables, [redirect[::-1] for redirect in redirects]) != compute_cost(
        tables, redirects
    )


def test_dense_scorer_rejects_invalid_leaves():
    scorer = DenseScorer(make_random_acoustics(np.random.default_rng(0), [4, 4]))
    for leaves in [[0, 4]], [[0, 0, 0]]:
        with pytest.raises(ValueError, match="leaves below"):
            scorer.score_frames(np.array(leaves, np.uint8))
