"""Tree k-means: a complete binary tree of hyperplanes that keeps squared error low.

Points are (point, 4), padded with zeros. Node n has children 2n + 1 and 2n + 2, and its plane is
a normal and an offset: points with normal·x > offset go right.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dmhmm.formats.blob.front_end import MAX_DIMS

Floats = NDArray[np.float64]
Nodes = NDArray[np.int64]

_LLOYD_PASSES = 4
_CANDIDATE_COUNT = 10
#: Candidate planes are evaluated on about this many points per leaf.
_POINTS_PER_LEAF = 256


def compute_greedy_errors(points: Floats, bits: int) -> Floats:
    """Return the mean squared error of plain tree k-means with each of 0 to `bits` bits."""
    planes = np.zeros((2**bits - 1, MAX_DIMS + 1))
    nodes = np.zeros(len(points), np.int64)
    errors = [_compute_node_errors(points, nodes, 0).sum()]
    for level in range(bits):
        _split_level(points, nodes, level, planes)
        nodes = _descend_level(points, nodes, planes)
        errors.append(_compute_node_errors(points, nodes, level + 1).sum())
    return np.array(errors) / len(points)


def grow_tree(points: Floats, bits: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return the planes, and the centroid of each leaf, for points in random order.

    A greedy split is often suboptimal for the levels below it, so each node also tries randomly
    perturbed planes and keeps the one whose completed subtree has the lowest error.
    """
    planes = np.zeros((2**bits - 1, MAX_DIMS + 1))
    nodes = np.zeros(len(points), np.int64)
    centroids = points.mean(axis=0, keepdims=True)
    sample = slice(max(_POINTS_PER_LEAF << bits, 4096))
    for level in range(bits):
        _split_level(points, nodes, level, planes)
        if level < bits - 1:
            _search_planes(points[sample], nodes[sample], level, planes, rng)
        nodes = _descend_level(points, nodes, planes)
        means, counts = _compute_means(points, nodes, level + 1)
        centroids = np.where(counts[:, None] > 0, means, centroids.repeat(2, axis=0))
    return planes, centroids


def _search_planes(
    points: Floats, nodes: Nodes, level: int, planes: Floats, rng: np.random.Generator
) -> None:
    """Improve the planes of one level by a random search, at all its nodes at once."""
    rows = slice(2**level - 1, 2 ** (level + 1) - 1)
    means, counts = _compute_means(points, nodes, level)
    counts = np.maximum(counts, 1)
    active_dims = np.ptp(points, axis=0) > 0
    std = np.sqrt(
        _compute_node_errors(points, nodes, level) / counts / max(int(active_dims.sum()), 1)
    )
    min_errors = _compute_subtree_errors(points, nodes, level, planes.copy())
    for step in np.geomspace(0.5, 0.15, _CANDIDATE_COUNT):
        normals, offsets = planes[rows, :MAX_DIMS], planes[rows, MAX_DIMS]
        shift = offsets - (normals * means).sum(axis=1)
        shift += step * std * rng.standard_normal(len(shift))
        perturbed = normals + step * active_dims * rng.standard_normal(normals.shape)
        perturbed /= np.linalg.norm(perturbed, axis=1, keepdims=True)
        candidate = planes.copy()
        candidate[rows] = np.column_stack([perturbed, (perturbed * means).sum(axis=1) + shift])
        errors = _compute_subtree_errors(points, nodes, level, candidate)
        planes[rows] = np.where((errors < min_errors)[:, None], candidate[rows], planes[rows])
        min_errors = np.minimum(min_errors, errors)


def _compute_subtree_errors(points: Floats, nodes: Nodes, level: int, planes: Floats) -> Floats:
    """Finish the tree greedily below `level`, and return the error under each node of it."""
    bits = len(planes).bit_length()
    nodes = _descend_level(points, nodes, planes)
    for lower in range(level + 1, bits):
        _split_level(points, nodes, lower, planes)
        nodes = _descend_level(points, nodes, planes)
    return _compute_node_errors(points, nodes, bits).reshape(2**level, -1).sum(axis=1)


