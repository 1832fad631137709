"""State-tying stages: decision-tree triphones and genones."""

import logging
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from dmhmm.formats.blob.graph import MAX_STATES
from dmhmm.formats.errors import InputError
from dmhmm.trainer.compress.cluster import cluster, sum_by_label
from dmhmm.trainer.dataset.preparation import Dataset
from dmhmm.trainer.dataset.statistics import (
    AlignedShard,
    Aligner,
    accumulate_statistics,
    map_aligned_shards,
)
from dmhmm.trainer.hmm.forward_backward import Posteriors
from dmhmm.trainer.hmm.updates import update_weights
from dmhmm.trainer.model import Gaussians, Model
from dmhmm.trainer.stages.continuous import reestimate_gaussians, update_model
from dmhmm.trainer.trees import ContextStats, grow_trees

log = logging.getLogger("dmhmm")

#: The default number of tied states is this times the square root of the training hours.
_STATES_PER_SQRT_HOUR = 480
#: The phone loop of a larger inventory does not fit in the blob.
_MAX_GARBAGE_PHONES = 256


def train_cd_ptm(
    model: Model,
    data: Dataset,
    *,
    state_count: int | None = None,
    threshold: Literal["global", "per-tree"] = "global",
    min_frames: float = 50.0,
    word_position: bool = True,
    iterations: int = 2,
) -> Model:
    """Tie triphones into `state_count` states, with separate weights on the phone's Gaussians."""
    if state_count is None:
        state_count = get_default_state_count(data)
    if state_count > MAX_STATES:
        raise InputError(f"{state_count} states exceed the limit of {MAX_STATES}")
    trees = grow_trees(
        _accumulate_context_stats(model, data),
        states=state_count,
        threshold=threshold,
        min_frames=min_frames,
        word_position=word_position,
    )
    log.info("  %d tied states", trees.state_count)
    # Initialize each new state with the mean of the old states of its tree.
    old, new = _get_state_tree_indices(model), _get_state_tree_indices(replace(model, trees=trees))
    sizes = np.bincount(old)
    weights = sum_by_label(old, np.exp(model.gaussians.log_weights)) / sizes[:, None]
    model = replace(
        model,
        trees=trees,
        genones=trees.get_state_roots()[:, 0].astype(np.int32),
        self_loop_probs=(np.bincount(old, model.self_loop_probs) / sizes)[new].astype(np.float32),
        gaussians=replace(model.gaussians, log_weights=np.log(weights[new]).astype(np.float32)),
    )
    return reestimate_gaussians(model, data, iterations=iterations)


