import numpy as np
import pytest
from scipy import optimize, stats

from dmhmm.trainer.frontend import covariance


def build_covariances(mixing, variances):
    return np.einsum("id,md,jd->mij", mixing, variances, mixing)


def test_estimate_lda_finds_discriminant_direction():
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(5, 5))
    labels = rng.integers(4, size=8000)
    hidden = rng.normal(size=(8000, 5)) + 3 * labels[:, None] * np.eye(5)[2]
    frames = hidden @ mixing.T + 7
    sums = np.array([frames[labels == label].sum(0) for label in range(5)])  # the last is empty
    matrix = covariance.estimate_lda(
        np.bincount(labels, minlength=5), sums, frames.T @ frames, dims=2
    )
    np.testing.assert_allclose(np.abs(matrix[0] @ mixing), np.eye(5)[2], atol=0.05)
    centered = frames - (sums[:4] / np.bincount(labels)[:, None])[labels]
    np.testing.assert_allclose(np.cov(matrix @ centered.T, bias=True), np.eye(2), atol=1e-4)


def test_estimate_semi_tied_recovers_known_transform():
    rng = np.random.default_rng(1)
    mixing = np.eye(6) + 0.3 * rng.normal(size=(6, 6))
    counts, covariances = (
        rng.uniform(10, 100, 40),
        build_covariances(mixing, rng.lognormal(size=(40, 6))),
    )
    matrix = covariance.estimate_semi_tied(counts, covariances)
    product = np.abs(matrix @ mixing)
    assert sorted(product.argmax(1)) == list(range(6))
    assert (np.sort(product / product.max(1, keepdims=True))[:, :-1] < 0.01).all()
    full = -np.average([stats.multivariate_normal(cov=c).entropy() for c in covariances], 0, counts)
    fit = covariance.evaluate_semi_tied(counts, covariances, matrix)
    assert fit.log_likelihood == pytest.approx(full, abs=0.01)
    assert (
        fit.log_likelihood > covariance.evaluate_diagonal(counts, covariances).log_likelihood + 0.5
    )


def test_low_rank_gradient_matches_finite_differences():
    rng = np.random.default_rng(2)
    roots = rng.normal(size=(7, 5, 9))
    arguments = (rng.dirichlet(np.ones(7)), roots @ roots.transpose(0, 2, 1))
    free = rng.normal(size=5 * 3)
    numeric = optimize.approx_fprime(
        free, lambda x: covariance.compute_low_rank_objective(x, *arguments)[0], 1e-7
    )
    np.testing.assert_allclose(
        covariance.compute_low_rank_objective(free, *arguments)[1], numeric, atol=1e-5
    )


def test_estimate_low_rank_recovers_known_subspace():
    rng = np.random.default_rng(3)
    rotation = stats.ortho_group.rvs(8, random_state=rng)
    variances = np.hstack([rng.lognormal(size=(50, 3)), np.full((50, 5), 2.0)])
    counts, covariances = np.ones(50), build_covariances(rotation, variances)
    estimated, shared = covariance.estimate_low_rank(counts, covariances, rank=3)
    np.testing.assert_allclose(estimated @ estimated.T, np.eye(8), atol=1e-10)
    np.testing.assert_allclose(np.abs(estimated[:3] @ rotation[:, :3]).max(0), 1, atol=1e-4)
    assert shared == pytest.approx(2.0, rel=1e-3)
    fit = covariance.evaluate_low_rank(counts, covariances, estimated, rank=3)
    full = -np.mean([stats.multivariate_normal(cov=c).entropy() for c in covariances])
    assert fit == (pytest.approx(full, abs=1e-3), 8 * 3 + 3 * 50 + 1)


def test_estimates_are_finite_for_singular_and_empty_gaussians():
    roots = np.random.default_rng(4).normal(size=(12, 4, 2))
    counts, covariances = np.arange(12.0), roots @ roots.transpose(0, 2, 1)
    covariances[0] = np.nan
    assert np.isfinite(covariance.estimate_semi_tied(counts, covariances)).all()
    assert np.isfinite(covariance.estimate_low_rank(counts, covariances, rank=2).rotation).all()
