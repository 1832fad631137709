"""The layout of the front end's `network` table, in int32 words. See docs/front-end.md.

`NetworkSettings` is followed by the layers. A layer is a `LayerShape`; two filter words for each
input, except in the first layer; a scale word for each output; and the (input, output) weights.
"""

from dataclasses import dataclass

MAX_NETWORK_LAYERS = 16
MAX_CHANNELS = 256
MAX_STRIDE = 4
#: A filter spans the current step and the four before it, which one word of history holds.
FILTER_TAPS = 5
MAX_RESIDUAL_DELAY = 3
#: The `residual_delay` of a layer that adds no residual.
NO_RESIDUAL = -1
#: A layer's output count is a multiple of this: one word holds 8 weights of 4 bits.
WEIGHTS_PER_WORD = 8
#: Weights lie in -8 to 7, and are stored with this added.
NIBBLE_ZERO = 8
#: The largest magnitude of an input, a residual or an activation, in steps.
MAX_ACTIVATION = 127
#: Fraction bits of inputs and residuals, of rectified activations, and of features.
RESIDUAL_Q = 3
ACTIVATION_Q = 4
FEATURE_Q = 6
#: Fraction bits of an output's multiplier, and of its bias.
MULTIPLIER_Q = 14
OUTPUT_BIAS_Q = 4
MAX_FILTER_SHIFT = 15


@dataclass(frozen=True, eq=False)
class NetworkSettings:
    """The words at the start of the table, in field order."""

    #: The frames in a step, and the steps by which the outputs lag the inputs.
    stride: int
    lookahead: int
    layer_count: int
    #: How far the peak level falls in a frame, in NOISE_Q units of c0.
    peak_decay: int


@dataclass(frozen=True, eq=False)
class LayerShape:
    """The words at the start of a layer, in field order."""

    input_count: int
    output_count: int
    #: The input of this many steps ago is added to the output, unless it is NO_RESIDUAL.
    residual_delay: int