def train_genones(
    model: Model,
    data: Dataset,
    *,
    genone_fraction: float = 1.0,
    component_counts: tuple[int, ...] = (16, 8),
    iterations: int = 2,
    add_phone_loop: bool = True,
    prior_frames: float = 20.0,
    parent_frames: float = 0.0,
) -> Model:
    """Cluster states by their mixture weights into `genone_fraction` as many genones.

    The genones are pruned to each of `component_counts` in turn. `add_phone_loop` adds a
    context-independent copy of each phone for the decoder's phone loop.
    """
    counts = accumulate_statistics(data, Aligner(model))
    model = update_model(model, counts)
    positions, old = data.states_per_phone, model.gaussians
    occupancy = counts.occupancy[:, : old.means.shape[1]]
    phones, self_loops = model.genones, model.self_loop_probs
    # Silence has the most frames and the most variability, so its states are not clustered.
    speech = cluster(
        occupancy[positions:] + 1e-3,
        clusters=max(round(genone_fraction * (len(phones) - positions)), 1),
        groups=phones[positions:],
    )
    labels = np.concatenate([np.arange(positions), positions + speech])
    loop: NDArray[np.integer] = model.garbage
    if add_phone_loop and len(model.phones) <= _MAX_GARBAGE_PHONES:
        tree = _get_state_tree_indices(model)
        added = np.arange(tree.max() + 1 - positions)
        loop = np.concatenate([np.arange(positions), len(labels) + added]).reshape(-1, positions)
        frames = occupancy.sum(axis=1) + 1e-3
        tree_self_loops = np.bincount(tree, self_loops * frames) / np.bincount(tree, frames)
        self_loops = np.concatenate([self_loops, tree_self_loops[positions:]])
        occupancy = np.concatenate([occupancy, sum_by_label(tree, occupancy)[positions:]])
        phones = np.concatenate([phones, 1 + added // positions])
        labels = np.concatenate([labels, labels.max() + 1 + added])
    labels = labels.astype(np.int32)
    parents = phones[np.unique(labels, return_index=True)[1]]
    copies = replace(old, means=old.means[parents], variances=old.variances[parents])
    copies = replace(copies, log_weights=update_weights(occupancy, labels))
    model = replace(model, genones=labels, gaussians=copies, garbage=loop.astype(np.int32))
    model = replace(model, self_loop_probs=self_loops.astype(np.float32))
    smoothing = {"prior_frames": prior_frames, "parent_frames": parent_frames}
    for size in component_counts:
        model = replace(model, gaussians=_prune_gaussians(model, size, occupancy.sum(axis=1)))
        model = reestimate_gaussians(model, data, iterations=iterations, **smoothing)
    return model


def get_default_state_count(data: Dataset) -> int:
    """Return the default number of tied states for the dataset's duration."""
    return round(_STATES_PER_SQRT_HOUR * data.hours**0.5)


def accumulate_class_sums(
    posteriors: Posteriors, classes: NDArray[np.integer], size: int, values: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return the (size, dim) posterior-weighted sums of the frames of `values`, by class."""
    indices = classes, posteriors.frames
    return csr_array((posteriors.weights, indices), shape=(size, len(values))) @ values


def _get_state_tree_indices(model: Model) -> NDArray[np.int32]:
    roots = model.trees.get_state_roots()
    return roots[:, 0] * model.trees.states_per_phone + roots[:, 1]


def _prune_gaussians(model: Model, size: int, frames: NDArray[np.float64]) -> Gaussians:
    """Keep the `size` Gaussians of each genone that have the highest occupancy."""
    old = model.gaussians
    occupancy = np.exp(old.log_weights) * (frames[:, None] + 1e-3)
    kept = np.argsort(-sum_by_label(model.genones, occupancy), axis=1, kind="stable")[:, :size]
    index = (np.arange(len(kept))[:, None], kept)
    weights = update_weights(np.take_along_axis(occupancy, kept[model.genones], 1), model.genones)
    return replace(old, means=old.means[index], variances=old.variances[index], log_weights=weights)


def _accumulate_context_stats(model: Model, data: Dataset) -> ContextStats:
    rows: dict[tuple[int, ...], int] = {}
    moments = np.zeros((0, data.states_per_phone, 1 + 2 * len(model.transform.matrix)))
    aligner = Aligner(replace(model, discrete=None))
    for contexts, part in map_aligned_shards(data, aligner, _compute_context_moments):
        index = [rows.setdefault(tuple(context), len(rows)) for context in contexts.tolist()]
        if len(rows) > len(moments):
            moments = np.pad(moments, [(0, len(rows)), (0, 0), (0, 0)])
        moments[index] += part
    moments = moments[: len(rows)]
    sums, squares = np.split(moments[..., 1:], 2, axis=2)
    contexts = np.array(list(rows), np.int32)
    return ContextStats(contexts, moments[..., 0], sums, squares, len(model.phones))


def _compute_context_moments(
    aligned: AlignedShard, aligner: Aligner
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    posteriors, positions = aligned.posteriors, aligner.trees.states_per_phone
    nodes = aligned.speech.graphs.contexts[posteriors.nodes]
    keys = np.ravel_multi_index(tuple(nodes[:, :4].T), (1 << 16,) * 3 + (4,))
    _, first_indices, rows = np.unique(keys, return_index=True, return_inverse=True)
    values, count = aligned.terms.values, len(first_indices)
    classes = rows * positions + nodes[:, 4]
    sums = accumulate_class_sums(posteriors, classes, count * positions, values)
    return nodes[first_indices, :4], sums.reshape(count, positions, values.shape[1])
