"""Discrete stages: conversion of Gaussians to tables, re-estimation and compression."""

import logging
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob import pack_blob, section_sizes
from dmhmm.formats.errors import InputError
from dmhmm.trainer.compress import budget, discretization, leaves, pools
from dmhmm.trainer.compress.codebooks import design_codebooks
from dmhmm.trainer.compress.tables import ClusteringReport, compute_component_occupancy
from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.dataset.statistics import (
    AlignedShard,
    Aligner,
    accumulate_statistics,
    map_aligned_shards,
)
from dmhmm.trainer.evaluation.validation_task import ValidationTask
from dmhmm.trainer.export import build_blob, get_discrete_mixtures
from dmhmm.trainer.hmm.updates import update_self_loop_probs, update_tables
from dmhmm.trainer.model import DiscreteMixtures, Model
from dmhmm.trainer.trees import ContextStats, cluster_phones

log = logging.getLogger("dmhmm")

_CODEBOOK_HOURS = 1.0
_PHONE_CLASSES = 6
#: A corpus with at most this many distinct transcripts is treated as a command list.
_MAX_COMMANDS = 100
#: The remainder is headroom for graphs of other vocabularies.
_FLASH_UTILIZATION = 0.99


def discretize_model(
    model: Model,
    data: Dataset,
    *,
    subvectors: int = 20,
    bits: int = 84,
    rule: Literal["mass", "centroid"] = "mass",
) -> Model:
    """Design `subvectors` codebooks of `bits` in total, and a row in each for every Gaussian."""
    aligner = Aligner(replace(model, discrete=None))
    subset = data.select_subset(hours=_CODEBOOK_HOURS)
    parts = list(map_aligned_shards(subset, aligner, _collect_labelled_frames))
    features, states = (np.concatenate(column) for column in zip(*parts, strict=True))
    codebooks = design_codebooks(features, states, subvectors=subvectors, bits=bits, seed=data.seed)
    sizes = " ".join(f"{len(codebook.dims)}:{len(codebook.centroids)}" for codebook in codebooks)
    log.info("  dimensions:leaves %s", sizes)
    tables = discretization.discretize_gaussians(model.gaussians, codebooks, rule=rule)
    weights, counts = model.gaussians.log_weights, accumulate_statistics(data, aligner)
    occupancy = counts.occupancy[:, : weights.shape[1]].astype(np.float32)
    return replace(model, discrete=DiscreteMixtures(codebooks, tables, weights, occupancy))


def reestimate_tables(
    model: Model,
    data: Dataset,
    *,
    iterations: int = 1,
    pseudocount: float = 0.01,
    prior_frames: float = 30.0,
) -> Model:
    """Run discrete Baum-Welch, preserving the tables' row and leaf tying."""
    for _ in range(iterations):
        old = get_discrete_mixtures(model)
        counts = accumulate_statistics(data, Aligner(model))
        log.info("  tables: log-likelihood %.3f per frame", counts.log_likelihood)
        new = update_tables(
            old, counts, model.genones, delta=pseudocount, prior_frames=prior_frames
        )
        model = replace(model, discrete=new, self_loop_probs=update_self_loop_probs(counts))
    return model


def pool_rows(
    model: Model,
    data: Dataset,
    *,
    kind: Literal["single", "multiple", "related"] = "single",
    rows: int | None = None,
    ratio: float | None = None,
    max_information_loss: float | None = None,
) -> Model:
    """Tie each subvector's rows, down to `rows`, by `ratio` or up to `max_information_loss`."""
    classes = compute_genone_classes(model) if kind == "related" else None
    discrete, report = pools.pool_rows(
        get_discrete_mixtures(model),
        model.genones,
        pools=kind,
        classes=classes,
        rows=rows,
        ratio=ratio,
        info_lost=max_information_loss,
    )
    _log_clustering_report("rows", report)
    return replace(model, discrete=discrete)


