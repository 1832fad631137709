"""The recipe file format: every table and key, with its type, range and Python parameter."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta

from dmhmm.formats.blob.front_end import (
    MAX_CONTEXT,
    MAX_FEATURES,
    MAX_NETWORK_CONTEXT,
    MAX_SUBVECTORS,
    MAX_UNITS,
)
from dmhmm.formats.blob.graph import MAX_STATES
from dmhmm.formats.blob.layout import MAX_BYTES, MAX_COMPONENTS
from dmhmm.formats.blob.network import MAX_CHANNELS, MAX_NETWORK_LAYERS, MAX_STRIDE


class Key(NamedTuple):
    """A recipe key's msgspec type, and the description of that type in error messages."""

    value_type: Any
    description: str
    #: The Python parameter that receives the value, if its name differs from the key.
    parameter: str | None = None

    def passed_as(self, parameter: str) -> "Key":
        """Return the key bound to the Python `parameter`."""
        return self._replace(parameter=parameter)


def _define_int(low: int = 0, high: int = 10**6) -> Key:
    return Key(Annotated[int, Meta(ge=low, le=high)], f"an integer from {low} to {high}")


def _define_float(low: float = 0, high: float = 1e6) -> Key:
    return Key(Annotated[float, Meta(ge=low, le=high)], f"a number from {low:.10g} to {high:.10g}")


def _define_choice(*choices: str) -> Key:
    return Key(Literal[choices], " or ".join(f'"{choice}"' for choice in choices))


def _define_list(item: Key) -> Key:
    value_type = Annotated[tuple[item.value_type, ...], Meta(min_length=1)]  # type: ignore[name-defined]
    return Key(value_type, f"a list of one or more, each {item.description}")


def _define_range(item: Key) -> Key:
    value_type = tuple[item.value_type, item.value_type]  # type: ignore[name-defined]
    return Key(value_type, f"[low, high], each {item.description}")


_BOOL, _COUNT, _NUMBER = Key(bool, "true or false"), _define_int(), _define_float()
_FRACTION, _WEIGHT, _DECIBELS = _define_float(0, 1), _define_float(0, 10), _define_float(-100, 100)
_DIMS, _ROWS = _define_int(1, MAX_FEATURES), _define_int(1, 65535)
_COMPONENTS, _MAX_ACTIVE = _define_int(1, MAX_COMPONENTS), _define_int(16, 16384)
_FRAME_COUNTS = _define_list(_define_int(1, 2 * MAX_CONTEXT))
_TEXT = Key(str, "a string")
_ITERATIONS = {"iterations": _define_int(0, 1000)}
_BAUM_WELCH = _ITERATIONS | {"prior_frames": _NUMBER, "parent_frames": _NUMBER}
_CLUSTERING = {"ratio": _FRACTION, "info_lost": _FRACTION.passed_as("max_information_loss")}
_GRADIENT = {
    "epochs": _define_int(1, 1000),
    "rate": _define_float(1e-6, 1).passed_as("learning_rate"),
    "warp": _WEIGHT.passed_as("frequency_warp"),
    "offset": _WEIGHT.passed_as("cepstral_offset"),
}
_NETWORK = _GRADIENT | {
    "most_hours": _NUMBER.passed_as("max_hours"),
    "thrift": _define_float(0, 0.1).passed_as("l1_penalty"),
}
_MMI = {
    "scale": _define_float(0.01, 2).passed_as("acoustic_scale"),
    "frame_weight": _WEIGHT.passed_as("cross_entropy_weight"),
}

