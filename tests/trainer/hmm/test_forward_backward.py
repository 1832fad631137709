import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import multivariate_normal

from dmhmm.trainer.hmm.forward_backward import (
    accumulate_terms,
    compute_component_posteriors,
    forward_backward,
    make_spans,
)
from dmhmm.trainer.hmm.graphs import build_bigram_graph, build_phone_loop, build_transcript_graphs
from dmhmm.trainer.hmm.mixtures import (
    build_gaussian_mixtures,
    build_table_mixtures,
    compute_gaussian_terms,
    compute_table_terms,
)
from dmhmm.trainer.model import Gaussians
from tests.trainer.hmm.enumeration import enumerate_paths
from tests.trainer.hmm.random_tables import compute_component_scores, make_random_tables

STATES = 5
GENONES = np.array([2, 0, 1, 0, 2], np.int32)
TRANSCRIPTS = [[[[1], [2, 1]], [[2]]], [], [[[1, 2]]]]
LENGTHS = np.array([7, 4, 6], np.int32)
FRAMES = LENGTHS.sum()
EXACT = {"beam": np.inf, "min_posterior": 0.0}


def to_dense(posteriors, column, nodes):
    out = np.zeros((FRAMES, nodes))
    np.add.at(out, (posteriors.frames, posteriors.nodes), column)
    return out


def assert_matches_enumeration(graphs, spans, emissions, scores, rng, scale=1.0):
    states = rng.integers(STATES, size=len(graphs.words)).astype(np.int32)
    self_loop_probs = rng.uniform(0.2, 0.9, STATES).astype(np.float32)
    posteriors = forward_backward(
        graphs, states, self_loop_probs, spans, emissions, scale=scale, **EXACT
    )
    parts = [
        enumerate_paths(
            graphs, graph, states, self_loop_probs, scores[first : first + length], scale
        )
        for first, length, graph in spans
    ]
    totals, weights, self_loops = zip(*parts, strict=True)
    assert np.isfinite(totals).all()
    np.testing.assert_allclose(posteriors.log_likelihoods, totals, rtol=1e-5, atol=1e-5)
    for column, expected in (
        (posteriors.weights, weights),
        (posteriors.self_loop_weights, self_loops),
    ):
        np.testing.assert_allclose(
            to_dense(posteriors, column, len(states)), np.vstack(expected), atol=1e-4
        )
    np.testing.assert_array_equal(posteriors.states, states[posteriors.nodes])


def make_random_gaussians(rng, components, dims):
    """Return Gaussians, frames, and SciPy's (frame, state, component) weighted log-densities."""
    shape = (3, components, dims)
    gaussians = Gaussians(
        rng.normal(size=shape).astype(np.float32),
        rng.uniform(0.5, 2, shape).astype(np.float32),
        log_softmax(rng.normal(size=(STATES, components)), axis=1).astype(np.float32),
    )
    features = rng.normal(size=(FRAMES, dims)).astype(np.float32)
    pairs = zip(*(a.reshape(-1, dims) for a in (gaussians.means, gaussians.variances)), strict=True)
    densities = np.array([multivariate_normal(m, np.diag(v)).logpdf(features) for m, v in pairs])
    joint = densities.T.reshape(FRAMES, 3, components)[:, GENONES] + gaussians.log_weights
    return gaussians, features, joint


@pytest.mark.parametrize("scale", [1.0, 0.2, 2.0])
@pytest.mark.parametrize("kind", ["one position", "two positions", "phone loop", "state loop"])
def test_forward_backward_matches_path_enumeration(kind, scale):
    rng = np.random.default_rng(0)
    graphs, graph = {
        "one position": (build_transcript_graphs(TRANSCRIPTS, 1), None),
        "two positions": (build_transcript_graphs(TRANSCRIPTS, 2), None),
        "phone loop": (build_phone_loop(3, 2), 0),
        "state loop": (
            build_bigram_graph(np.array([[0, 1, 3], [2, 0, 0], [1, 0, 1.0]]), np.ones(3)),
            0,
        ),
    }[kind]
    scores = rng.normal(-40, 2, (FRAMES, STATES)).astype(np.float32)
    spans = make_spans(LENGTHS, graph)
    assert_matches_enumeration(graphs, spans, scores, scores.astype(float), rng, scale)


