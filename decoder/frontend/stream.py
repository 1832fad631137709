"""Streaming front end: call `push_samples`, `advance_frame`, then `compute_frame_leaves`.

`section` is a validated front-end section. `memory` is `get_state_size` bytes, 4-byte aligned.
Cepstra are buffered, so leaves are computed only for the frames that are searched.
"""

from typing import Annotated

from dmhmm.decoder.compiler import I16, I32, U8, Record, cast_pointer, kernel, size_of
from dmhmm.decoder.frontend.cepstra import compute_frame_cepstra
from dmhmm.decoder.frontend.copying import copy_values
from dmhmm.decoder.frontend.layers import get_activation_cache_length, run_layers
from dmhmm.decoder.frontend.level_gate import LevelGate, reset_level_gate, update_level_gate
from dmhmm.decoder.frontend.network import (
    NetworkWorkspace,
    get_history_words,
    get_network_feature_count,
    run_network,
)
from dmhmm.decoder.frontend.normalizer import MeanNormalizer, normalize_frame, reset_normalizer
from dmhmm.decoder.frontend.quantizer import apply_matrix, quantize_features
from dmhmm.decoder.frontend.section import (
    FrontEndHeader,
    get_layer_count,
    get_network,
    get_spliced_width,
    get_table,
    has_network,
)
from dmhmm.formats.blob.front_end import CEPSTRA_Q, FFT_SIZE, MAX_CEPSTRA, MAX_UNITS
from dmhmm.formats.blob.network import MAX_ACTIVATION, RESIDUAL_Q

NO_FRAME = 0
INACTIVE_FRAME = 1
#: At least one frame of the splice window is above the noise gate.
ACTIVE_FRAME = 2
#: Minimum run of equal samples that counts as digital silence.
_MIN_SILENT_SAMPLES = 16
#: Number of most recently emitted frames whose leaves can be computed.
BUFFERED_FRAMES = 26
_NO_AGE = BUFFERED_FRAMES + 1
#: Capacity of a network's leaf cache: a power of two, at least BUFFERED_FRAMES + MAX_STRIDE.
_CACHED_FRAMES = 32
_INPUT_SHIFT = CEPSTRA_Q - RESIDUAL_Q
#: About 10 dB below the mean of active frames. Breath and reverberation rarely exceed it.
_SPEECH_LEVEL = -9 << (CEPSTRA_Q - 2)
#: Maximum delay, in frames, before the search detects a word onset.
_ONSET_DELAY_FRAMES = 6


