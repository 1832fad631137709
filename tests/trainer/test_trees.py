import itertools

import numpy as np
import pytest

from dmhmm.trainer.trees import ContextStats, build_monophone_trees, cluster_phones, grow_trees
from dmhmm.trainer.trees.growth import find_best_split

DIMS = 4


def accumulate_stats(contexts, frames, phones):
    """`frames` is (contexts, positions, frames, DIMS)."""
    counts = np.full(frames.shape[:2], frames.shape[2], float)
    return ContextStats(contexts, counts, frames.sum(2), (frames**2).sum(2), phones)


def make_random_stats(phones, seen, seed=0):
    rng = np.random.default_rng(seed)
    contexts = np.unique(rng.integers(0, [phones] * 3 + [4], (seen, 4)), axis=0).astype(np.int32)
    phone_means = rng.normal(size=(phones, DIMS))
    means = (
        3 * phone_means[contexts[:, 1]]
        + phone_means[contexts[:, 0]]
        + 0.5 * phone_means[contexts[:, 2]]
    )
    frames = means[:, None, None] + rng.normal(size=(len(contexts), 2, 20, DIMS))
    return accumulate_stats(contexts, frames, phones)


def enumerate_contexts(phones):
    return np.array(list(itertools.product(*[range(phones)] * 3, range(4))), np.int32)


def test_monophone_trees_ignore_context():
    trees = build_monophone_trees(3, 2)
    contexts = enumerate_contexts(3)
    assert trees.state_count == 6
    np.testing.assert_array_equal(trees.lookup_states(contexts), 2 * contexts[:, 1:2] + [0, 1])
    np.testing.assert_array_equal(trees.get_state_roots(), list(np.ndindex(3, 2)))


def test_find_best_split_gain_matches_frame_likelihood():
    rng = np.random.default_rng(1)
    contexts = np.array([[left, 1, 0, 0] for left in range(5)], np.int32)
    frames = rng.normal(rng.normal(size=(5, 1, 1, DIMS)), 2, size=(5, 1, 30, DIMS))
    questions = np.array(list(itertools.product([False, True], repeat=5)))

    def gain(yes):
        variance = frames.reshape(-1, DIMS).var(0)
        parts = [frames[side].reshape(-1, DIMS) for side in (yes, ~yes)]
        return sum(len(part) * np.log(variance / part.var(0)).sum() for part in parts) / 2

    moments = accumulate_stats(contexts, frames, 5).stack_moments()[:, 0]
    split = find_best_split(contexts, moments, {0: questions}, np.full(DIMS, 1e-6), min_frames=1)
    assert split.gain == pytest.approx(gain(split.answers))
    assert split.gain == pytest.approx(max(gain(yes) for yes in questions[1:-1]))


@pytest.mark.parametrize("threshold", ["global", "per-tree"])
def test_grow_trees_reaches_state_count_in_tree_order(threshold):
    stats = make_random_stats(8, 600)
    trees = grow_trees(stats, states=70, threshold=threshold, min_frames=60, word_position=True)
    contexts = enumerate_contexts(8)
    states, roots = trees.lookup_states(contexts), trees.get_state_roots()
    assert trees.state_count == len(np.unique(states)) == 70
    assert roots.tolist() == sorted(roots.tolist())
    assert (roots[states, 0] == contexts[:, 1:2]).all()
    assert (roots[states, 1] == [0, 1]).all()
    assert (states[contexts[:, 1] == 0] == [0, 1]).all()
    assert (
        np.bincount(trees.lookup_states(stats.contexts).ravel(), stats.counts.ravel()).min() >= 60
    )


def test_grow_trees_ties_unseen_triphone_with_similar_ones():
    # Phones 2 to 4 are alike, as are 5 to 7. Phone 1 follows its left neighbour's kind.
    rng = np.random.default_rng(2)
    kind = np.array([0, 0, 5, 5, 5, -5, -5, -5])
    alone = [[0, phone, 0, 3] for phone in (0, *range(2, 8))]
    contexts = np.array(alone + [[left, 1, 0, 2] for left in (2, 3, 5, 6)], np.int32)
    means = kind[contexts[:, 1]] + 0.5 * kind[contexts[:, 0]]
    frames = means[:, None, None, None] + rng.normal(size=(len(contexts), 1, 200, DIMS))
    trees = grow_trees(accumulate_stats(contexts, frames, 8), states=9)
    state = trees.lookup_states(np.array([[left, 1, 0, 2] for left in range(8)], np.int32))[:, 0]
    assert state[2] == state[3] == state[4] != state[5] == state[6] == state[7]
    classes = cluster_phones(accumulate_stats(contexts, frames, 8), 3)
    assert classes[2] == classes[3] == classes[4] != classes[5] == classes[6] == classes[7]


def test_per_tree_threshold_favors_fewer_contexts():
    # Phone 1 gains more from a split, but phone 2 gains more for each context seen.
    rng = np.random.default_rng(3)
    many = [[left, 1, right, 0] for left in (1, 2) for right in range(3)]
    contexts = np.array([*many, [1, 2, 0, 0], [2, 2, 0, 0]], np.int32)
    means = np.where(contexts[:, 1] == 1, 2.0, 3.0) * contexts[:, 0]
    stats = accumulate_stats(
        contexts, rng.normal(means[:, None, None, None], 1, (8, 1, 100, DIMS)), 3
    )
    for threshold, roots in [("global", [0, 1, 1, 2]), ("per-tree", [0, 1, 2, 2])]:
        trees = grow_trees(stats, states=4, threshold=threshold)
        assert trees.get_state_roots()[:, 0].tolist() == roots


def test_grow_trees_uses_word_position_only_if_enabled():
    contexts = np.array([[0, 1, 0, word_position] for word_position in range(4)], np.int32)
    frames = np.random.default_rng(4).normal(size=(4, 1, 100, DIMS))
    frames[[1, 3]] += 4
    stats = accumulate_stats(contexts, frames, 2)
    assert grow_trees(stats, states=3, word_position=False).state_count == 2
    state = grow_trees(stats, states=3, word_position=True).lookup_states(contexts)[:, 0]
    assert state[0] == state[2] != state[1] == state[3]


def test_grow_trees_handles_many_and_unseen_phones():
    stats = make_random_stats(300, 700)
    unseen = np.setdiff1d(np.arange(300), stats.contexts[:, 1])
    trees = grow_trees(stats, states=700, min_frames=10)
    assert len(unseen) and trees.state_count == 700
    assert (np.bincount(trees.get_state_roots()[:, 0])[unseen] == 2).all()