@pytest.mark.parametrize(("components", "dims"), [(1, 1), (3, 4), (8, 3), (11, 6)])
def test_gaussian_emissions_match_scipy(components, dims):
    rng = np.random.default_rng(1)
    gaussians, features, joint = make_random_gaussians(rng, components, dims)
    emissions = build_gaussian_mixtures(gaussians, GENONES), compute_gaussian_terms(features)
    graphs = build_transcript_graphs(TRANSCRIPTS, 2)
    assert_matches_enumeration(
        graphs, make_spans(LENGTHS), emissions, logsumexp(joint, axis=2), rng
    )


@pytest.mark.parametrize(("components", "subvectors"), [(3, 1), (12, 4)])
def test_table_emissions_match_direct_lookup(components, subvectors):
    rng = np.random.default_rng(2)
    discrete = make_random_tables(rng, GENONES, components, subvectors)
    leaves = rng.integers(8, size=(FRAMES, subvectors)).astype(np.uint8)
    scores = logsumexp(compute_component_scores(discrete, GENONES, leaves), axis=2)
    emissions = build_table_mixtures(discrete, GENONES), compute_table_terms(discrete, leaves)
    graphs = build_transcript_graphs(TRANSCRIPTS, 2)
    assert_matches_enumeration(graphs, make_spans(LENGTHS), emissions, scores, rng)


def test_component_posteriors_and_moments_follow_bayes_rule():
    rng = np.random.default_rng(3)
    gaussians, features, joint = make_random_gaussians(rng, 11, 4)
    mixtures, terms = build_gaussian_mixtures(gaussians, GENONES), compute_gaussian_terms(features)
    frames, states = (rng.integers(n, size=60).astype(np.int32) for n in (FRAMES, STATES))
    weights = rng.random(60).astype(np.float32)
    expected = weights[:, None] * softmax(joint[frames, states], axis=1)

    component_posteriors = compute_component_posteriors(mixtures, terms, frames, states, weights)
    sums = np.zeros_like(mixtures.coefficients)
    accumulate_terms(sums, terms, frames, GENONES[states], component_posteriors)

    np.testing.assert_allclose(component_posteriors, np.pad(expected, [(0, 0), (0, 5)]), atol=1e-5)
    moments = np.c_[np.ones(FRAMES), features, features**2][frames]
    direct = np.einsum("eg,em,ek->gmk", np.eye(3)[GENONES[states]], moments, expected)
    np.testing.assert_allclose(sums[..., :11], direct, atol=1e-4)


def run_forward_backward(graphs, lengths, scores, **settings):
    states = (np.arange(len(graphs.words)) % STATES).astype(np.int32)
    self_loop_probs, spans = (
        np.full(STATES, 0.5, np.float32),
        make_spans(np.array(lengths, np.int32)),
    )
    return forward_backward(
        graphs, states, self_loop_probs, spans, scores.astype(np.float32), **settings
    )


def test_forward_backward_skips_only_spans_too_short_for_their_graph():
    graphs = build_transcript_graphs([[[[1, 2]]]] * 4, 2)
    posteriors = run_forward_backward(graphs, [3, 0, 4, 9], np.zeros((16, STATES)), **EXACT)
    assert np.isfinite(posteriors.log_likelihoods).tolist() == [False, False, True, True]
    np.testing.assert_allclose(
        np.bincount(posteriors.frames, posteriors.weights), [0] * 3 + [1] * 13, 1e-5
    )


@pytest.mark.parametrize("settings", [{"beam": 1.0}, {"beam": np.inf}, {"scale": 1e4}])
def test_forward_backward_reaches_a_final_node_with_extreme_scores(settings):
    graphs = build_transcript_graphs([[[[1, 2], [3]]] * 30], 3)
    scores = np.random.default_rng(4).normal(0, 300, (200, STATES))
    posteriors = run_forward_backward(graphs, [200], scores, min_posterior=0.0, **settings)
    assert np.isfinite(posteriors.log_likelihoods[0])
    np.testing.assert_allclose(np.bincount(posteriors.frames, posteriors.weights), 1, 1e-4)
    assert not graphs.remaining[posteriors.nodes[posteriors.frames == 199]].any()


def test_forward_backward_grows_the_trellis_for_a_wide_graph():
    size, rng = 1500, np.random.default_rng(5)
    counts = np.eye(size)[rng.permutation(size)]
    scores = rng.normal(size=(6, STATES))
    posteriors = run_forward_backward(
        build_bigram_graph(counts, np.ones(size)), [6], scores, **EXACT
    )
    emissions = np.exp(scores[:, np.arange(size) % STATES])
    alpha = emissions[0] / size
    for frame in emissions[1:]:
        alpha = (alpha + alpha @ counts) / 2 * frame
    assert posteriors.log_likelihoods[0] == pytest.approx(np.log(alpha.sum()), abs=1e-5)