def merge_leaves(
    model: Model,
    data: Dataset,
    *,
    method: Literal["leaves", "leaves2"] = "leaves",
    ratio: float | None = None,
    max_information_loss: float | None = None,
) -> Model:
    """Merge each subvector's leaves, by `ratio` or up to `max_information_loss`."""
    discrete = get_discrete_mixtures(model)
    discrete, report = leaves.merge_leaves(
        discrete, model.genones, method=method, ratio=ratio, info_lost=max_information_loss
    )
    _log_clustering_report("leaves", report)
    return replace(model, discrete=discrete)


def fit_flash_budget(model: Model, data: Dataset, *, max_flash: int) -> Model:
    """Pool rows and merge leaves with minimum loss until the blob fits `max_flash` bytes.

    The blob's graph is a loop of the training words, with rejection if the corpus is commands.
    """
    is_command_list = len(data.get_unique_transcripts()) <= _MAX_COMMANDS
    graph = replace(ValidationTask(model, data).graph, closed=is_command_list)
    unbounded = replace(get_discrete_mixtures(model), export_bytes=None)
    model = replace(model, discrete=unbounded)
    try:
        blob = build_blob(model, graph, max_flash=round(_FLASH_UTILIZATION * max_flash))
    except InputError:  # retry without headroom; its error reports the minimum size
        blob = build_blob(model, graph, max_flash=max_flash)
    sizes = section_sizes(pack_blob(blob))
    mixtures = sum(sizes[name] for name in ("tables", "pool_index", "weights"))
    # Each component of a state that the blob omits still needs its pool indices and weight.
    unused = len(model.genones) - len(blob.acoustics.genones)
    unused *= blob.acoustics.weights.shape[1] * (len(unbounded.tables) + 1)
    allowed = max(mixtures + unused, budget.smallest_bytes(unbounded))
    discrete = budget.shrink(unbounded, model.genones, max_bytes=allowed)
    log.info("  %d rows", sum(len(table.log_probs) for table in discrete.tables))
    return replace(model, discrete=replace(discrete, export_bytes=max_flash))


def set_export_rows(model: Model, data: Dataset, *, rows: int = 128) -> Model:
    """Leave the tables unpooled, and make export pool a vocabulary's rows down to `rows`."""
    return replace(model, discrete=replace(get_discrete_mixtures(model), export_rows=rows))


def compute_genone_classes(model: Model) -> NDArray[np.int32]:
    """Return the acoustic class of each genone's phone."""
    phones = np.zeros(len(model.gaussians.means), np.int32)
    phones[model.genones[: model.trees.state_count]] = model.trees.get_state_roots()[:, 0]
    phones[model.genones[model.garbage]] = np.arange(len(model.garbage))[:, None]
    occupancy = compute_component_occupancy(get_discrete_mixtures(model), model.genones)
    frames = occupancy.sum(axis=1)[:, None, None]
    weights = np.zeros(model.gaussians.means.shape[:2])
    np.add.at(weights, model.genones, np.exp(model.gaussians.log_weights))
    weights = frames * (weights / weights.sum(axis=1, keepdims=True))[..., None]
    means, variances = model.gaussians.means, model.gaussians.variances
    contexts = np.zeros((len(phones), 4), np.int32)
    contexts[:, 1] = phones
    sums, squares = ((weights * x).sum(1, keepdims=True) for x in (means, means**2 + variances))
    stats = ContextStats(contexts, frames[..., 0], sums, squares, len(model.phones))
    return cluster_phones(stats, min(_PHONE_CLASSES, len(model.phones)))[phones]


def _log_clustering_report(item_name: str, report: ClusteringReport) -> None:
    counts, nats = (sum(report.after), item_name, sum(report.before)), report.mean_entropy_increase
    log.info("  %d %s of %d, %.4f nats lost per subvector", *counts, nats)


def _collect_labelled_frames(
    aligned: AlignedShard, _: Aligner
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """Return (frame, dim) features and their best states, subsampling silence by 4."""
    posteriors = aligned.posteriors
    speech = aligned.speech.graphs.words[posteriors.nodes] >= 0
    kept = (posteriors.weights > 0.5) & (speech | (posteriors.frames % 4 == 0))
    dims = aligned.terms.values.shape[1] // 2
    return aligned.terms.values[posteriors.frames[kept], 1 : 1 + dims], posteriors.states[kept]