class FrontEndState(Record):
    """Followed by the ring of cepstra; then the layers' activations, or history and leaves."""

    #: Holds the spectrum; later the layer sums or the features, followed by the spliced frames.
    workspace: Annotated[I32, max(FFT_SIZE, size_of(NetworkWorkspace) // 4)]
    samples: Annotated[I16, FFT_SIZE + 2]
    newest_frame: Annotated[I16, MAX_CEPSTRA]
    #: The unnormalized cepstra of the frame that was analyzed last.
    raw_frame: Annotated[I16, MAX_CEPSTRA]
    normalizer: MeanNormalizer
    level_gate: LevelGate
    sample_count: int
    #: Frames spliced so far, saturating at `context` + 1.
    spliced_count: int
    #: Frames analyzed but not yet emitted.
    pending_frames: int
    #: One bit per frame of the splice window, newest in bit 0.
    activity_bits: int
    #: Write index of the ring buffer.
    head: int
    #: Age of the frame whose leaves were computed last, or _NO_AGE. A network's can be negative.
    last_age: int
    #: The consecutive frames in a network's leaf cache, and the index after the newest.
    cached_frames: int
    cache_head: int
    #: A network's features a frame, and the words of its history.
    feature_count: int
    history_words: int


@kernel
def get_state_size(section: U8) -> int:
    header = cast_pointer(section, FrontEndHeader)
    cache_bytes = 2 * get_activation_cache_length(header)
    if has_network(header):
        cache_bytes = 4 * get_history_words(get_network(header))
        cache_bytes += _CACHED_FRAMES * (header.shapes.length >> 1)
    return size_of(FrontEndState) + ((2 * _get_ring_length(header) + cache_bytes + 3) & -4)


@kernel
def reset_front_end(section: U8, memory: U8) -> None:
    header, state = cast_pointer(section, FrontEndHeader), cast_pointer(memory, FrontEndState)
    reset_normalizer(header, state.normalizer)
    state.sample_count = state.spliced_count = state.pending_frames = state.activity_bits = 0
    state.head, state.last_age = 0, _NO_AGE
    reset_level_gate(state.level_gate)
    if has_network(header):
        table, width = get_table(header, header.network, I32), header.prior_mean.length
        state.feature_count = get_network_feature_count(table, header.network.length, width)
        state.history_words = get_history_words(get_network(header))


@kernel
def push_samples(section: U8, memory: U8, samples: I16, count: int) -> int:
    """Buffer up to `count` samples, until a frame is complete. Return the count consumed."""
    state = cast_pointer(memory, FrontEndState)
    count = min(count, cast_pointer(section, FrontEndHeader).window.length + 1 - state.sample_count)
    copy_values(samples, count, state.samples + state.sample_count)
    state.sample_count += count
    return count


@kernel(stage="front end")
def advance_frame(section: U8, memory: U8, flushing: bool, is_idle: bool) -> int:
    """Emit the next frame's activity, or NO_FRAME. `flushing` pads by repeating the last frame.

    With `is_idle` and no recent activity, the level gate may repeat the last analysis.
    """
    header, state = cast_pointer(section, FrontEndHeader), cast_pointer(memory, FrontEndState)
    if state.sample_count > header.window.length:
        is_gated = is_idle and state.activity_bits == 0
        if not is_gated:
            reset_level_gate(state.level_gate)
        if not is_gated or update_level_gate(
            state.level_gate, state.samples, state.sample_count, header.hop
        ):
            compute_frame_cepstra(header, state.samples, state.workspace, state.raw_frame)
        else:  # the minimum of fewer frames would be higher, so the floor rises only with analysis
            state.normalizer.noise_floor -= header.noise_rise
        copy_values(state.raw_frame, header.prior_mean.length, state.newest_frame)
        state.sample_count -= header.hop
        copy_values(state.samples + header.hop, state.sample_count, state.samples)
        is_active = normalize_frame(header, state.normalizer, state.newest_frame)
        state.pending_frames += 1
        if splice_newest_frame(header, state, is_active):
            return _emit_frame(state)
    while flushing and state.pending_frames:
        if splice_newest_frame(header, state, state.activity_bits & 1 != 0):
            return _emit_frame(state)
    return NO_FRAME


@kernel(stage="front end")
def compute_frame_leaves(section: U8, memory: U8, age: int, leaves: U8) -> None:
    """Write the `leaves` of the frame `age` frames before the most recently emitted one."""
    header, state = cast_pointer(section, FrontEndHeader), cast_pointer(memory, FrontEndState)
    if has_network(header):
        _read_network_leaves(header, state, age, leaves)
        return
    ring = cast_pointer(state + 1, I16)
    size, width = _get_ring_length(header), get_spliced_width(header)
    start = state.head - age * header.prior_mean.length - width
    start += size if start < 0 else 0
    contiguous, inputs = min(width, size - start), cast_pointer(state.workspace + MAX_UNITS, I16)
    copy_values(ring + start, contiguous, inputs)
    copy_values(ring, width - contiguous, inputs + contiguous)
    features, is_consecutive = cast_pointer(state.workspace, I16), state.last_age == age + 1
    if get_layer_count(header):
        features = run_layers(header, inputs, ring + size, state.workspace, is_consecutive)
    else:
        apply_matrix(header, inputs, features)
    state.last_age = age
    quantize_features(header, features, leaves)


@kernel
def _read_network_leaves(
    header: FrontEndHeader, state: FrontEndState, age: int, leaves: U8
) -> None:
    """Run the network up to the frame of this `age`, unless its leaves are cached."""
    network, subvector_count = get_network(header), header.shapes.length >> 1
    lag = network.lookahead * network.stride
    history = cast_pointer(cast_pointer(state + 1, I16) + _get_ring_length(header), I32)
    cache = cast_pointer(history + state.history_words, U8)
    if (
        state.last_age == _NO_AGE
        or age >= state.last_age + state.cached_frames
        or age < state.last_age - 1 - lag  # a restart costs less than the skipped frames
    ):
        state.last_age, state.cached_frames, state.cache_head = age + 1, 0, 0
        for offset in range(0, lag, network.stride):
            _run_network_step(header, state, history, age - offset, offset == 0)
    while age < state.last_age:
        is_first_step = lag == 0 and state.cached_frames == 0
        features = _run_network_step(
            header, state, history, state.last_age - 1 - lag, is_first_step
        )
        for _ in range(network.stride):
            quantize_features(header, features, cache + state.cache_head * subvector_count)
            features += state.feature_count
            state.cache_head = (state.cache_head + 1) & (_CACHED_FRAMES - 1)
        state.last_age -= network.stride
        state.cached_frames = min(state.cached_frames + network.stride, _CACHED_FRAMES)
    cache += (
        (state.cache_head - 1 - (age - state.last_age)) & (_CACHED_FRAMES - 1)
    ) * subvector_count
    for subvector in range(subvector_count):
        leaves[subvector] = cache[subvector]


@kernel(inline=False)
def _run_network_step(
    header: FrontEndHeader, state: FrontEndState, history: I32, age: int, is_first_step: bool
) -> I16:
    """Run the step whose oldest input frame has this `age`, and return its features."""
    network, ring, size = (
        get_network(header),
        cast_pointer(state + 1, I16),
        _get_ring_length(header),
    )
    workspace, width = cast_pointer(state.workspace, NetworkWorkspace), header.prior_mean.length
    index, values = state.head - (age + header.context + 1) * width, workspace.values
    index += size if index < 0 else 0
    for frame in range(network.stride):
        _quantize_inputs(ring + index, width, values + frame * width)
        index = index + width if index + width < size else 0
    run_network(network, workspace, history, is_first_step)
    return values


@kernel(disjoint=True, inline=True)
def _quantize_inputs(cepstra: I16, count: int, values: I16) -> None:
    for i in range(count):
        value = (cepstra[i] + (1 << (_INPUT_SHIFT - 1))) >> _INPUT_SHIFT
        values[i] = max(min(value, MAX_ACTIVATION), -MAX_ACTIVATION)


@kernel(inline=False)
def has_signal(memory: U8) -> bool:
    """Return False if the buffered samples are digital silence, that is, all equal."""
    state = cast_pointer(memory, FrontEndState)
    index = 1
    while index < state.sample_count and state.samples[index] == state.samples[0]:
        index += 1
    return index < state.sample_count or state.sample_count < _MIN_SILENT_SAMPLES


@kernel(inline=False)
def is_within_hangover(section: U8, memory: U8) -> bool:
    """Return whether a recent or look-ahead frame is active and exceeds _SPEECH_LEVEL."""
    header, state = cast_pointer(section, FrontEndHeader), cast_pointer(memory, FrontEndState)
    index, max_level = state.head, _SPEECH_LEVEL
    for age in range(min(header.context + _ONSET_DELAY_FRAMES, 2 * header.context + 1)):
        index = (index if index else _get_ring_length(header)) - header.prior_mean.length
        if state.activity_bits >> age & 1:
            max_level = max(max_level, cast_pointer(state + 1, I16)[index])
    return max_level > _SPEECH_LEVEL


@kernel
def reset_noise_floor(section: U8, memory: U8) -> None:
    """Reset the noise-floor estimate to its value at the start of a stream."""
    header, state = cast_pointer(section, FrontEndHeader), cast_pointer(memory, FrontEndState)
    state.normalizer.noise_floor = header.noise_start


@kernel(inline=False)
def reset_splice_context(section: U8, memory: U8) -> None:
    """Fill the splice window with the newest frame, as at the start of a stream."""
    header, state = cast_pointer(section, FrontEndHeader), cast_pointer(memory, FrontEndState)
    _append_frame(header, state, 2 * header.context)
    state.last_age = _NO_AGE


@kernel(inline=False)
def splice_newest_frame(header: FrontEndHeader, state: FrontEndState, is_active: bool) -> bool:
    """Append `state.newest_frame`. Return whether the splice window has a new centre frame."""
    _append_frame(header, state, 1 if state.spliced_count else header.context + 1)
    state.last_age = min(state.last_age + 1, _NO_AGE)
    state.activity_bits = (state.activity_bits << 1 | is_active) & ((2 << 2 * header.context) - 1)
    state.spliced_count = min(state.spliced_count + 1, header.context + 1)
    return state.spliced_count > header.context


@kernel
def _get_ring_length(header: FrontEndHeader) -> int:
    """Return the ring's length in values. It is even, so what follows is aligned to 4."""
    return (BUFFERED_FRAMES + 2 * header.context) * header.prior_mean.length


@kernel(inline=False)
def _append_frame(header: FrontEndHeader, state: FrontEndState, count: int) -> None:
    ring = cast_pointer(state + 1, I16)
    for _ in range(count):
        copy_values(state.newest_frame, header.prior_mean.length, ring + state.head)
        state.head += header.prior_mean.length
        if state.head == _get_ring_length(header):
            state.head = 0


@kernel
def _emit_frame(state: FrontEndState) -> int:
    state.pending_frames -= 1
    return ACTIVE_FRAME if state.activity_bits else INACTIVE_FRAME
