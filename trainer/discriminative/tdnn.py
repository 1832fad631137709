"""The time-delay network, its feature projection and its softmax, with backpropagation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from dmhmm.trainer.frontend import Layer, Transform
from dmhmm.trainer.frontend.quantizer import stack_taps
from dmhmm.trainer.hmm.forward_backward import Floats


class LayerShape(NamedTuple):
    taps: int
    spacing: int
    units: int


class Tdnn:
    """Maps (frame, chunk, cepstrum) to features, and those to a logit for each state.

    `parameters` holds an (input, output) matrix and a bias for each layer, then the same for the
    features, and last the softmax's matrix, whose last row is its bias.
    """

    def __init__(
        self,
        shapes: Sequence[LayerShape],
        dims: int,
        outputs: int,
        sample: Floats,
        rng: np.random.Generator,
    ) -> None:
        """Initialize at random. Inputs are standardized by a (frame, cepstrum) `sample`."""
        self._shapes = [*shapes, LayerShape(1, 1, dims)]
        self._mean, self._scale = sample.mean(axis=0), 1 / np.maximum(sample.std(axis=0), 1e-2)
        self.parameters: list[Floats] = []
        width = sample.shape[1]
        for index, (taps, _, units) in enumerate(self._shapes):
            gain = 2 if index < len(shapes) else 1  # He initialization for ReLU layers
            matrix = rng.normal(0, np.sqrt(gain / (taps * width)), (taps * width, units))
            self.parameters += [matrix.astype(np.float32), np.zeros(units, np.float32)]
            width = units
        self.parameters.append(rng.normal(0, dims**-0.5, (dims + 1, outputs)).astype(np.float32))

    @classmethod
    def from_transform(cls, transform: Transform, softmax: Floats, sample: Floats) -> "Tdnn":
        """Invert `build_transform`. `sample` is (frame, chunk, cepstrum)."""
        layers = transform.layers or ()
        shapes = [LayerShape(layer.taps, layer.spacing, len(layer.bias)) for layer in layers]
        cepstra, rng = sample.reshape(-1, sample.shape[2]), np.random.default_rng(0)
        network = cls(shapes, len(transform.bias), softmax.shape[1], cepstra, rng)
        maps: list[Layer | Transform] = [*layers, transform]
        arrays = [np.array(array, order="C") for m in maps for array in (m.matrix.T, m.bias)]
        arrays[1] += np.tile(network._mean, shapes[0].taps) @ arrays[0]
        arrays[0] /= np.tile(network._scale, shapes[0].taps)[:, None]
        network.parameters = [*arrays, softmax]
        return network

    def compute_logits(self, cepstra: Floats) -> tuple[Floats, list[Floats]]:
        """Return (frame, chunk, output) logits, and the activations for `compute_gradients`."""
        values, activations = (cepstra - self._mean) * self._scale, []
        for index, (taps, spacing, _) in enumerate(self._shapes):
            inputs = stack_taps(values, taps, spacing)
            values = _apply_matrix(inputs, self.parameters[2 * index])
            floor = np.float32(0 if index + 1 < len(self._shapes) else -np.inf)
            _add_bias_and_clamp(_get_rows(values), self.parameters[2 * index + 1], floor)
            activations += [inputs, values]
        activations.append(np.concatenate([values, np.ones_like(values[..., :1])], axis=2))
        return _apply_matrix(activations[-1], self.parameters[-1]), activations

    def compute_gradients(
        self, activations: list[Floats], logit_gradient: Floats, l1_penalty: float
    ) -> list[Floats]:
        """Backpropagate `logit_gradient` to each parameter, with an L1 penalty on activations.

        `l1_penalty` makes more hidden activations zero, and the decoder skips those.
        """
        gradients = [_sum_outer_products(activations[-1], logit_gradient)]
        gradient = _apply_matrix(logit_gradient, self.parameters[-1][:-1].T)
        bias_gradient = gradient.sum(axis=(0, 1))
        for index in reversed(range(len(self._shapes))):
            gradients += [bias_gradient, _sum_outer_products(activations[2 * index], gradient)]
            if index:
                layer_input = activations[2 * index - 1]
                tap_gradients = _apply_matrix(gradient, self.parameters[2 * index].T)
                gradient = np.empty_like(layer_input)
                bias_gradient = np.zeros_like(self.parameters[2 * index - 1])
                _backpropagate_taps(
                    _get_rows(tap_gradients),
                    self._shapes[index].spacing * layer_input.shape[1],
                    _get_rows(layer_input),
                    np.float32(l1_penalty),
                    _get_rows(gradient),
                    bias_gradient,
                )
        return gradients[::-1]

    def build_transform(self) -> Transform:
        """Return all layers but the softmax, with the standardization folded in."""
        matrices, biases = [array.T for array in self.parameters[:-1:2]], self.parameters[1::2]
        matrices[0] = matrices[0] * np.tile(self._scale, self._shapes[0].taps)
        biases[0] = biases[0] - matrices[0] @ np.tile(self._mean, self._shapes[0].taps)
        *layers, last = (
            Layer(shape.taps, shape.spacing, np.array(matrix, order="C"), bias.copy())
            for shape, matrix, bias in zip(self._shapes, matrices, biases, strict=True)
        )
        return Transform(compute_context(self._shapes), last.matrix, last.bias, tuple(layers))


def compute_context(shapes: Sequence[LayerShape]) -> int:
    """Return the receptive field of `shapes`, in frames on either side."""
    return sum((shape.taps - 1) * shape.spacing for shape in shapes) // 2


def _get_rows(values: Floats) -> Floats:
    """Return a (frame and chunk, unit) view of contiguous `values`."""
    return values.reshape(-1, values.shape[2])


def _apply_matrix(values: Floats, matrix: Floats) -> Floats:
    """Multiply all frames in one BLAS call."""
    return (_get_rows(values) @ matrix).reshape(*values.shape[:2], -1)


def _sum_outer_products(inputs: Floats, gradient: Floats) -> Floats:
    return _get_rows(inputs).T @ _get_rows(gradient)


@njit(cache=True, nogil=True)
def _add_bias_and_clamp(values: Floats, bias: Floats, floor: np.float32) -> None:
    for row in range(len(values)):
        for unit in range(len(bias)):
            value = values[row, unit] + bias[unit]
            values[row, unit] = value if value > floor else floor


@njit(cache=True, nogil=True)
def _backpropagate_taps(
    tap_gradients: Floats,
    row_spacing: int,
    activations: Floats,
    l1_penalty: np.float32,
    gradient: Floats,
    bias_gradient: Floats,
) -> None:
    """Write the `gradient` before the ReLU, in one pass, and add its rows to `bias_gradient`."""
    width = len(bias_gradient)
    for row in range(len(gradient)):
        for unit in range(width):
            gradient[row, unit] = -l1_penalty
        for tap in range(tap_gradients.shape[1] // width):
            source = row - tap * row_spacing
            if 0 <= source < len(tap_gradients):
                for unit in range(width):  # an unsigned index needs no wraparound check
                    gradient[row, unit] += tap_gradients[source, np.uint64(tap * width + unit)]
        for unit in range(width):
            gradient[row, unit] *= activations[row, unit] > 0
            bias_gradient[unit] += gradient[row, unit]
