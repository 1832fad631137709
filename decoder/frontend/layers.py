"""Time-delay neural network (TDNN) layers from cepstra to features.

Activations are cached, so a consecutive frame costs one output per layer. All layers but the last
use ReLU, so most activations are zero and are skipped by the next layer.
"""

from dmhmm.decoder.compiler import I16, I32, U8, get_vector_bytes, kernel
from dmhmm.decoder.frontend import section
from dmhmm.decoder.frontend.copying import copy_values
from dmhmm.decoder.frontend.matrix_vector import multiply_scalar, multiply_simd
from dmhmm.decoder.frontend.section import FrontEndHeader, Layer
from dmhmm.formats.blob.front_end import WEIGHT_ZERO_POINT

_MAX_OUTPUT = (1 << 15) - 1


@kernel
def get_activation_cache_length(header: FrontEndHeader) -> int:
    """Return the int16 count of the activation cache, including a zero after the features."""
    count = 1
    for index in range(section.get_layer_count(header)):
        units = section.get_layers(header)[index].units
        count += (_get_cached_frame_count(header, index) + 1) * units
    return count


@kernel(inline=False)
def run_layers(
    header: FrontEndHeader, spliced: I16, cache: I16, sums: I32, is_consecutive: bool
) -> I16:
    """Return the features of `spliced`. If `is_consecutive`, compute only its newest frame."""
    last, count = 2 * header.context, section.get_layer_count(header)
    for newest in range(last if is_consecutive else 0, last + 1):
        layer, outputs, width = section.get_layers(header), cache, header.prior_mean.length
        weights = section.get_table(header, header.weights, U8)
        biases = section.get_table(header, header.biases, I32)
        oldest = newest - section.get_layer_span(layer)
        inputs = spliced + max(oldest, 0) * width
        for index in range(count):
            if oldest < 0:
                break
            if get_vector_bytes():
                total = multiply_simd(layer, inputs, width, weights, sums)
            else:
                total = multiply_scalar(layer, inputs, width, weights, sums)
            cached = _get_cached_frame_count(header, index) * layer.units
            copy_values(outputs + layer.units, cached, outputs)
            min_output = 0 if index + 1 < count else -_MAX_OUTPUT
            _apply_activation(layer, sums, total, biases, min_output, outputs + cached)
            weights += layer.taps * width * layer.units
            biases += layer.units
            inputs, width = outputs, layer.units
            outputs += cached + width
            oldest -= _get_cached_frame_count(header, index)
            layer += 1
    outputs[0] = 0
    return inputs


@kernel
def _get_cached_frame_count(header: FrontEndHeader, index: int) -> int:
    """Return the number of past outputs of layer `index` that the next layer spans."""
    has_next = index + 1 < section.get_layer_count(header)
    return section.get_layer_span(section.get_layers(header) + index + 1) if has_next else 0


@kernel(disjoint=True, inline=False)
def _apply_activation(
    layer: Layer, sums: I32, input_sum: int, biases: I32, min_output: int, outputs: I16
) -> None:
    """Add the biases, shift and clamp. Minus the zero-point `correction`, a sum is <= 2**30."""
    shift, correction = layer.shift, WEIGHT_ZERO_POINT * input_sum
    for unit in range(layer.units):
        value = (sums[unit] - correction + biases[unit]) >> shift
        outputs[unit] = min(max(value, min_output), _MAX_OUTPUT)
