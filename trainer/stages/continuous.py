"""Gaussian stages: flat start, phonetically tied mixtures, Baum-Welch and transcript filtering."""

import logging
from dataclasses import replace
from itertools import compress

import numpy as np

from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.dataset.shards import ShardData, read_shard
from dmhmm.trainer.dataset.statistics import (
    AlignedShard,
    Aligner,
    FeatureExtractor,
    accumulate_statistics,
    dequantize_cepstra,
    map_aligned_shards,
)
from dmhmm.trainer.frontend import Analysis, Transform, detect_active_frames, quantize_front_end
from dmhmm.trainer.hmm.forward_backward import forward_backward
from dmhmm.trainer.hmm.graphs import build_phone_loop
from dmhmm.trainer.hmm.updates import BaumWelchStatistics, update_gaussians, update_self_loop_probs
from dmhmm.trainer.model import Gaussians, Model
from dmhmm.trainer.trees import build_monophone_trees

log = logging.getLogger("dmhmm")

_DELTA_CEPSTRA = 13
_SPLIT_DEVIATIONS = 0.25
#: The minimum mismatch score, in nats per speech frame, at which an utterance is excluded.
_MIN_MISMATCH_NATS = 2.0
#: The model's phones are unreliable for a voice that it fits badly under any transcript. An
#: utterance's limit rises by this fraction of its phone-loop log-likelihood's deficit per frame.
_DEFICIT_WEIGHT = 0.4


def initialize_model(data: Dataset) -> Model:
    """Return monophones that all have the global Gaussian, on normalized cepstra and deltas."""
    phones = len(data.units.phones)
    trees = build_monophone_trees(phones, data.states_per_phone)
    sample = [read_shard(shard.path) for shard in data.select_subset(copies=0, hours=0.5).shards]
    deltas = build_delta_transform(data.analysis.cepstra)
    shape = (trees.state_count, 1, len(deltas.matrix))
    model = Model(
        analysis=_estimate_prior_mean(data.analysis, sample),
        transform=deltas,
        phones=data.units.phones,
        lexicon=data.units.lexicon,
        spelling=data.units.spelling,
        common_words=tuple(data.units.pronunciations),
        trees=trees,
        genones=np.arange(trees.state_count, dtype=np.int32),
        self_loop_probs=np.full(trees.state_count, 0.6, np.float32),
        garbage=np.zeros((0, data.states_per_phone), np.int32),
        gaussians=Gaussians(
            np.zeros(shape, np.float32), np.ones(shape, np.float32), np.zeros(shape[:2], np.float32)
        ),
    )
    extractor = FeatureExtractor(model)
    features = np.concatenate(
        [extractor.compute_features(extractor.compute_cepstra(s), s.lengths) for s in sample]
    )
    scale = 1 / np.maximum(features.std(axis=0), 1e-2)
    matrix, bias = deltas.matrix * scale[:, None], -features.mean(0) * scale
    normalized = Transform(deltas.context, matrix.astype(np.float32), bias.astype(np.float32))
    return replace(model, transform=normalized)


def train_flat_start(model: Model, data: Dataset, *, iterations: int = 10) -> Model:
    """Train one Gaussian per state, annealing the acoustic scale from 0.1 to 1."""
    # Initialize silence with low energy, so that it and not a phone aligns with the pauses.
    means = model.gaussians.means.copy()
    means[: data.states_per_phone, :, 0] = -1.0
    model = replace(model, gaussians=replace(model.gaussians, means=means))
    for scale in np.geomspace(0.1, 1.0, iterations).tolist():
        counts = _accumulate_statistics(model, data, scale=scale, beam=20 + 60 * scale)
        model = update_model(model, counts)
    return model


def train_ci_ptm(
    model: Model, data: Dataset, *, component_count: int = 32, iterations: int = 2
) -> Model:
    """Tie each phone's states to one set of Gaussians, split up to `component_count`."""
    phones, positions = len(model.phones), data.states_per_phone
    old = model.gaussians
    log_weights = np.tile(np.where(np.eye(positions, dtype=bool), 0.0, -3.0), (phones, 1))
    means, variances = (part.reshape(phones, positions, -1) for part in (old.means, old.variances))
    model = replace(
        model,
        genones=np.repeat(np.arange(phones, dtype=np.int32), positions),
        gaussians=Gaussians(means, variances, log_weights.astype(np.float32)),
    )
    rng = np.random.default_rng(data.seed)
    while (size := model.gaussians.means.shape[1]) < component_count:
        gaussians = _split_gaussians(model, min(size, component_count - size), rng)
        model = replace(model, gaussians=gaussians)
        model = reestimate_gaussians(model, data, iterations=iterations)
    return model


def reestimate_gaussians(
    model: Model,
    data: Dataset,
    *,
    iterations: int = 2,
    prior_frames: float = 20.0,
    parent_frames: float = 0.0,
) -> Model:
    """Run Baum-Welch on the Gaussians, and discard the discrete tables.

    Each variance is smoothed with `prior_frames` of its genone's, and each Gaussian with
    `parent_frames` of its value before the first iteration.
    """
    model = parent = replace(model, discrete=None)
    for _ in range(iterations):
        counts = _accumulate_statistics(model, data)
        model = update_model(parent, counts, prior_frames=prior_frames, parent_frames=parent_frames)
    return model