#: Mutually exclusive clustering criteria: one in a recipe displaces any other in its base.
STOPPING_RULES = ("rows", "ratio", "info_lost")
#: Valid in every stage's table; passed to `Dataset.select_subset`.
SELECTION_KEYS = {
    "copies": _COUNT,
    "hours": _define_float(0.001),
    "everyone": _BOOL.passed_as("include_held_out"),
}
#: The keys of the three configuration tables, then those of each stage.
RECIPE_KEYS: dict[str, dict[str, Key]] = {
    "front_end": {
        **dict.fromkeys(["sample_rate", "mel_bands", "cepstra"], _COUNT),
        **dict.fromkeys(["hop_ms", "window_ms", "low_hz", "high_hz", "floor_steps"], _NUMBER),
        **dict.fromkeys(["gate_db", "noise_start_db"], _DECIBELS),
        "noise_rise_db_per_second": _NUMBER,
        **dict.fromkeys(["prior_energy_frames", "prior_frames", "mean_frames"], _COUNT),
    },
    "data": {
        "units": _define_choice("lexicon", "english", "words"),
        "units_per_word": _define_int(1, 32),
        "guess_words": _BOOL.passed_as("use_g2p"),
        "states_per_phone": _define_int(1, 8),
        "held_out": Key(
            Annotated[float, Meta(gt=0, le=0.5)], "above 0 and at most 0.5", "held_out_fraction"
        ),
        "max_held_out": _define_int(1),
        "aligner": _TEXT,
        "exclude": _define_list(_TEXT).passed_as("excluded_transcripts"),
        "max_repeats": _define_int(1),
        "refit_hours": _NUMBER.passed_as("retrain_below_hours"),
        "copies": _define_int(0, 100),
        "most_hours": _NUMBER.passed_as("max_hours"),
    },
    "augmentation": {
        **dict.fromkeys(["trim_probability", "pad_probability", "speed_probability"], _FRACTION),
        **dict.fromkeys(["reverb_probability", "channel_probability"], _FRACTION),
        **dict.fromkeys(["noise_probability", "synthetic_probability"], _FRACTION),
        "housework_probability": _FRACTION.passed_as("household_noise_probability"),
        "gain_probability": _FRACTION,
        **dict.fromkeys(["trim_seconds", "pad_seconds", "reverb_seconds"], _define_range(_NUMBER)),
        "speed": _define_range(_NUMBER),
        **dict.fromkeys(["direct_db", "channel_db", "snr_db", "gain_db"], _define_range(_DECIBELS)),
    },
    "flat_start": _ITERATIONS,
    "ci_ptm": _ITERATIONS | {"gaussians": _COMPONENTS.passed_as("component_count")},
    "screen": {"deviations": _define_float(1, 1000).passed_as("max_deviations")},
    "reestimate": _BAUM_WELCH,
    "cd_ptm": {
        **_ITERATIONS,
        "states": _define_int(1, MAX_STATES).passed_as("state_count"),
        "threshold": _define_choice("global", "per-tree"),
        "min_frames": _NUMBER,
        "word_position": _BOOL,
    },
    "genones": {
        **_BAUM_WELCH,
        "share": _define_float(0.001, 1).passed_as("genone_fraction"),
        "gaussians": _define_list(_COMPONENTS).passed_as("component_counts"),
        "garbage": _BOOL.passed_as("add_phone_loop"),
    },
    "lda": _ITERATIONS | {"context": _define_int(0, MAX_CONTEXT), "dims": _DIMS},
    "shared_covariance": {
        **_ITERATIONS,
        "kind": _define_choice("semi-tied", "low-rank"),
        "rank": _DIMS,
    },
    "layers": {
        **_NETWORK,
        **_MMI,
        "taps": _FRAME_COUNTS.passed_as("kernel_sizes"),
        "spacing": _FRAME_COUNTS.passed_as("dilations"),
        "units": _define_list(_define_int(1, MAX_UNITS)).passed_as("layer_widths"),
        "dims": _DIMS,
        "labels": _define_choice("own", "original").passed_as("alignment_source"),
        "sequence_share": _WEIGHT.passed_as("sequence_fraction"),
        "sequence_words": _COUNT.passed_as("min_sequence_words"),
        "tempo": _define_float(1, 3).passed_as("max_tempo"),
        "balance": _FRACTION.passed_as("corpus_prior_weight"),
        "sharpness": _define_float(0.1, 10).passed_as("logit_scale"),
    },
    "network": {
        "channels": _define_int(8, MAX_CHANNELS),
        "blocks": _define_int(1, MAX_NETWORK_LAYERS - 2),
        "stride": _define_int(1, MAX_STRIDE),
        "lookahead": _define_int(0, MAX_NETWORK_CONTEXT),
        "dims": _define_int(1, MAX_SUBVECTORS),
        "feature_bits": _define_int(1, 6),
        "scene_hours": _define_float(0.001),
        "batch_scenes": _define_int(1, 4096),
        "rate": _GRADIENT["rate"],
        "density": _define_float(0.05, 1),
        "balance": _FRACTION.passed_as("corpus_prior_weight"),
    },
    "adapt_layers": _NETWORK,
    "discretise": {
        "subvectors": _define_int(1, MAX_SUBVECTORS),
        "bits": _COUNT,
        "rule": _define_choice("mass", "centroid"),
    },
    "reestimate_tables": {
        **_ITERATIONS,
        "delta": _define_float(1e-9, 1000).passed_as("pseudocount"),
        "prior_frames": _NUMBER,
    },
    "pool_rows": {
        **_CLUSTERING,
        "kind": _define_choice("single", "multiple", "related"),
        "rows": _ROWS,
    },
    "merge_leaves": _CLUSTERING | {"method": _define_choice("leaves", "leaves2")},
    "fit_flash": {"max_flash": _define_int(1, MAX_BYTES)},
    "export_rows": {"rows": _ROWS},
    "discriminate": {
        **_GRADIENT,
        **_MMI,
        "criterion": _define_choice("lattice-free", "ml", "mmi", "mmse", "ml/mmse", "mmi/mmse"),
        "batch_seconds": _define_float(1, 1e9),
        "boost": _WEIGHT,
        "smooth": _WEIGHT.passed_as("quadratic_step_scale"),
        "rough": _WEIGHT.passed_as("cell_step_scale"),
        "damping": _NUMBER,
        "flatten": _FRACTION.passed_as("bigram_flattening"),
        "anchored": _BOOL.passed_as("fixed_alignments"),
        "keep": _NUMBER.passed_as("interpolation_weight"),
    },
    "tune": {
        "search_errors": _FRACTION.passed_as("max_search_error_rate"),
        "max_active": _MAX_ACTIVE,
        "min_confidence": _FRACTION,
    },
    "confidence": {
        "trials": _define_int(1).passed_as("trial_count"),
        "wake_hours": _define_float(0, 1000),
        "speech_penalty": _WEIGHT,
        "entry_beam": _define_float(1, 1000),
        "max_active": _MAX_ACTIVE,
        "min_confidence": _FRACTION,
        "false_rejects": _FRACTION.passed_as("max_false_reject_rate"),
        "false_accepts": _FRACTION.passed_as("max_false_accept_rate"),
    },
    "set_search": {
        "language_weight": _define_float(0, 63),
        "word_penalty": _define_float(-511, 511),
        "beam": _define_float(1, 1023),
        "max_active": _MAX_ACTIVE,
        "garbage_penalty": _define_float(0, 511),
        "min_confidence": _FRACTION,
        "pause_bonus": _WEIGHT.passed_as("silence_bias"),
    },
}


def get_arguments(keys: Mapping[str, Key], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Convert `settings` by recipe key to keyword arguments by Python parameter."""
    return {keys[key].parameter or key: value for key, value in settings.items()}
