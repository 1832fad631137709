"""Partition the features into subvectors, allocate bits, and train tree codebooks.

All three minimize the class information that quantization loses. For a dimension with variance B
between the classes and W within them, an error of variance E loses about ½ E B / (W (W + B)) nats.
Each dimension is scaled so that this is its plain squared error.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations, permutations, product
from math import ceil, prod

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.front_end import MAX_BITS, MAX_DIMS
from dmhmm.formats.errors import InputError
from dmhmm.trainer.compress.cluster import renumber_labels, sum_by_label
from dmhmm.trainer.compress.tree_vq import Floats, compute_greedy_errors, grow_tree
from dmhmm.trainer.frontend import Codebook

Group = frozenset[int]


#: Each leaf costs a byte per row, so no subvector gets more bits unless the average is higher.
_DEFAULT_MAX_BITS = 6
_SAMPLE_FRAMES = 32_768
#: Floor on B / W, since mixture components discriminate more finely than classes.
_MIN_SEPARATION = 0.02
#: Weight of the dependence term relative to distortion. Tuned on AN4 validation speakers.
_DEPENDENCE_WEIGHT = 0.2


def design_codebooks(
    features: NDArray[np.float32],
    classes: NDArray[np.integer],
    *,
    subvectors: int,
    bits: int,
    seed: int = 0,
) -> tuple[Codebook, ...]:
    """Design codebooks of `bits` in all for (frame, dimension) features and each frame's class.

    The first codebook holds the dimension that separates the classes best, and so on.
    """
    validate_codebook_sizes(features.shape[1], subvectors, bits)
    rng = np.random.default_rng(seed)
    indices = rng.permutation(len(features))[:_SAMPLE_FRAMES]
    sample, labels = features[indices].astype(np.float64), renumber_labels(classes[indices])
    residuals = sample - (sum_by_label(labels, sample) / np.bincount(labels)[:, None])[labels]
    total = sample.var(axis=0) + 1e-12
    within = (residuals**2).sum(axis=0) / max(len(sample) - int(labels.max()) - 1, 1)
    separation = np.maximum(total / (within + 1e-3 * total) - 1, 0) + _MIN_SEPARATION
    scales = np.sqrt(0.5 * separation / total)

    dependence = _DEPENDENCE_WEIGHT * estimate_dependence(residuals)
    groups = partition_dimensions(0.5 * separation, dependence, subvectors, bits / subvectors)
    points = [np.zeros((len(sample), MAX_DIMS)) for _ in groups]
    for padded, dims in zip(points, groups, strict=True):
        padded[:, : len(dims)] = sample[:, dims] * scales[dims]
    max_bits = max(_DEFAULT_MAX_BITS, ceil(bits / subvectors))
    errors = np.array([compute_greedy_errors(padded, max_bits) for padded in points])
    return tuple(
        _build_codebook(dims, scales[dims], *grow_tree(padded, int(bit_count), rng))
        for dims, padded, bit_count in zip(groups, points, allocate_bits(errors, bits), strict=True)
    )


def estimate_dependence(residuals: Floats) -> Floats:
    """Estimate the within-class mutual information of each pair of dimensions, in nats."""
    dependence = np.zeros((residuals.shape[1],) * 2)
    for values in (residuals, np.abs(residuals)):
        standard = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
        correlation = np.einsum("ti,tj->ij", standard, standard) / len(values)
        dependence -= 0.5 * np.log1p(-np.minimum(correlation**2, 0.99))
    return dependence


def partition_dimensions(
    variances: Floats, dependence: Floats, subvectors: int, bits: float
) -> list[list[int]]:
    """Partition the dimensions into `subvectors` groups of `bits` each, with minimum loss.

    A group's loss is its distortion minus the `dependence` of its pairs, which a product over
    subvectors would count twice. Groups and their members are sorted by descending variance.
    """

    @cache
    def compute_loss(group: Group) -> float:
        if not 1 <= len(group) <= MAX_DIMS:
            return np.inf
        error = _compute_gaussian_distortion(sorted(float(variances[dim]) for dim in group), bits)
        return error - sum(dependence[pair] for pair in combinations(sorted(group), 2))

    order = np.argsort(-variances, kind="stable").tolist()
    groups = [frozenset(order[first::subvectors]) for first in range(subvectors)]
    while _exchange_dimensions(groups, compute_loss):
        pass
    ranked = [sorted(group, key=order.index) for group in groups]
    return sorted(ranked, key=lambda group: order.index(group[0]))


def allocate_bits(errors: Floats, bits: int) -> NDArray[np.int64]:
    """Allocate `bits` greedily by the decrease in (subvector, bits) `errors`; at least 1 each."""
    gains = np.column_stack([-np.diff(errors, axis=1), np.full(len(errors), -np.inf)])
    allocation = np.ones(len(errors), np.int64)
    for _ in range(bits - len(errors)):
        allocation[gains[np.arange(len(errors)), allocation].argmax()] += 1
    return allocation


def validate_codebook_sizes(dims: int, subvectors: int, bits: int) -> None:
    """Raise InputError unless codebooks of these sizes can be designed."""
    if not subvectors <= dims <= MAX_DIMS * subvectors:
        raise InputError(
            f"{dims} dimensions cannot make {subvectors} subvectors of 1 to {MAX_DIMS}: "
            f"ask for {ceil(dims / MAX_DIMS)} to {dims} subvectors"
        )
    if not subvectors <= bits <= MAX_BITS * subvectors:
        raise InputError(
            f"{subvectors} subvectors of 1 to {MAX_BITS} bits cannot have {bits} bits in all: "
            f"ask for {subvectors} to {MAX_BITS * subvectors}"
        )


def _compute_gaussian_distortion(sorted_variances: list[float], bits: float) -> float:
    """Return the minimum distortion of Gaussians at `bits`, by reverse water-filling."""
    level = (prod(sorted_variances) / 4**bits) ** (1 / len(sorted_variances))
    if level <= sorted_variances[0]:
        return level * len(sorted_variances)
    return sorted_variances[0] + _compute_gaussian_distortion(sorted_variances[1:], bits)


def _exchange_dimensions(groups: list[Group], loss: Callable[[Group], float]) -> bool:
    """Move or swap dimensions between `groups` where `loss` decreases; return whether any did."""
    changed = False
    for a, b in permutations(range(len(groups)), 2):
        first, second = groups[a], groups[b]
        swap_candidates = [frozenset(), *(frozenset([dim]) for dim in sorted(second))]
        options = [
            (first - {moved_dim} | swapped, second - swapped | {moved_dim})
            for moved_dim, swapped in product(sorted(first), swap_candidates)
        ]
        best = min(options, key=lambda option: loss(option[0]) + loss(option[1]))
        if loss(best[0]) + loss(best[1]) < loss(first) + loss(second) - 1e-12:
            groups[a], groups[b] = best
            changed = True
    return changed


def _build_codebook(dims: list[int], scales: Floats, planes: Floats, centroids: Floats) -> Codebook:
    """Convert a tree over scaled points to feature units, with unit normals."""
    normals = planes[:, : len(dims)] * scales
    lengths = np.linalg.norm(normals, axis=1)
    return Codebook(
        dims=np.array(dims, np.int32),
        normals=(normals / lengths[:, None]).astype(np.float32),
        offsets=(planes[:, MAX_DIMS] / lengths).astype(np.float32),
        centroids=(centroids[:, : len(dims)] / scales).astype(np.float32),
    )