def filter_transcripts(model: Model, data: Dataset, *, max_deviations: float = 6.0) -> Model:
    """Exclude utterances whose mismatch score is `max_deviations` robust deviations too high.

    The limit is higher for an unusual voice or channel, which needs no speaker labels to detect.
    """
    all_data = data.select_subset(include_held_out=True)
    parts = map_aligned_shards(all_data, Aligner(model), _compute_mismatch_scores)
    scores = dict(pair for part in parts for pair in part)
    values, loop_likelihoods = np.array(list(scores.values())).reshape(-1, 2).T
    median = np.median(values)
    spread = 1.48 * np.median(np.abs(values - median))
    limit = max(median + max_deviations * spread, _MIN_MISMATCH_NATS)
    deficits = np.maximum(np.median(loop_likelihoods) - loop_likelihoods, 0)
    excluded = set(compress(scores, values > limit + _DEFICIT_WEIGHT * deficits))
    log.info("  %d of %d transcripts do not fit their audio", len(excluded), len(scores))
    return replace(model, excluded_ids=tuple(sorted(excluded.union(model.excluded_ids))))


def update_model(
    model: Model, counts: BaumWelchStatistics, prior_frames: float = 20, parent_frames: float = 0
) -> Model:
    """Re-estimate the Gaussians and self-loop probabilities from Baum-Welch statistics."""
    smoothing = {"prior_frames": prior_frames, "parent_frames": parent_frames}
    gaussians = update_gaussians(model.gaussians, counts, model.genones, **smoothing)
    self_loop_probs = update_self_loop_probs(counts)
    return replace(model, gaussians=gaussians, self_loop_probs=self_loop_probs, discrete=None)


def _accumulate_statistics(
    model: Model, data: Dataset, *, scale: float = 1.0, beam: float = 60.0
) -> BaumWelchStatistics:
    counts = accumulate_statistics(data, Aligner(model, scale=scale, beam=beam))
    shape = model.gaussians.means.shape[:2]
    log.info("  %d x %d Gaussians: log-likelihood %.3f per frame", *shape, counts.log_likelihood)
    return counts


def _estimate_prior_mean(analysis: Analysis, sample: list[ShardData]) -> Analysis:
    """Set the normalizer's prior to the mean of active frames, iterating as the gate uses it."""
    raw = np.concatenate([speech.raw_cepstra for speech in sample])
    lengths = np.concatenate([speech.lengths for speech in sample])
    active = raw[:, 0] >= np.median(raw[:, 0])
    for _ in range(2):
        analysis = replace(analysis, prior_mean=dequantize_cepstra(raw[active]).mean(axis=0))
        active = detect_active_frames(quantize_front_end(analysis), raw, lengths)
        active = active | (raw[:, 0] == raw[:, 0].max())
    return analysis


def build_delta_transform(cepstra: int) -> Transform:
    """Return the initial transform: up to 13 cepstra with their deltas and delta-deltas."""
    delta = np.arange(-2, 3) / 10
    filters = np.array([[0, 0, 1, 0, 0], delta, np.array([2, -1, -2, -1, 2]) / 7])
    matrix = np.kron(filters, np.eye(cepstra)[:_DELTA_CEPSTRA]).astype(np.float32)
    return Transform(2, matrix, np.zeros(len(matrix), np.float32))


def _split_gaussians(model: Model, split_count: int, rng: np.random.Generator) -> Gaussians:
    """Split the `split_count` Gaussians of each genone that have the highest total weight."""
    old = model.gaussians
    mass = np.zeros(old.means.shape[:2])
    np.add.at(mass, model.genones, np.exp(old.log_weights))
    chosen = np.argsort(-mass, axis=1, kind="stable")[:, :split_count]
    genone_index = (np.arange(len(mass))[:, None], chosen)
    signs = rng.choice([-1, 1], old.means[genone_index].shape)
    step = _SPLIT_DEVIATIONS * np.sqrt(old.variances[genone_index]) * signs
    means, weights = old.means.copy(), old.log_weights.copy()
    means[genone_index] -= step
    state_index = (np.arange(len(weights))[:, None], chosen[model.genones])
    weights[state_index] -= np.log(2)
    return Gaussians(
        np.concatenate([means, old.means[genone_index] + step], axis=1, dtype=np.float32),
        np.concatenate([old.variances, old.variances[genone_index]], axis=1),
        np.concatenate([weights, weights[state_index]], axis=1),
    )


def _compute_mismatch_scores(
    aligned: AlignedShard, aligner: Aligner
) -> list[tuple[str, tuple[float, float]]]:
    """Return (id, (mismatch, phone-loop log-likelihood per frame)) pairs.

    The mismatch is the phone-loop less the forced log-likelihood, in nats per speech frame.
    """
    positions = aligner.trees.states_per_phone
    loop = build_phone_loop(aligner.trees.state_count // positions, positions)
    spans = aligner.get_spans(aligned.shard) * np.array([1, 1, 0], np.int32)
    emissions = (aligner.mixtures, aligned.terms)
    unconstrained = forward_backward(
        loop, loop.get_states(aligner.trees), aligner.self_loop_probs, spans, emissions, beam=12
    )
    indices = np.searchsorted(spans[:, 0], unconstrained.frames, side="right") - 1
    is_speech = unconstrained.states >= positions
    speech_frames = np.bincount(indices, unconstrained.weights * is_speech, len(spans))
    forced, free = aligned.posteriors.log_likelihoods, unconstrained.log_likelihoods
    return [
        (utterance.id, ((free[i] - forced[i]) / (speech_frames[i] + 20), free[i] / spans[i, 1]))
        for i, utterance in enumerate(aligned.shard.utterances)
        if np.isfinite(forced[i])
    ]
