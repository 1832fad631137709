"""The backward pass against finite differences of criteria computed by a dense forward pass."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax

from dmhmm.trainer.discriminative.basis import Basis
from dmhmm.trainer.discriminative.criteria import (
    AcousticScores,
    StateGraphs,
    add_cross_entropy,
    add_phone_loop_gradient,
    compute_isolated_objective,
    compute_sequence_objective,
)
from dmhmm.trainer.discriminative.table_network import TableNetwork
from dmhmm.trainer.hmm.forward_backward import make_spans
from dmhmm.trainer.hmm.graphs import build_bigram_graph, build_transcript_graphs
from dmhmm.trainer.trees import build_monophone_trees
from tests.trainer.export.random_model import build_random_model
from tests.trainer.hmm.random_tables import LEAVES, compute_component_scores, make_random_tables

SCALE = 0.6
GENONES = np.array([1, 1, 0, 2, 2, 0], np.int32)
SPANS = make_spans(np.array([7, 9, 6], np.int32))
LABELS = np.arange(3, dtype=np.int32)


class Case:
    """Three utterances, each of its nodes class, and a model with tied rows and merged leaves."""

    def __init__(self):
        rng, trees = np.random.default_rng(0), build_monophone_trees(3, 2)
        discrete = make_random_tables(rng, GENONES, components=3, subvectors=2)
        self_loop_probs = rng.uniform(0.3, 0.8, 6).astype(np.float32)
        self.model = build_random_model(
            discrete=discrete, genones=GENONES, self_loop_probs=self_loop_probs, trees=trees
        )
        self.leaves = rng.integers(LEAVES, size=(22, 2)).astype(np.uint8)
        graphs = build_transcript_graphs([[[[1]]], [[[2, 1], [2]]], [[[1]], [[2]]]], 2)
        self.words = StateGraphs(graphs, graphs.get_states(trees))
        loop = build_bigram_graph(rng.random((6, 6)), rng.random(6))
        self.loop = StateGraphs(loop, np.arange(6, dtype=np.int32))
        self.basis = Basis(discrete, self_loop_probs, quadratic_scale=0.5, cell_scale=1.0)
        self.parameters = self.basis.apply_offsets(
            rng.normal(0, 0.1, self.basis.size).astype(np.float32)
        )

    def compute_scores(self, parameters, normalized):
        *tables, weights = (
            p - normalized * logsumexp(p, axis=1, keepdims=True) for p in parameters[:-1]
        )
        original = self.model.discrete
        tables = [replace(t, log_probs=p) for t, p in zip(original.tables, tables, strict=True)]
        discrete = replace(original, tables=tables, log_weights=weights)
        return logsumexp(compute_component_scores(discrete, GENONES, self.leaves), axis=2)

    def compute_value(self, parameters, criterion):
        scores, self_loop_probs = (
            self.compute_scores(parameters, criterion == "ml"),
            expit(parameters[-1][:, 0]),
        )
        utterances = [scores[first : first + length] for first, length, _ in SPANS]
        outputs = np.array(
            [
                [compute_forward_score(self.words, k, u, self_loop_probs) for k in LABELS]
                for u in utterances
            ]
        )
        if criterion == "ml":
            return outputs.trace()
        if criterion == "lattice-free":
            return outputs.trace() - sum(
                compute_forward_score(self.loop, 0, u, self_loop_probs) for u in utterances
            )
        posteriors = softmax(outputs, axis=1)
        if criterion == "mmi":
            return np.log(3 * posteriors).trace()
        return -0.5 * ((np.eye(3) - posteriors) ** 2).sum()

    def make_acoustics(self, network):
        scores = self.compute_scores(self.parameters, network.normalized).astype(
            np.float32, order="C"
        )
        return AcousticScores(
            scores, network.self_loop_probs, SPANS, SCALE, beam=70.0, min_posterior=0.0
        )

    def compute_gradients(self, criterion):
        network = TableNetwork(self.model, self.parameters, normalized=criterion == "ml")
        acoustics = self.make_acoustics(network)
        if criterion == "lattice-free":
            numerator = acoustics.compute_posteriors(self.words, SPANS)
            objective = compute_sequence_objective(acoustics, numerator, self.loop, boost=0.0)
        else:
            objective = compute_isolated_objective(acoustics, self.words, LABELS, criterion)
        gradients = network.backpropagate_scores(self.leaves, objective, threshold=0.0)
        return objective.value, network.sum_gradients([gradients])


def compute_forward_score(paths, graph, scores, self_loop_probs):
    graphs, states = paths
    transitions = np.diag(self_loop_probs[states] ** SCALE)
    exit_probs = (1 - self_loop_probs[states[graphs.get_arc_sources()]]) ** SCALE
    np.add.at(transitions, (graphs.get_arc_sources(), graphs.targets), exit_probs * graphs.probs)
    nodes = slice(*graphs.first_nodes[graph : graph + 2])
    emissions = np.exp(SCALE * scores[:, states[nodes]])
    alpha = graphs.starts[nodes] * emissions[0]
    for frame in emissions[1:]:
        alpha = alpha @ transitions[nodes, nodes] * frame
    return np.log(alpha[graphs.remaining[nodes] == 0].sum())


def compute_finite_differences(function, array, step=1e-5):
    perturbations = step * np.eye(array.size).reshape(-1, *array.shape)
    gradients = [
        (function(array + delta) - function(array - delta)) / (2 * step) for delta in perturbations
    ]
    return np.reshape(gradients, array.shape)


@pytest.fixture(scope="module")
def case():
    return Case()


@pytest.mark.parametrize("criterion", ["ml", "mmi", "mmse", "lattice-free"])
def test_table_gradients_match_finite_differences(case, criterion):
    value, gradients = case.compute_gradients(criterion)
    parameters = [array.astype(float) for array in case.parameters]
    assert value == pytest.approx(case.compute_value(parameters, criterion), abs=1e-4)
    for i, actual in enumerate(gradients):
        expected = compute_finite_differences(
            lambda array, i=i: case.compute_value(
                [*parameters[:i], array, *parameters[i + 1 :]], criterion
            ),
            parameters[i],
        )
        assert np.abs(expected).max() > 3e-3
        np.testing.assert_allclose(actual, expected, atol=2e-5, rtol=1e-3)


def test_cross_entropy_gradient_matches_finite_differences(case):
    acoustics = case.make_acoustics(TableNetwork(case.model, case.parameters))
    numerator = acoustics.compute_posteriors(case.words, SPANS)
    priors = np.log(np.arange(1, 7, dtype=np.float32))
    objective = acoustics.make_objective(0, 0)
    add_cross_entropy(objective, acoustics, numerator, priors, weight=0.3)

    def compute_value(scores):
        posteriors = softmax(SCALE * scores + priors, axis=1)
        return 0.3 * numerator.weights @ np.log(posteriors[numerator.frames, numerator.states])

    scores = acoustics.scores.astype(float)
    assert objective.value == pytest.approx(compute_value(scores), rel=1e-4)
    np.testing.assert_allclose(
        objective.score_gradient, compute_finite_differences(compute_value, scores), atol=1e-5
    )


def test_phone_loop_gradient_points_to_the_best_state_of_each_tree():
    # Silence, a tree of two states and a tree of one, then the loop's states for those two trees.
    scores = np.array([[0, -1, 3, 2, 3, 2], [0, 5, 3, 2, 4, 3]], np.float32)
    acoustics = AcousticScores(scores, np.full(6, 0.5, np.float32), SPANS, SCALE)
    objective = acoustics.make_objective(0, 0)
    add_phone_loop_gradient(objective, acoustics, np.array([0, 1, 3, 4]), np.array([[0], [4], [5]]))
    assert np.sign(objective.score_gradient).tolist() == [[0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 1, -1]]


def test_lf_mmi_boost_penalizes_correct_frames_and_restores_scores(case):
    acoustics = case.make_acoustics(TableNetwork(case.model, case.parameters))
    numerator, before = acoustics.compute_posteriors(case.words, SPANS), acoustics.scores.copy()
    boosted = before.astype(float)
    np.subtract.at(boosted, (numerator.frames, numerator.states), 0.3 / SCALE * numerator.weights)
    denominator = sum(
        compute_forward_score(case.loop, 0, boosted[f : f + n], acoustics.self_loop_probs)
        for f, n, _ in SPANS
    )
    objective = compute_sequence_objective(acoustics, numerator, case.loop, boost=0.3)
    assert objective.value == pytest.approx(numerator.log_likelihoods.sum() - denominator, abs=1e-4)
    np.testing.assert_array_equal(acoustics.scores, before)


def test_project_gradients_follows_the_chain_rule(case):
    rng = np.random.default_rng(1)
    offsets = rng.normal(size=case.basis.size)
    gradients = [rng.normal(size=array.shape) for array in case.parameters]
    triples = zip(
        case.basis.apply_offsets(offsets),
        case.basis.apply_offsets(0 * offsets),
        gradients,
        strict=True,
    )
    gain = sum(((after - before) * gradient).sum() for after, before, gradient in triples)
    assert case.basis.project_gradients(gradients) @ offsets == pytest.approx(gain, rel=1e-4)


def test_build_model_normalizes_rows_and_preserves_scores(case):
    discrete = TableNetwork(case.model, case.parameters).build_model().discrete
    for table in discrete.tables:
        np.testing.assert_allclose(logsumexp(table.log_probs, axis=1), 0, atol=1e-5)
    scores = logsumexp(compute_component_scores(discrete, GENONES, case.leaves), axis=2)
    np.testing.assert_allclose(scores, case.compute_scores(case.parameters, False), atol=1e-4)


def test_quantized_scores_approximate_float_scores(case):
    network = TableNetwork(case.model, case.parameters)
    errors = network.compute_scores(case.leaves) - case.compute_scores(case.parameters, False)
    assert np.abs(errors - errors.mean(axis=1, keepdims=True)).max() < 0.2


def test_rescore_posteriors_gives_a_lower_bound(case):
    initial = case.make_acoustics(TableNetwork(case.model, case.parameters))
    posteriors = initial.compute_posteriors(case.words, SPANS)
    raised = replace(initial, scores=initial.scores + 2).rescore_posteriors(
        posteriors, initial.scores
    )
    expected = posteriors.log_likelihoods + 2 * SCALE * SPANS[:, 1]
    np.testing.assert_allclose(raised.log_likelihoods, expected, atol=1e-3)
    noise = np.random.default_rng(2).standard_normal(initial.scores.shape, np.float32)
    perturbed = replace(initial, scores=initial.scores + noise)
    bound = perturbed.rescore_posteriors(posteriors, initial.scores).log_likelihoods
    assert (bound < perturbed.compute_posteriors(case.words, SPANS).log_likelihoods).all()
