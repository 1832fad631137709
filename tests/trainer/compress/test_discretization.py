import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal, norm

from dmhmm.trainer.compress.codebooks import design_codebooks
from dmhmm.trainer.compress.discretization import discretize_gaussians
from dmhmm.trainer.frontend import Codebook
from dmhmm.trainer.model import Gaussians


def build_gaussians_and_codebook(dims, bits, count=12):
    rng = np.random.default_rng(dims)
    means = rng.standard_normal((count, dims)) * np.linspace(2, 1, dims)
    variances = rng.uniform(0.3, 1.5, (count, dims))
    classes = rng.integers(count, size=3000).astype(np.int32)
    features = rng.normal(means[classes], np.sqrt(variances[classes])).astype(np.float32)
    (codebook,) = design_codebooks(features, classes, subvectors=1, bits=bits)
    return Gaussians(means[None], variances[None], np.zeros((1, count))), codebook


def check_tails(actual, expected, tolerance):
    representable = expected > -16
    assert expected[representable].min() < -13
    assert actual[representable] == pytest.approx(expected[representable], abs=tolerance)
    assert (actual[~representable] < -15).all()


def test_mass_rule_is_exact_in_one_dimension():
    gaussians, codebook = build_gaussians_and_codebook(1, 4)
    edges = np.r_[-np.inf, np.sort(codebook.offsets * codebook.normals[:, 0]), np.inf]
    below = norm.cdf(edges, gaussians.means[0], np.sqrt(gaussians.variances[0]))
    (table,) = discretize_gaussians(gaussians, [codebook])
    actual = table.log_probs[:, np.argsort(codebook.centroids[:, 0])]
    check_tails(actual, np.log(np.diff(below) + 1e-30), 1e-4)


@pytest.mark.parametrize(("dims", "tolerance"), [(2, 0.25), (3, 0.3), (4, 0.6)])
def test_mass_rule_matches_importance_sampling(dims, tolerance):
    gaussians, codebook = build_gaussians_and_codebook(dims, 5)
    (table,) = discretize_gaussians(gaussians, [codebook])
    noise = np.random.default_rng(0).standard_normal((150_000, dims))
    log_ratios = -0.5 * (2.5**2 - 1) * (noise**2).sum(axis=1)
    expected = []
    for mean, variance in zip(gaussians.means[0], gaussians.variances[0], strict=True):
        leaves = codebook.find_leaves((mean + 2.5 * np.sqrt(variance) * noise).astype(np.float32))
        expected.append(np.log(np.bincount(leaves, softmax(log_ratios), 32) + 1e-30))
    check_tails(table.log_probs, np.array(expected), tolerance)
    assert np.exp(table.log_probs) == pytest.approx(np.exp(expected), abs=0.02)


def test_mass_rule_factorizes_for_axis_aligned_planes():
    normals = np.array([[0, 1], [1, 0], [-1, 0]], np.float32)
    offsets = np.array([0.5, -1, 2], np.float32)
    codebook = Codebook(np.array([1, 0], np.int32), normals, offsets, np.zeros((4, 2), np.float32))
    gaussians = Gaussians(np.zeros((1, 1, 2)), np.ones((1, 1, 2)), np.zeros((1, 1)))
    expected = norm.cdf([0.5, 0.5, -0.5, -0.5]) * norm.cdf([-1, 1, 2, -2])
    (table,) = discretize_gaussians(gaussians, [codebook])
    assert np.exp(table.log_probs[0]) == pytest.approx(expected, rel=0.03)


def test_centroid_rule_equals_normalized_density():
    gaussians, codebook = build_gaussians_and_codebook(3, 5)
    (table,) = discretize_gaussians(gaussians, [codebook], rule="centroid")
    means, variances = (
        gaussians.means[0][:, codebook.dims],
        gaussians.variances[0][:, codebook.dims],
    )
    densities = np.array(
        [
            multivariate_normal.logpdf(codebook.centroids, mean, np.diag(variance))
            for mean, variance in zip(means, variances, strict=True)
        ]
    )
    check_tails(table.log_probs, densities - logsumexp(densities, axis=1, keepdims=True), 1e-4)


@pytest.mark.parametrize("rule", ["mass", "centroid"])
def test_discretize_gaussians_normalizes_narrow_and_outlying_gaussians(rule):
    gaussians, codebook = build_gaussians_and_codebook(3, 4)
    gaussians.variances[0, 0], gaussians.means[0, 1] = 1e-8, 60
    (table,) = discretize_gaussians(gaussians, [codebook], rule=rule)
    assert np.isfinite(table.log_probs).all()
    assert logsumexp(table.log_probs, axis=1) == pytest.approx(0, abs=1e-5)
