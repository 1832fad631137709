"""Fine-tunes a feature network's filters, scales and biases in NumPy. Its 4-bit weights stay."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from dmhmm.formats.blob.network import FILTER_TAPS, NO_RESIDUAL
from dmhmm.trainer.frontend import Network, Transform
from dmhmm.trainer.frontend.network import MAX_RECTIFIED, MAX_RESIDUAL, Floats, LayerTrace


class AdaptableNetwork:
    """A network under a frozen softmax, with the interface of `Tdnn`.

    `parameters` holds four flat arrays for each layer, and last the softmax. They are the changes
    of the layer's filters, filter bias, scales and bias, each in units of its typical size.
    """

    def __init__(self, transform: Transform, softmax: Floats) -> None:
        assert transform.network
        self._transform, self._initial = transform, (network := transform.network)
        arrays = self._list_arrays(network)
        self._units = [
            np.float32(np.abs(array).mean() if index % 2 == 0 and array.size else 1)
            for index, array in enumerate(arrays)
        ]
        self.parameters = [np.zeros(array.size, np.float32) for array in arrays] + [softmax]

    def build_transform(self) -> Transform:
        """Return the transform with the adapted network."""
        return replace(self._transform, network=self._build_network())

    def _build_network(self) -> Network:
        """Return the initial network plus the changes."""
        network = deepcopy(self._initial)
        arrays = self._list_arrays(network)
        for array, change, unit in zip(arrays, self.parameters, self._units, strict=False):
            array += unit * change.reshape(array.shape)
        return network

    def compute_logits(self, cepstra: Floats) -> tuple[Floats, tuple[Network, list[LayerTrace]]]:
        """Map (frame, chunk, cepstrum), with `context` frames at each end, to logits by frame."""
        network, traces, softmax = self._build_network(), list[LayerTrace](), self.parameters[-1]
        features = network.compute_features(cepstra, traces)
        features = features[network.context : len(features) - network.context]
        return features @ softmax[:-1] + softmax[-1], (network, traces)

    def compute_gradients(
        self, state: tuple[Network, list[LayerTrace]], logit_gradients: Floats, l1_penalty: float
    ) -> list[Floats]:
        """Return each parameter's gradient, less that of `l1_penalty` times the activations."""
        (network, traces), softmax = state, self.parameters[-1]
        step_count, chunk_count = traces[0].sums.shape[:2]
        by_frame = np.zeros(
            (step_count * network.stride, chunk_count, len(softmax) - 1), np.float32
        )
        first = network.lookahead * network.stride + network.context
        by_frame[first:][: len(logit_gradients)] = logit_gradients @ softmax[:-1].T
        by_step = np.moveaxis(by_frame.reshape(step_count, network.stride, chunk_count, -1), 1, 2)
        outputs: Floats = by_step.reshape(step_count, chunk_count, -1)
        gradients = list[Floats]()
        for layer, (history, activations, sums) in zip(
            network.layers[::-1], traces[::-1], strict=True
        ):
            gradients += [outputs.sum(axis=(0, 1)), (outputs * sums).sum(axis=(0, 1))]
            if not len(layer.filters):
                gradients += [np.zeros(0, np.float32)] * 2
                break
            filtered = (outputs * layer.scales) @ layer.weights.astype(np.float32) - l1_penalty
            filtered *= (activations > 0) & (activations < MAX_RECTIFIED)
            windows = [slice(tap, tap + step_count) for tap in range(FILTER_TAPS)]
            by_tap = [(filtered * history[window]).sum(axis=(0, 1)) for window in windows]
            gradients += [filtered.sum(axis=(0, 1)), np.concatenate(by_tap)]
            inputs = np.zeros_like(history)
            for window, row in zip(windows, layer.filters, strict=True):
                inputs[window] += filtered * row
            if layer.residual_delay != NO_RESIDUAL:
                inputs[windows[-1 - layer.residual_delay]] += outputs
            inputs[FILTER_TAPS - 1] = inputs[:FILTER_TAPS].sum(axis=0)  # the replicated first step
            outputs = (inputs * (np.abs(history) < MAX_RESIDUAL))[FILTER_TAPS - 1 :]
        scaled = [unit * part for unit, part in zip(self._units, gradients[::-1], strict=True)]
        return [*scaled, np.zeros_like(softmax)]

    @staticmethod
    def _list_arrays(network: Network) -> list[Floats]:
        layers = network.layers
        return [array for x in layers for array in (x.filters, x.filter_bias, x.scales, x.bias)]
