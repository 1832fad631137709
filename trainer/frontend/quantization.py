"""Quantize a front end to the blob's fixed-point tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob import front_end as fixed
from dmhmm.formats.blob.front_end import FrontEnd
from dmhmm.formats.blob.network import FEATURE_Q
from dmhmm.formats.errors import InputError
from dmhmm.trainer.frontend.analysis import Analysis
from dmhmm.trainer.frontend.network import Network, pack_network
from dmhmm.trainer.frontend.quantizer import Codebook, Layer, Transform

#: Integer cepstra divided by this are the float input of a `Transform`.
CEPSTRA_SCALE = 1 << fixed.CEPSTRA_Q
#: Integer features have between this and twice this many steps per unit.
_FEATURE_STEPS = 64
#: The same for a layer's median unit, and the maximum gain of any unit relative to the median.
_UNIT_STEPS, _MAX_GAIN = 128, 4
#: Error diffusion can add one to a weight.
_MAX_WEIGHT = 126


class _QuantizedTransform(NamedTuple):
    """A transform's tables, and each feature's scale and bias, which the trees absorb."""

    tables: dict[str, NDArray]
    steps: NDArray[np.float64]
    bias: NDArray[np.float32]


def quantize_front_end(
    analysis: Analysis, transform: Transform | None = None, codebooks: Sequence[Codebook] = ()
) -> FrontEnd:
    """Return the fixed-point tables, which end at the cepstra if `codebooks` is empty."""
    starts = np.ceil(analysis.mel_edges).astype(int)
    positions = np.interp(np.arange(starts[0], starts[-1]), analysis.mel_edges, range(len(starts)))
    gate, start, rise = (round(level * 2**fixed.NOISE_Q) for level in analysis.noise_levels)
    if transform is None:
        empty = np.zeros((0, analysis.cepstra), np.float32)
        transform = Transform(0, empty, empty[:, 0])
    _check_limits(transform, codebooks, analysis.cepstra)
    rows = [dim for codebook in codebooks for dim in codebook.dims]
    if transform.network:
        tables, steps, bias = _quantize_network(transform.network, rows, analysis.peak_decay)
    else:
        quantize = _quantize_layers if transform.layers and rows else _quantize_matrix
        tables, steps, bias = quantize(transform, rows, analysis.cepstra)
    ends = np.cumsum([len(codebook.dims) for codebook in codebooks], dtype=int)
    nodes = map(_quantize_tree, codebooks, np.split(bias, ends), np.split(steps, ends))
    dct = analysis.dct * 2 ** (fixed.DCT_Q + fixed.CEPSTRA_Q - fixed.LOG_Q)
    return FrontEnd(
        sample_rate=analysis.sample_rate,
        hop=analysis.hop,
        context=transform.context,
        first_bin=int(starts[0]),
        gate=gate,
        noise_start=start,
        noise_rise=rise,
        prior_energy_frames=analysis.prior_energy_frames,
        prior_frames=analysis.prior_frames,
        mean_frames=analysis.mean_frames,
        window=_round_to_fixed_point(analysis.window, fixed.WINDOW_Q, np.int16),
        mel_widths=np.diff(starts).astype(np.uint8),
        mel_weights=_round_to_fixed_point(positions % 1, fixed.MEL_Q, np.uint8),
        floors=_round_to_fixed_point(analysis.floors, fixed.WINDOW_Q + fixed.BAND_Q, np.int32),
        dct=_round_with_error_diffusion(dct).astype(np.int16).ravel(),
        prior_mean=_round_to_fixed_point(analysis.initial_mean, fixed.CEPSTRA_Q, np.int16),
        shapes=np.array([(len(c.dims), c.bits) for c in codebooks], np.uint8).ravel(),
        nodes=np.frombuffer(b"".join(nodes), "<i2"),
        **tables,
    )


def _check_limits(transform: Transform, codebooks: Sequence[Codebook], cepstra: int) -> None:
    max_context = fixed.MAX_NETWORK_CONTEXT if transform.network else fixed.MAX_CONTEXT
    sizes = [
        ("context frames", transform.context, max_context),
        ("values in a spliced frame", transform.matrix.shape[1], fixed.MAX_SPLICED),
        ("subvectors", len(codebooks), fixed.MAX_SUBVECTORS),
        *(("dimensions in a subvector", len(c.dims), fixed.MAX_DIMS) for c in codebooks),
        *(("bits in a subvector", c.bits, fixed.MAX_BITS) for c in codebooks),
    ]
    errors = [f"at most {limit} {name}, not {size}" for name, size, limit in sizes if size > limit]
    if errors := errors + transform.find_layer_errors(cepstra):
        raise InputError(f"The front end exceeds the blob's limits: {errors[0]}.")


def _round_to_fixed_point(values: NDArray, fraction_bits: int, dtype: type[np.integer]) -> NDArray:
    return np.rint(values * 2**fraction_bits).astype(dtype)


def _round_with_error_diffusion(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round along axis 1, carrying each error forward so that the cumulative sums stay accurate."""
    return np.diff(np.rint(np.cumsum(values, axis=1)), axis=1, prepend=0)


