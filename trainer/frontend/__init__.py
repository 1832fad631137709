"""The trainer's front end: settings, float reference and fixed-point quantization."""

from dmhmm.decoder.frontend.batch import (
    compute_leaves,
    compute_raw_cepstra,
    detect_active_frames,
    normalize_cepstra,
)
from dmhmm.trainer.frontend.analysis import Analysis
from dmhmm.trainer.frontend.float_reference import (
    compute_float_features,
    float_cepstra,
    normalize_float_cepstra,
)
from dmhmm.trainer.frontend.network import Network, NetworkLayer
from dmhmm.trainer.frontend.quantization import CEPSTRA_SCALE, quantize_front_end
from dmhmm.trainer.frontend.quantizer import (
    Codebook,
    Layer,
    Transform,
    find_layer_errors,
    splice_frames,
)

__all__ = [
    "CEPSTRA_SCALE",
    "Analysis",
    "Codebook",
    "Layer",
    "Network",
    "NetworkLayer",
    "Transform",
    "compute_float_features",
    "compute_leaves",
    "compute_raw_cepstra",
    "detect_active_frames",
    "find_layer_errors",
    "float_cepstra",
    "normalize_cepstra",
    "normalize_float_cepstra",
    "quantize_front_end",
    "splice_frames",
]
