"""Dense forward-backward against the enumeration of all paths."""

from itertools import product

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the torch extra")

from dmhmm.trainer.network import sequence  # noqa: E402

STATE_COUNT, CHUNK_FRAMES = 4, 4


def enumerate_posteriors(scores, transitions, allowed_states):
    posteriors, frames = np.zeros_like(scores), np.arange(len(scores))
    for path in map(np.array, product(*allowed_states)):
        weight = np.exp(scores[frames, path].sum()) * transitions[path[:-1], path[1:]].prod()
        posteriors[frames, path] += weight
    return posteriors / posteriors.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(3))
def test_posteriors_match_enumeration(seed, monkeypatch):
    monkeypatch.setattr(sequence, "CHUNK_FRAMES", CHUNK_FRAMES)
    rng, step, tolerance = (
        np.random.default_rng(seed),
        sequence.SUBSAMPLING,
        sequence.TOLERANCE_FRAMES,
    )
    labels = np.sort(rng.integers(STATE_COUNT, size=(2, 2 * CHUNK_FRAMES * step + 3)))
    counts = rng.integers(4, size=(STATE_COUNT, STATE_COUNT)) + np.eye(STATE_COUNT)
    scores = 2 * rng.standard_normal((2, 2 * CHUNK_FRAMES, STATE_COUNT))
    is_labelled = rng.random(scores.shape[:2]) < 0.8
    candidates, numerator, denominator = sequence.StateBigram(
        torch.tensor(counts)
    ).compute_posteriors(*map(torch.tensor, (scores, labels, is_labelled)))
    numerator = torch.zeros_like(denominator).scatter_add(2, candidates, numerator)

    transitions = counts / counts.sum(axis=1, keepdims=True) + sequence.LEAK_PROBABILITY
    for scene, start in product(range(2), (0, CHUNK_FRAMES)):
        frames = np.arange(start, start + CHUNK_FRAMES)
        chunk = scores[scene, frames] * is_labelled[scene, frames, None]
        near = [{*labels[scene, max(t - tolerance, 0) : t + tolerance + 1]} for t in frames * step]
        for actual, allowed in (numerator, near), (denominator, [range(STATE_COUNT)] * len(near)):
            expected = enumerate_posteriors(chunk, transitions, allowed)
            assert np.allclose(actual[scene, frames], expected, atol=1e-6)


def test_count_transitions_pairs_the_scored_frames_of_each_scene():
    counts = sequence.count_transitions(torch.tensor([[0, 0, 1, 2], [2, 2, 2, 2]]), 3)
    assert counts.tolist() == [[0, 1, 1], [0, 0, 0], [0, 0, 2]]
