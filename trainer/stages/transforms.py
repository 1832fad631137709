"""Feature transform stages: LDA over spliced frames, and semi-tied or low-rank covariance."""

import logging
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.dataset.statistics import (
    AlignedShard,
    Aligner,
    Sums,
    accumulate_statistics,
    dequantize_cepstra,
    sum_aligned_shards,
)
from dmhmm.trainer.frontend import Transform, covariance, splice_frames
from dmhmm.trainer.hmm.mixtures import Terms, compute_gaussian_terms, make_dense_terms
from dmhmm.trainer.model import Gaussians, Model
from dmhmm.trainer.stages.continuous import reestimate_gaussians, update_model
from dmhmm.trainer.stages.tying import accumulate_class_sums

log = logging.getLogger("dmhmm")

#: Down-weights silence, whose frame count would otherwise dominate the LDA directions.
_SILENCE_WEIGHT = 0.1


def estimate_lda(
    model: Model, data: Dataset, *, context: int = 3, dims: int = 40, iterations: int = 1
) -> Model:
    """Splice `context` frames on each side and project onto the top `dims` LDA directions."""
    model = replace(model, discrete=None)
    aligner = Aligner(model)
    moments, scatter = sum_aligned_shards(data, aligner, _accumulate_scatter, context)
    matrix = covariance.estimate_lda(moments[:, 0], moments[:, 1:], scatter, dims=dims)
    mean = moments[:, 1:].sum(axis=0) / moments[:, 0].sum()
    transform = Transform(context, matrix.astype(np.float32), (-matrix @ mean).astype(np.float32))
    # Single-pass retraining: align with the old features and accumulate the new ones.
    counts = accumulate_statistics(data, aligner, partial(_compute_transformed_terms, transform))
    model = replace(update_model(model, counts), transform=transform)
    return reestimate_gaussians(model, data, iterations=iterations)


def estimate_shared_covariance(
    model: Model,
    data: Dataset,
    *,
    kind: Literal["semi-tied", "low-rank"] = "semi-tied",
    rank: int = 30,
    iterations: int = 1,
) -> Model:
    """Estimate the linear transform that maximizes the likelihood of diagonal Gaussians.

    In the low-rank model, all Gaussians share one variance outside the first `rank` directions.
    """
    model = replace(model, discrete=None)
    old = model.gaussians
    genones, components, dims = old.means.shape
    counts = accumulate_statistics(data, Aligner(model), _compute_outer_products)
    sums = counts.sums.transpose(0, 2, 1)[:, :components]
    frames, covariances = _compute_covariances(sums.reshape(genones * components, -1), old)
    if kind == "semi-tied":
        matrix = covariance.estimate_semi_tied(frames, covariances)
        fit = covariance.evaluate_semi_tied(frames, covariances, matrix)
    else:
        matrix, shared = covariance.estimate_low_rank(frames, covariances, rank=rank)
        fit = covariance.evaluate_low_rank(frames, covariances, matrix, rank=rank)
    diagonal_fit = covariance.evaluate_diagonal(frames, covariances)
    for name, (nats, parameters) in (("diagonal", diagonal_fit), (kind, fit)):
        log.info("  %s: log-likelihood %.3f per frame from %d parameters", name, nats, parameters)
    variances = ((covariances @ matrix.T) * matrix.T).sum(axis=1)
    shared_dims = dims - rank if kind == "low-rank" else 0
    if shared_dims:
        variances[:, rank:] = shared
    matrix = matrix.astype(np.float32)
    transform = model.transform
    transform = replace(transform, matrix=matrix @ transform.matrix, bias=matrix @ transform.bias)
    means, diagonals = old.means @ matrix.T, variances.reshape(old.means.shape).astype(np.float32)
    gaussians = replace(old, means=means, variances=diagonals, shared_dims=shared_dims)
    model = replace(model, transform=transform, gaussians=gaussians)
    return reestimate_gaussians(model, data, iterations=iterations)


def _accumulate_scatter(aligned: AlignedShard, aligner: Aligner, context: int) -> Sums:
    spliced = splice_frames(dequantize_cepstra(aligned.cepstra), aligned.speech.lengths, context)
    posteriors = aligned.posteriors
    is_silence = posteriors.states < aligner.trees.states_per_phone
    weights = np.where(is_silence, _SILENCE_WEIGHT * posteriors.weights, posteriors.weights)
    posteriors, state_count = posteriors._replace(weights=weights), len(aligner.self_loop_probs)
    values = np.hstack([np.ones_like(spliced[:, :1]), spliced])
    moments = accumulate_class_sums(posteriors, posteriors.states, state_count, values)
    weighted = spliced * np.sqrt(np.bincount(posteriors.frames, weights, len(spliced)))[:, None]
    return moments, weighted.T @ weighted  # type: ignore[return-value]


def _compute_transformed_terms(transform: Transform, aligned: AlignedShard) -> Terms:
    cepstra = dequantize_cepstra(aligned.cepstra)
    return compute_gaussian_terms(transform.compute_features(cepstra, aligned.speech.lengths))


def _compute_outer_products(aligned: AlignedShard) -> Terms:
    """Return the upper triangle of the outer product of (1, x), for each frame x."""
    ones_and_x = aligned.terms.values[:, : aligned.terms.values.shape[1] // 2 + 1]
    rows = [ones_and_x[:, i : i + 1] * ones_and_x[:, i:] for i in range(ones_and_x.shape[1])]
    return make_dense_terms(np.hstack(rows))


def _compute_covariances(
    products: NDArray[np.float64], old: Gaussians
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return occupancies and full covariances, regularized with 3 frames of the old variances."""
    dims = old.means.shape[2]
    rows, columns = np.triu_indices(dims + 1)
    moments = np.empty((len(products), dims + 1, dims + 1))
    moments[:, rows, columns] = moments[:, columns, rows] = products
    frames, sums = moments[:, 0, 0] + 1e-6, moments[:, 0, 1:]
    scatter = moments[:, 1:, 1:] - sums[:, :, None] * (sums / frames[:, None])[:, None]
    scatter[:, np.arange(dims), np.arange(dims)] += 3 * old.variances.reshape(-1, dims)
    return frames, scatter / (frames + 3)[:, None, None]
