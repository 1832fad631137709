"""The streaming feature network in floats, and its fixed-point table."""

from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob import network as limits
from dmhmm.formats.blob.front_end import MAX_NETWORK_CONTEXT
from dmhmm.formats.blob.network import FILTER_TAPS, NO_RESIDUAL, LayerShape, NetworkSettings

Floats = NDArray[np.float32]

MAX_RESIDUAL = limits.MAX_ACTIVATION / 2**limits.RESIDUAL_Q
MAX_RECTIFIED = limits.MAX_ACTIVATION / 2**limits.ACTIVATION_Q
_MAX_INT16 = (1 << 15) - 1


@dataclass(frozen=True)
class NetworkLayer:
    """A causal depthwise filter and a rectifier, a 4-bit projection, and a residual."""

    #: (tap, input), oldest tap first. The first layer has no taps, and no rectifier.
    filters: Floats
    filter_bias: Floats
    #: (output, input), from -8 to 7. Outputs are `weights @ activations * scales + bias`.
    weights: NDArray[np.int8]
    scales: Floats
    bias: Floats
    residual_delay: int


class LayerTrace(NamedTuple):
    """A layer's padded inputs, its activations and their unscaled projection, by step."""

    history: Floats
    activations: Floats
    sums: Floats


@dataclass(frozen=True)
class Network:
    """Layers that run once every `stride` frames, and whose outputs lag by `lookahead` steps."""

    stride: int
    lookahead: int
    layers: tuple[NetworkLayer, ...]

    @property
    def context(self) -> int:
        """The most frames after a frame that its features depend on."""
        return (self.lookahead + 1) * self.stride - 1

    def compute_features(self, cepstra: NDArray, traces: list[LayerTrace] | None = None) -> Floats:
        """Map (frame, ..., cepstrum) normalized cepstra to features, appending to `traces`."""
        step_count, batch = -(-len(cepstra) // self.stride) + self.lookahead, cepstra.shape[1:-1]
        frames = np.arange(step_count * self.stride).reshape(step_count, self.stride)
        values = np.moveaxis(cepstra.take(frames, axis=0, mode="clip"), 1, -2)
        values = values.reshape(step_count, *batch, -1).astype(np.float32)
        for layer in self.layers:
            history = activations = values.clip(-MAX_RESIDUAL, MAX_RESIDUAL)
            if len(layer.filters):
                history = history.take(np.arange(1 - FILTER_TAPS, step_count), axis=0, mode="clip")
                taps = (history[tap:][:step_count] * row for tap, row in enumerate(layer.filters))
                activations = sum(taps, layer.filter_bias).clip(0, MAX_RECTIFIED)
            sums = activations @ layer.weights.T.astype(np.float32)
            values = sums * layer.scales + layer.bias
            if layer.residual_delay != NO_RESIDUAL:
                values += history[FILTER_TAPS - 1 - layer.residual_delay :][:step_count]
            if traces is not None:
                traces.append(LayerTrace(history, activations, sums))
        values = np.moveaxis(values.reshape(step_count, *batch, self.stride, -1), -2, 1)
        return values[self.lookahead :].reshape(-1, *batch, values.shape[-1])[: len(cepstra)]

    def validate(self, cepstrum_count: int, feature_count: int) -> None:
        """Raise ValueError unless the shapes agree and lie within the blob's limits."""
        if not (1 <= self.stride <= limits.MAX_STRIDE and 0 <= self.context <= MAX_NETWORK_CONTEXT):
            raise ValueError(
                f"network: stride must be at most {limits.MAX_STRIDE}, "
                f"and (lookahead + 1) * stride at most {MAX_NETWORK_CONTEXT + 1}"
            )
        width = self.stride * cepstrum_count
        for index, layer in enumerate(self.layers):
            count, taps = layer.bias.size, FILTER_TAPS if index else 0
            floats = layer.filters, layer.filter_bias, layer.scales, layer.bias
            expected = [(taps, width), (width if index else 0,), (count,), (count,), (count, width)]
            max_delay = limits.MAX_RESIDUAL_DELAY if index and count == width else NO_RESIDUAL
            if not (
                [array.shape for array in (*floats, layer.weights)] == expected
                and 0 < count <= limits.MAX_CHANNELS
                and count % limits.WEIGHTS_PER_WORD == 0
                and NO_RESIDUAL <= layer.residual_delay <= max_delay
                and -limits.NIBBLE_ZERO
                <= layer.weights.min()
                <= layer.weights.max()
                < limits.NIBBLE_ZERO
                and all((np.abs(array) < 1e6).all() for array in floats)
            ):
                raise ValueError(f"network/layers/{index}: invalid shapes or values")
            width = count
        if (
            not 1 < len(self.layers) <= limits.MAX_NETWORK_LAYERS
            or width != self.stride * feature_count
        ):
            raise ValueError("network: the layer count or the last layer's size is invalid")


def pack_network(network: Network, feature_order: list[int], peak_decay: int) -> NDArray[np.int32]:
    """Return the front end's `network` table, with each frame's features in `feature_order`."""
    settings = NetworkSettings(network.stride, network.lookahead, len(network.layers), peak_decay)
    parts: list[NDArray] = [np.array(astuple(settings), "<i4")]
    for index, layer in enumerate(network.layers):
        outputs = np.arange(len(layer.bias))
        input_q = limits.ACTIVATION_Q if index else limits.RESIDUAL_Q
        output_q = limits.RESIDUAL_Q
        if layer is network.layers[-1]:
            order = feature_order + sorted(
                {*range(len(outputs) // network.stride)} - {*feature_order}
            )
            outputs, output_q = (
                outputs.reshape(network.stride, -1)[:, order].ravel(),
                limits.FEATURE_Q,
            )
        shape = LayerShape(layer.weights.shape[1], len(outputs), layer.residual_delay)
        multipliers = layer.scales * 2.0 ** (limits.MULTIPLIER_Q + output_q - input_q)
        # The trees expect features that are rounded down; all else is rounded to nearest.
        biases = layer.bias * 2**output_q + (layer is not network.layers[-1]) / 2
        scales = np.column_stack([multipliers, biases * 2**limits.OUTPUT_BIAS_Q])[outputs]
        # A word's low half has the even outputs of its eight, and its high half the odd ones.
        by_nibble = outputs.reshape(-1, 4, 2).swapaxes(1, 2).ravel()
        nibbles = (layer.weights[by_nibble].T + limits.NIBBLE_ZERO).astype(np.uint8)
        parts += [np.array(astuple(shape), "<i4"), *([_pack_filters(layer)] if index else [])]
        parts += [np.rint(scales).clip(-_MAX_INT16, _MAX_INT16).astype("<i2")]
        parts += [nibbles[:, ::2] | nibbles[:, 1::2] << 4]
    return np.frombuffer(b"".join(part.tobytes() for part in parts), "<i4")


def _pack_filters(layer: NetworkLayer) -> NDArray:
    """Round each channel's taps to int8 and its bias to int16, with the largest shift that fits."""
    taps = layer.filters.T * 2.0 ** (limits.ACTIVATION_Q - limits.RESIDUAL_Q)
    bias = layer.filter_bias * 2.0**limits.ACTIVATION_Q + 0.5
    load = np.maximum(np.abs(taps).max(axis=1) / 127, np.abs(bias) / _MAX_INT16)
    shifts = np.floor(-np.log2(load + 1e-9)).clip(0, limits.MAX_FILTER_SHIFT)
    packed = np.zeros(len(bias), [("taps", "i1", FILTER_TAPS), ("shift", "u1"), ("bias", "<i2")])
    # The history word holds the previous step in its lowest byte. The current step's tap is last.
    packed["taps"] = np.rint(taps * 2 ** shifts[:, None]).clip(-127, 127)[:, [3, 2, 1, 0, 4]]
    packed["shift"] = shifts
    packed["bias"] = np.rint(bias * 2**shifts).clip(-_MAX_INT16, _MAX_INT16)
    return packed
