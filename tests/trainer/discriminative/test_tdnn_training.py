"""The TDNN's criteria and gradients, its conversion to Gaussians, and its minibatches."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax

from dmhmm.trainer.dataset.shards import ShardData
from dmhmm.trainer.discriminative import tdnn_criteria
from dmhmm.trainer.discriminative.criteria import StateGraphs
from dmhmm.trainer.discriminative.minibatches import Minibatch, perturb_tempo, transfer_alignment
from dmhmm.trainer.discriminative.softmax import convert_to_gaussians, convert_to_softmax
from dmhmm.trainer.discriminative.tdnn import LayerShape, Tdnn
from dmhmm.trainer.hmm.graphs import build_bigram_graph
from dmhmm.trainer.reference import build_gaussian_scorer
from tests.trainer.export.random_model import build_random_model

SHAPES = [LayerShape(3, 1, 16), LayerShape(2, 2, 32), LayerShape(1, 1, 16)]
TIED, STATES, CONTEXT = 30, 58, 2


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def batch(rng):
    cepstra = rng.normal(1, 3, (6 + 2 * CONTEXT, 3, 13)).astype(np.float32)
    states, corpora = (rng.integers(count, size=(6, 3), dtype=np.int32) for count in (TIED, 2))
    return Minibatch(cepstra, states, rng.random((6, 3), "f"), corpora, np.tile([2, 1, 3], (6, 1)))


def make_frame_criterion(weights, balance):
    garbage = np.r_[0, 1, TIED:STATES].astype(np.int32).reshape(-1, 2)
    model = replace(build_random_model(), garbage=garbage, self_loop_probs=np.ones(STATES))
    return tdnn_criteria.FrameCriterion(model, weights, balance)


def make_sequence_criterion(frame_criterion, rng, min_words=2):
    bigram = build_bigram_graph(rng.random((TIED, TIED)), np.ones(TIED))
    priors = rng.normal(size=frame_criterion.output_count).astype(np.float32)
    denominator, self_loop_probs = (
        StateGraphs(bigram, np.arange(TIED, dtype=np.int32)),
        rng.random(STATES, "f"),
    )
    return tdnn_criteria.SequenceCriterion(
        frame_criterion, denominator, self_loop_probs, priors, 0.25, 0.3, min_words
    )


@pytest.fixture
def frame_criterion(rng):
    return make_frame_criterion(100 * rng.random((2, TIED)), 0.5)


@pytest.fixture
def network(batch, frame_criterion, rng):
    return Tdnn(SHAPES, 5, frame_criterion.output_count, batch.cepstra.reshape(-1, 13), rng)


def test_frame_criterion_splits_each_target_with_the_phone_loop(network, batch, rng):
    frame_criterion = make_frame_criterion(rng.random((2, TIED)), 0)
    logits, _ = network.compute_logits(batch.cepstra)
    loop_states = np.where(batch.states < 2, batch.states, batch.states + TIED - 2)
    targets = batch.weights[..., None] * sum(
        weight * np.eye(frame_criterion.output_count)[states]
        for weight, states in ((0.75, batch.states), (0.25, loop_states))
    )
    expected = (targets * log_softmax(logits, axis=2)).sum()
    assert frame_criterion(batch, logits) == pytest.approx(expected, rel=1e-4)
    assert np.allclose(frame_criterion.count_targets(batch), targets.sum(axis=(0, 1)))


@pytest.mark.parametrize(("balance", "expected_ratio"), [(0, 4), (0.5, 2), (1, 1)])
def test_frame_criterion_balance_removes_corpus_priors(balance, expected_ratio):
    """With equal inputs, state 0 is four times as common as state 1 in one corpus only."""
    weights = np.zeros((2, TIED))
    weights[:, :2] = [[8000, 2000], [2000, 8000]]
    frame_criterion, states = make_frame_criterion(weights, balance), np.int32([[0, 0, 0, 0, 1]])
    batch = Minibatch(None, states, np.ones((1, 5), "f"), np.zeros_like(states), None)
    logits = np.zeros(frame_criterion.output_count, "f")
    for _ in range(500):
        gradient = np.tile(logits, (1, 5, 1))
        frame_criterion(batch, gradient)
        logits += gradient.mean(axis=(0, 1))
    assert np.exp(logits[0] - logits[1]) == pytest.approx(expected_ratio, rel=0.03)


@pytest.mark.parametrize("l1_penalty", [0, 0.05])
@pytest.mark.parametrize("use_lf_mmi", [False, True])
def test_tdnn_gradients_match_finite_differences(
    network, batch, frame_criterion, rng, monkeypatch, use_lf_mmi, l1_penalty
):
    monkeypatch.setattr(tdnn_criteria, "_BEAM", 100.0)
    monkeypatch.setattr(tdnn_criteria, "_MIN_POSTERIOR", 0.0)
    criterion = make_sequence_criterion(frame_criterion, rng) if use_lf_mmi else frame_criterion

    def compute_value():
        logits, activations = network.compute_logits(batch.cepstra)
        l1_norm = sum(outputs.sum(dtype=float) for outputs in activations[1 : 2 * len(SHAPES) : 2])
        return criterion(batch, logits) - l1_penalty * l1_norm, logits, activations

    _, logits, activations = compute_value()
    for array, gradient in zip(
        network.parameters, network.compute_gradients(activations, logits, l1_penalty), strict=True
    ):
        step, start, values = np.sign(gradient) * np.float32(1e-4), array.copy(), []
        for sign in (1, -1):
            array[:] = start + sign * step
            values.append(compute_value()[0])
        array[:] = start
        assert (values[0] - values[1]) / 2 == pytest.approx((gradient * step).sum(), rel=0.03)


@pytest.mark.parametrize(("min_words", "expected_chunks"), [(0, [0, 1, 2]), (2, [0, 2]), (4, [])])
def test_sequence_criterion_skips_short_utterances_and_sums_to_zero(
    network, batch, frame_criterion, rng, monkeypatch, min_words, expected_chunks
):
    monkeypatch.setattr(tdnn_criteria, "_MIN_POSTERIOR", 0.02)
    gradient, _ = network.compute_logits(batch.cepstra)
    cross_entropy_gradient = gradient.copy()
    frame_criterion(batch, cross_entropy_gradient, 0.3)
    make_sequence_criterion(frame_criterion, rng, min_words)(batch, gradient)
    assert (
        np.flatnonzero((gradient != cross_entropy_gradient).any(axis=(0, 2))).tolist()
        == expected_chunks
    )
    assert np.allclose(gradient.sum(axis=2), 0, atol=1e-5)


def test_softmax_to_gaussians_conversion_round_trips(network, rng):
    cepstra, lengths = rng.normal(1, 3, (500, 13)).astype(np.float32), np.int32([500])
    for bias in network.parameters[1::2]:
        bias[:] = rng.normal(size=len(bias))
    logits, activations = network.compute_logits(cepstra[:, None])
    softmax, priors = network.parameters[-1], rng.random(logits.shape[2])
    transform, gaussians = convert_to_gaussians(
        network.build_transform(), activations[-2][:, 0], softmax[:-1], softmax[-1], priors
    )
    features = transform.compute_features(cepstra, lengths)[CONTEXT:-CONTEXT]
    costs = build_gaussian_scorer(gaussians, np.arange(len(priors), dtype=np.int32))(features)
    assert np.allclose(log_softmax(costs / -16, axis=1), log_softmax(logits[:, 0], 1), atol=2e-3)
    assert np.allclose(np.corrcoef(features.T), np.eye(5), atol=1e-3)

    restored = Tdnn.from_transform(
        transform, convert_to_softmax(gaussians, len(priors) + 3), 2 * cepstra[:, None]
    )
    restored_log_probs = log_softmax(restored.compute_logits(cepstra[:, None])[0], axis=2)[..., :-3]
    assert np.allclose(restored_log_probs, log_softmax(logits, axis=2), atol=2e-3)


def test_transfer_alignment_maps_frames_and_pads_with_silence():
    states = np.int16([5, 6, 7, 1, 8, 9, 10, 11, 12, -1, -1])
    timing = np.array([[-2, 1], [0, 1], [1, 2], [-1, 1]])
    copy = ShardData(None, np.int32([6, 0, 4, 3]), None, timing)
    actual = transfer_alignment(states, (3, 0, 6, 2), copy, 3).tolist()
    assert actual == [2, 2, 5, 6, 7, 0, 8, 10, 12, 0, -1, -1, -1]


def test_perturb_tempo_drops_frames_evenly():
    kept, lengths = perturb_tempo(np.int32([3, 0, 7, 1]), np.array([1, 2, 1.5, 3]))
    assert (kept.tolist(), lengths.tolist()) == ([0, 1, 2, 3, 4, 6, 7, 9, 10], [3, 0, 5, 1])