def _quantize_network(network: Network, rows: list[int], peak_decay: float) -> _QuantizedTransform:
    tables: dict[str, NDArray] = {
        "matrix": np.zeros(0, np.int8),
        "shifts": np.zeros(0, np.uint8),
        "network": pack_network(network, rows, round(peak_decay * 2**fixed.NOISE_Q)),
    }
    steps = np.full(len(rows), 2.0**FEATURE_Q)
    return _QuantizedTransform(tables, steps, np.zeros(len(rows), np.float32))


def _quantize_layers(transform: Transform, rows: list[int], cepstra: int) -> _QuantizedTransform:
    """Scale each unit's weights to the int8 range; the next layer compensates for the scale."""
    padding = 0, -len(rows) % fixed.UNIT_GROUP
    matrix = np.pad(transform.matrix[rows], (padding, (0, 0)))
    last = Layer(transform.frames, 1, matrix, np.pad(transform.bias[rows], padding))
    steps, shapes, weights, biases = np.full(cepstra, float(CEPSTRA_SCALE)), [], [], []
    for layer in (*(transform.layers or ()), last):
        real = layer.matrix / np.tile(steps, layer.taps)
        largest = np.abs(real).max(axis=1)
        median = np.median(largest[largest > 0]) if largest.any() else 1.0
        # Limit the gain of a unit with near-zero weights, whose output would otherwise clip.
        gains = 127 / np.maximum(largest, median / _MAX_GAIN)
        shift = int(np.log2(127 / median / _UNIT_STEPS).clip(0, 30))
        shapes.append((layer.taps, layer.spacing, len(real), shift))
        weights.append(np.rint(real.T * gains).ravel() + fixed.WEIGHT_ZERO_POINT)
        biases.append(np.rint(layer.bias * gains) + (layer is not last) * (1 << shift >> 1))
        steps = gains / 2**shift
    tables: dict[str, NDArray] = {
        "matrix": np.zeros(0, np.int8),
        "shifts": np.zeros(0, np.uint8),
        "layers": np.array(shapes, np.int32).ravel(),
        "weights": np.concatenate(weights).astype(np.uint8),
        "biases": np.concatenate(biases).clip(-fixed.MAX_BIAS, fixed.MAX_BIAS).astype(np.int32),
    }
    return _QuantizedTransform(tables, steps[: len(rows)], np.zeros(len(rows), np.float32))


def _quantize_matrix(transform: Transform, rows: list[int], cepstra: int) -> _QuantizedTransform:
    """Scale each of the matrix's `rows` to the int8 range."""
    frames = 2 * transform.context + 1
    real = transform.matrix[rows].astype(np.float64).reshape(len(rows), frames * cepstra)
    gains = _MAX_WEIGHT / np.abs(real).max(axis=1, initial=1e-6)
    by_frame = (real * gains[:, None]).reshape(len(real), frames, cepstra)
    matrix = _round_with_error_diffusion(by_frame).reshape(real.shape).astype(np.int8)
    shifts = np.log2(gains * CEPSTRA_SCALE / _FEATURE_STEPS).clip(0, 31).astype(np.uint8)
    padding = (0, -len(rows) % fixed.ROW_GROUP), (0, -matrix.shape[1] % fixed.COLUMN_GROUP)
    padded = np.pad(matrix, padding)
    tables: dict[str, NDArray] = {
        "matrix": padded.reshape(-1, fixed.ROW_GROUP, padded.shape[1]).transpose(0, 2, 1).ravel(),
        "shifts": np.pad(shifts, padding[0]),
    }
    return _QuantizedTransform(tables, gains * CEPSTRA_SCALE / 2.0**shifts, transform.bias[rows])


def _quantize_tree(
    codebook: Codebook, bias: NDArray[np.float32], steps: NDArray[np.float64]
) -> bytes:
    """Return the packed nodes. Each plane is rounded about a pivot near its cell's center."""
    levels = [
        codebook.centroids.reshape(1 << level, -1, len(bias)) for level in range(codebook.bits)
    ]
    centers = np.concatenate([level.mean(axis=1, dtype=np.float64) for level in levels])
    real = codebook.normals.astype(np.float64)
    squares = np.square(real).sum(axis=1)
    distances = (codebook.offsets - (real * centers).sum(axis=1)) / np.where(
        squares > 0, squares, 1
    )
    pivots = (centers + distances[:, None] * real - bias) * steps - 0.5  # features are rounded down
    scaled = real / steps
    normals = np.rint(127 * scaled / np.abs(scaled).max(axis=1, keepdims=True, initial=1e-30))
    offsets = np.rint((normals * pivots).sum(axis=1) / 2**fixed.NORMAL_SHIFT) - 1
    offsets = np.where(squares > 0, offsets, np.where(codebook.offsets < 0, -1, 0))
    nodes = np.zeros(len(real), [("offset", "<i2"), ("normal", "i1", 2 if len(bias) <= 2 else 4)])
    nodes["offset"] = offsets.clip(-(1 << 15), (1 << 15) - 1)
    nodes["normal"][:, : len(bias)] = normals
    return nodes.tobytes()
