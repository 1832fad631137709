"""Adapt a model's search settings to one graph, and convert them to the blob's units."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dmhmm.formats.blob import spotting
from dmhmm.formats.blob.contents import STEPS_PER_NAT, SearchNetwork
from dmhmm.formats.blob.front_end import FrontEnd
from dmhmm.formats.blob.layout import Setting
from dmhmm.formats.errors import InputError
from dmhmm.trainer.export.selection import Selection
from dmhmm.trainer.export.wake_words import LOGIT_SCALE, build_wake_table
from dmhmm.trainer.graph.wake import WakeGraph
from dmhmm.trainer.model import ConfidenceModel, DiscreteMixtures

ENDPOINT_SECONDS = 0.4
#: Keeps command latency, including the front end's lookahead, under 0.5 s.
COMMAND_ENDPOINT_SECONDS = 0.36
_DEFAULT_CONTEXT = 4
TIMEOUT_SECONDS = 1.2
#: The confidence at which a wake word has its calibrated false-alarm rate.
WAKE_THRESHOLD = 0.5
WAKE_TIMEOUT_SECONDS = 5.0

#: `max_active` is tuned on small graphs, and is scaled up above this node count. The always-on
#: search starts with fewer tokens.
_SMALL_GRAPH, _SMALL_COMMAND_GRAPH = 20_000, 3000
_ACTIVE_RANGE = 16, 16_384
_MAX_BEAM_Q4 = 16_383
#: The fraction of the tuned beam that remains after the graph's largest step cost.
_BEAM_RESERVE = 1 / 3
#: Added to a command's logit for each 64 frames of speech. The classifier is trained on lists with
#: near misses, but a long sentence of a large grammar that nearly matches is almost always meant.
_FREE_FORM_BONUS = 0.75


def build_search(
    selection: Selection, discrete: DiscreteMixtures, front_end: FrontEnd
) -> SearchNetwork:
    """Return the blob's search, with a beam wide enough to let every word start and end."""
    graph, settings = selection.graph, discrete.search
    frame_seconds, context = front_end.frame_seconds, front_end.context
    confidence = discrete.confidence if graph.closed else None
    small_graph = _SMALL_COMMAND_GRAPH if confidence else _SMALL_GRAPH
    max_active = _scale_max_active(
        (confidence or settings).max_active, len(graph.states), small_graph
    )
    wake_table = None
    if confidence and isinstance(graph, WakeGraph):
        wake_table = build_wake_table(graph, confidence, frame_seconds, context)
    step = max(settings.language_weight * graph.max_step_cost, settings.word_penalty)
    beam = max(settings.beam, step + _BEAM_RESERVE * settings.beam)
    endpoint = COMMAND_ENDPOINT_SECONDS if graph.closed else ENDPOINT_SECONDS
    network = SearchNetwork(
        graph=graph.cells,
        symbols=graph.symbols,
        silence_states=selection.silence_states,
        garbage=selection.garbage,
        language_weight_q4=_convert_to_q4(settings.language_weight),
        word_penalty_q4=_convert_to_q4(settings.word_penalty),
        beam_q4=min(_convert_to_q4(beam), _MAX_BEAM_Q4),
        max_active=max_active,
        garbage_penalty_q4=_convert_to_q4(settings.garbage_penalty),
        # An incomplete sentence has confidence 0, and must always be rejected.
        min_confidence=max(round(255 * settings.min_confidence), 1) if graph.closed else 0,
        endpoint_frames=max(
            round(endpoint / frame_seconds) - max(context - _DEFAULT_CONTEXT, 0), 1
        ),
        give_up_frames=round(TIMEOUT_SECONDS / frame_seconds),
        closed=graph.closed,
        confidence=_quantize_confidence(confidence, graph.is_free_form) if confidence else None,
        wake_table=wake_table,
        intent_table=graph.intent_table,
        **(convert_wake_settings(None, WAKE_TIMEOUT_SECONDS, frame_seconds) if wake_table else {}),
    )
    # Only a blob with a confidence section may mark decoys. The Gaussians' decoder has none.
    return network if confidence else replace(network, graph=network.unmark_decoys())


def convert_wake_settings(
    threshold: float | None, timeout: float, frame_seconds: float
) -> dict[str, Any]:
    """Return `SearchNetwork` fields for a `threshold` from 0 to 1 and a `timeout` in seconds."""
    threshold = WAKE_THRESHOLD if threshold is None else threshold
    max_timeout = Setting.WAKE_TIMEOUT_FRAMES.limits[1] * frame_seconds
    if not 0 <= threshold <= 1:
        raise InputError(f"wake_threshold is {threshold}: expected 0 to 1")
    if not 0 < timeout <= max_timeout:
        raise InputError(f"wake_timeout is {timeout}: expected above 0, up to {max_timeout:.0f} s")
    frames = max(round(timeout / frame_seconds), 1)  # with 0, commands would need no wake word
    return {"wake_threshold": round(255 * threshold), "wake_timeout_frames": frames}


def _quantize_confidence(
    confidence: ConfidenceModel, is_free_form: bool
) -> spotting.ConfidenceTables:
    scale = confidence.score_scale
    weights = confidence.weights * np.array([1, LOGIT_SCALE])[:, None, None]
    if is_free_form:
        weights[0, 0, spotting.Feature.SPEECH_FRAMES] += _FREE_FORM_BONUS
    return spotting.ConfidenceTables(
        min(_convert_to_q4(confidence.speech_penalty / scale), spotting.MAX_SPEECH_PENALTY_Q4),
        min(_convert_to_q4(confidence.entry_beam / scale), spotting.MAX_ENTRY_BEAM_Q4),
        min(round(256 * scale), spotting.MAX_DEFICIT_SCALE_Q8),
        np.rint(weights * (1 << spotting.LOGIT_Q)).astype(np.int16),
    )


def _convert_to_q4(nats: float) -> int:
    return round(STEPS_PER_NAT * nats)


def _scale_max_active(tuned: int, nodes: int, small_graph: int) -> int:
    """Scale `tuned` by the square root of a large graph's size, and limit it to `nodes`."""
    scaled = min(round(tuned * math.sqrt(max(nodes / small_graph, 1))), nodes)
    return min(max(scaled, _ACTIVE_RANGE[0]), _ACTIVE_RANGE[1])