def _split_level(points: Floats, nodes: Nodes, level: int, planes: Floats) -> None:
    """Set the planes of one level by two-means, initialized on each cell's principal axis."""
    level_planes = planes[2**level - 1 : 2 ** (level + 1) - 1]
    means, _ = _compute_means(points, nodes, level)
    scatters = _accumulate_scatters(points, nodes, level, means) + np.diag([1e-12, 0, 0, 0])
    axes = np.linalg.eigh(scatters).eigenvectors[..., -1]
    level_planes[:] = np.column_stack([axes, (axes * means).sum(axis=1)])
    _run_two_means(points, nodes, level, planes)


def _compute_means(points: Floats, nodes: Nodes, level: int) -> tuple[Floats, Floats]:
    sums = _accumulate_sums(points, nodes, level)
    return sums[:, :MAX_DIMS] / np.maximum(sums[:, MAX_DIMS:], 1), sums[:, MAX_DIMS]


def _compute_node_errors(points: Floats, nodes: Nodes, level: int) -> Floats:
    """Return the squared error of the points at each node of a level about their mean."""
    means, _ = _compute_means(points, nodes, level)
    return np.trace(_accumulate_scatters(points, nodes, level, means), axis1=1, axis2=2)


@njit(cache=True, nogil=True)
def _descend_level(points: Floats, nodes: Nodes, planes: Floats) -> Nodes:
    children = np.empty_like(nodes)
    for point, node in enumerate(nodes):
        projection = 0.0
        for dim in range(MAX_DIMS):
            projection += planes[node, dim] * points[point, dim]
        children[point] = 2 * node + 1 + (projection > planes[node, MAX_DIMS])
    return children


@njit(cache=True, nogil=True)
def _accumulate_sums(points: Floats, nodes: Nodes, level: int) -> Floats:
    """Return the sum of the points at each node of a level, followed by their count."""
    sums = np.zeros((1 << level, MAX_DIMS + 1))
    for point, node in enumerate(nodes):
        cell = node + 1 - len(sums)
        for dim in range(MAX_DIMS):
            sums[cell, dim] += points[point, dim]
        sums[cell, MAX_DIMS] += 1
    return sums


@njit(cache=True, nogil=True)
def _accumulate_scatters(points: Floats, nodes: Nodes, level: int, means: Floats) -> Floats:
    """Return the lower triangle of the scatter matrix at each node of a level."""
    scatters = np.zeros((1 << level, MAX_DIMS, MAX_DIMS))
    for point, node in enumerate(nodes):
        cell = node + 1 - len(scatters)
        for row in range(MAX_DIMS):
            delta = points[point, row] - means[cell, row]
            for column in range(row + 1):
                scatters[cell, row, column] += delta * (points[point, column] - means[cell, column])
    return scatters


@njit(cache=True, nogil=True)
def _run_two_means(points: Floats, nodes: Nodes, level: int, planes: Floats) -> None:
    for _ in range(_LLOYD_PASSES):
        sums = _accumulate_sums(points, _descend_level(points, nodes, planes), level + 1)
        for cell in range(1 << level):
            left, right = sums[2 * cell], sums[2 * cell + 1]
            if left[MAX_DIMS] == 0 or right[MAX_DIMS] == 0:
                continue
            plane = planes[(1 << level) - 1 + cell]
            plane[MAX_DIMS] = length = 0.0
            for dim in range(MAX_DIMS):
                low, high = left[dim] / left[MAX_DIMS], right[dim] / right[MAX_DIMS]
                plane[dim] = high - low
                plane[MAX_DIMS] += (high - low) * (high + low) / 2
                length += (high - low) ** 2
            plane /= np.sqrt(length)
