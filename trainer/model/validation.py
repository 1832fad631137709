"""Validate a model's shapes and indices, since the kernels that use them check no bounds."""

from dataclasses import astuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.spotting import FEATURE_COUNT, MAX_CLASSIFIER_UNITS
from dmhmm.trainer.model import SILENCE, ConfidenceModel, DiscreteMixtures, Model
from dmhmm.trainer.trees import Trees


def validate_model(model: Model) -> None:
    """Raise ValueError naming the first array whose shape or values are invalid."""
    gaussians, transform, width = model.gaussians, model.transform, model.analysis.cepstra
    _check_condition("phones", model.phones[:1] == (SILENCE,))
    _check_condition("spelling", model.spelling in ("lexicon", "letters", "english"))
    _validate_trees(model.trees, len(model.phones))
    _check_condition("means", gaussians.means.ndim == 3 and gaussians.means.size > 0)
    genone_count, component_count, dims = gaussians.means.shape
    state_count = len(model.genones)
    _validate_array("means", gaussians.means, gaussians.means.shape)
    _validate_array("variances", gaussians.variances, gaussians.means.shape, low=1e-30)
    _validate_weights(
        "gaussians/log_weights", gaussians.log_weights, (state_count, component_count)
    )
    _validate_array("prior_mean", model.analysis.initial_mean, (width,), -1e3, 1e3)
    if errors := transform.find_layer_errors(width):
        raise ValueError(f"layers: {errors[0]}")
    for layer in transform.layers or ():
        _validate_array("layers/matrix", layer.matrix, (layer.bias.size, layer.taps * width))
        _validate_array("layers/bias", layer.bias, (width := layer.bias.size,))
    has_peak_tracker = model.analysis.peak_decay_db_per_second is not None
    _check_condition("peak_decay_db_per_second", has_peak_tracker == bool(transform.network))
    if transform.network:
        transform.network.validate(width, dims)
        _check_condition("transform/context", transform.context == transform.network.context)
        _check_condition("transform/layers", not transform.layers)
        width = 0
    _check_condition("transform/context", transform.frames > 0)
    _validate_array("transform/matrix", transform.matrix, (dims, transform.frames * width))
    _validate_array("transform/bias", transform.bias, (dims,))
    _validate_array("genones", model.genones, (state_count,), 0, genone_count - 1)
    _check_condition("genones", model.trees.state_count <= state_count)
    _validate_array("stay", model.self_loop_probs, (state_count,), 1e-6, 1 - 1e-6)
    loop_shape = len(model.garbage) and len(model.phones), model.trees.states_per_phone
    _validate_array("garbage", model.garbage, loop_shape, 0, state_count - 1)
    _check_condition("shared_dims", 0 <= gaussians.shared_dims <= dims)
    for mixtures in filter(None, [gaussians, model.discrete]):
        settings = np.array(astuple(mixtures.search))
        _validate_array("search", settings, settings.shape)
    if model.discrete:
        _validate_mixtures(model.discrete, state_count, genone_count, dims)
    if model.discrete and model.discrete.confidence:
        _check_condition("confidence", model.garbage.size > 0)
        _validate_confidence(model.discrete.confidence, len(model.phones))


def _validate_confidence(confidence: ConfidenceModel, phone_count: int) -> None:
    weights, rate_weights = confidence.weights, confidence.false_alarm_weights
    units = min(max(weights.size // (2 * FEATURE_COUNT), 1), MAX_CLASSIFIER_UNITS)
    _validate_array("confidence/weights", weights, (2, units, FEATURE_COUNT), -127, 127)
    _validate_array("confidence/bigram_costs", confidence.bigram_costs, (phone_count,) * 2, 0, 100)
    _validate_array("confidence/false_alarm_weights", rate_weights, (4,), -100, 100)
    _validate_array("confidence/detection_weights", confidence.detection_weights, (3,), -100, 100)
    positive = np.array([confidence.score_scale, rate_weights[-1], confidence.max_active])
    _validate_array("confidence", positive, (3,), low=1e-6)
    costs = np.array([confidence.speech_penalty, confidence.entry_beam])
    _validate_array("confidence", costs, (2,), low=0)


def _validate_trees(trees: Trees, phone_count: int) -> None:
    """Each link must reference a later node (>= 0) or a state (< 0), each exactly once."""
    roots, answers, children = trees.roots, trees.answers, trees.children
    nodes = np.arange(count := len(trees.columns))
    _check_condition(
        "trees/roots", roots.ndim == 2 and len(roots) == phone_count and roots.size > 0
    )
    _check_condition("trees/roots", np.array_equal(~roots[0], np.arange(trees.states_per_phone)))
    _validate_array("trees/columns", trees.columns, (count,), 0, 3)
    _validate_array("trees/answers", answers, (count, answers.shape[-1]), 0, 1)
    _check_condition("trees/answers", not count or answers.shape[1] >= max(phone_count, 4))
    _validate_array("trees/children", children, (count, 2))
    _check_condition("trees/children", ((children < 0) | (children > nodes[:, None])).all())
    links = np.sort(np.append(roots, children))
    _check_condition("trees", np.array_equal(links, np.arange(count - len(links), count)))


def _validate_mixtures(
    discrete: DiscreteMixtures, state_count: int, genone_count: int, dims: int
) -> None:
    component_count = discrete.log_weights.shape[-1]
    _check_condition(
        "tables", len(discrete.tables) == len(discrete.codebooks) > 0 < component_count
    )
    _validate_weights("discrete/log_weights", discrete.log_weights, (state_count, component_count))
    _validate_array("occupancy", discrete.occupancy, (state_count, component_count), low=0)
    for codebook, table in zip(discrete.codebooks, discrete.tables, strict=True):
        leaves, size = len(codebook.centroids), len(codebook.dims)
        _check_condition("codebooks", leaves >= 2 and leaves.bit_count() == 1 and size > 0)
        _validate_array("codebooks/dims", codebook.dims, (size,), 0, dims - 1)
        _validate_array("codebooks/normals", codebook.normals, (leaves - 1, size))
        _validate_array("codebooks/offsets", codebook.offsets, (leaves - 1,))
        _validate_array("codebooks/centroids", codebook.centroids, (leaves, size))
        rows, columns = table.log_probs.shape
        _validate_array("tables/log_probs", table.log_probs, (rows, columns))
        _validate_array("tables/rows", table.rows, (genone_count * component_count,), 0, rows - 1)
        _validate_array("tables/columns", table.columns, (leaves,), 0, columns - 1)


def _validate_weights(name: str, log_weights: NDArray[np.float32], shape: tuple[int, int]) -> None:
    """Allow log weights of -inf, except for all components of one state."""
    _validate_array(name, log_weights, shape, -np.inf)
    _validate_array(name, log_weights.max(axis=1), shape[:1])


def _validate_array(
    name: str, array: NDArray, shape: tuple[int, ...], low: float = -1e12, high: float = 1e12
) -> None:
    if array.shape != shape:
        raise ValueError(f"{name}: shape is {array.shape}, expected {shape}")
    if not ((array >= low) & (array <= high)).all():
        raise ValueError(f"{name}: values must be from {low:g} to {high:g}")


def _check_condition(name: str, condition: bool | np.bool_) -> None:
    if not condition:
        raise ValueError(f"{name}: invalid, or inconsistent with the other datasets")
