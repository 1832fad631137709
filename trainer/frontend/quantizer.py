"""The transform and the tree codebooks, in floats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import mul

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.front_end import MAX_CONTEXT, MAX_INPUTS, MAX_LAYERS, MAX_UNITS, UNIT_GROUP
from dmhmm.trainer.frontend.network import Network

_BLOCK_FRAMES = 1 << 11


def splice_frames(cepstra: NDArray, lengths: NDArray[np.int32], context: int) -> NDArray:
    """Concatenate each frame with `context` frames per side, oldest first, replicating edges."""
    frames, is_original = pad_frame_indices(lengths, context)
    neighbors = frames[np.flatnonzero(is_original)[:, None] + np.arange(-context, context + 1)]
    return cepstra.take(neighbors, axis=0).reshape(-1, (2 * context + 1) * cepstra.shape[1])


def get_frame_indices(lengths: NDArray[np.int32]) -> NDArray[np.int64]:
    """Return each frame's index within its utterance, for concatenated utterances of `lengths`."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def pad_frame_indices(
    lengths: NDArray[np.int32], context: int
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return frame indices with `context` replicated edge frames, and a mask of the originals."""
    lengths = lengths[lengths > 0]
    sizes = lengths + 2 * context
    offsets = get_frame_indices(sizes) - context
    clipped = offsets.clip(0, np.repeat(lengths - 1, sizes))
    return np.repeat(np.cumsum(lengths) - lengths, sizes) + clipped, clipped == offsets


def stack_taps(frames: NDArray[np.float32], taps: int, spacing: int) -> NDArray[np.float32]:
    """Concatenate `taps` frames, `spacing` apart on axis 0, along the last axis, oldest first."""
    if taps == 1:
        return frames
    count = len(frames) - (taps - 1) * spacing
    return np.concatenate([frames[tap * spacing :][:count] for tap in range(taps)], axis=-1)


def find_layer_errors(
    taps: Sequence[int], spacing: Sequence[int], units: Sequence[int], input_dims: int
) -> Iterator[str]:
    """Yield a message for each blob limit violated by layers over `input_dims` cepstra."""
    if not len(taps) == len(spacing) == len(units) < MAX_LAYERS:
        yield f"needs as many taps as spacings and units, and at most {MAX_LAYERS - 1} of each"
        return
    if min([*taps, *spacing], default=1) < 1:
        yield "taps and spacing must be at least 1"
    span = sum((count - 1) * step for count, step in zip(taps, spacing, strict=True))
    if span > 2 * MAX_CONTEXT:
        yield f"spans {span} frames, over the limit of {2 * MAX_CONTEXT}"
    if any(count % UNIT_GROUP or not 0 < count <= MAX_UNITS for count in units):
        yield f"units must be multiples of {UNIT_GROUP}, from that to {MAX_UNITS}"
    inputs = max(map(mul, taps, [input_dims, *units]), default=0)
    if inputs > MAX_INPUTS:
        yield f"gives a layer {inputs} inputs, over the limit of {MAX_INPUTS}: lower taps or units"


@dataclass(frozen=True)
class Layer:
    """A TDNN layer: an affine map of `taps` frames, `spacing` apart, followed by ReLU."""

    taps: int
    spacing: int
    #: (unit, tap and input).
    matrix: NDArray[np.float32]
    bias: NDArray[np.float32]

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.spacing


@dataclass(frozen=True)
class Transform:
    """An affine map of spliced frames of the cepstra, or of the last layer's outputs.

    Features should have a standard deviation of about 1 to 10.
    """

    #: The frames of cepstra on either side that a feature depends on.
    context: int
    #: (feature, spliced value).
    matrix: NDArray[np.float32]
    bias: NDArray[np.float32]
    layers: tuple[Layer, ...] | None = None
    #: A network computes the features by itself. `matrix` then has no columns.
    network: Network | None = None

    @property
    def is_nonlinear(self) -> bool:
        return bool(self.layers or self.network)

    @property
    def frames(self) -> int:
        """The number of frames spliced for `matrix`: the context minus the layers' spans."""
        return 2 * self.context + 1 - sum(layer.span for layer in self.layers or ())

    def find_layer_errors(self, input_dims: int) -> list[str]:
        """Return the blob limits that the layers violate, over `input_dims` cepstra."""
        layers = self.layers or ()
        taps, spacing = [x.taps for x in layers], [x.spacing for x in layers]
        return list(find_layer_errors(taps, spacing, [x.bias.size for x in layers], input_dims))

    def compute_features(self, cepstra: NDArray, lengths: NDArray[np.int32]) -> NDArray[np.float32]:
        """Return (frame, feature) from normalized float `cepstra`, for utterance `lengths`."""
        if self.network:
            utterances = filter(len, np.split(cepstra, np.cumsum(lengths)[:-1]))
            empty = np.zeros((0, len(self.matrix)), np.float32)
            return np.concatenate([empty, *map(self.network.compute_features, utterances)])
        frames, is_original = pad_frame_indices(lengths, self.context)
        is_original = is_original[self.context : len(is_original) - self.context]
        features = np.empty((len(is_original), len(self.matrix)), np.float32)
        for start in range(0, len(features), _BLOCK_FRAMES):
            values = cepstra.take(frames[start : start + _BLOCK_FRAMES + 2 * self.context], axis=0)
            for layer in self.layers or ():
                values = stack_taps(values, layer.taps, layer.spacing) @ layer.matrix.T + layer.bias
                np.maximum(values, 0, out=values)
            spliced = stack_taps(values, self.frames, 1)
            features[start : start + _BLOCK_FRAMES] = spliced @ self.matrix.T + self.bias
        return features[is_original]


@dataclass(frozen=True)
class Codebook:
    """A complete binary tree in heap order. It goes right when `normal . x > offset`."""

    #: The features that make up the subvector.
    dims: NDArray[np.int32]
    #: (node, dimension).
    normals: NDArray[np.float32]
    offsets: NDArray[np.float32]
    #: (leaf, dimension).
    centroids: NDArray[np.float32]

    @property
    def bits(self) -> int:
        return len(self.offsets).bit_length()

    def find_leaves(self, features: NDArray[np.float32]) -> NDArray[np.uint8]:
        """Return the leaf index of each row of (frame, feature) `features`."""
        points = features[:, self.dims]
        nodes = np.zeros(len(points), np.intp)
        for _ in range(self.bits):
            projections = np.einsum("td,td->t", self.normals.take(nodes, axis=0), points)
            nodes = 2 * nodes + 1 + (projections > self.offsets.take(nodes))
        return (nodes - len(self.offsets)).astype(np.uint8)
