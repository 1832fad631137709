"""Per-phone statistics of each surviving path: the evidence for the confidence classifier.

A frame's deficit is the cost of the path's state minus that of the best phone-loop state, scaled
to units in which all models agree. It is near 0 in a correct phone, and high in a wrong one.
Each survivor owns one entry of a pool, so no phone-level traceback is needed.
"""

from typing import Annotated

import numpy as np

from dmhmm.decoder.compiler import (
    F32,
    I16,
    I32,
    U8,
    U16,
    Record,
    cast_pointer,
    kernel,
    load_pointer,
)
from dmhmm.decoder.search.state import ENTERED_STATE, NEW_PATH, AnyToken, SearchState
from dmhmm.formats.blob.graph import STATE_MASK

#: The `position` of a path in a pause.
IN_PAUSE = 255
MAX_DURATION = (1 << 15) - 1
#: A frame's deficit is limited to this range, so that one outlier cannot decide a result.
_MIN_DEFICIT_Q4, _MAX_DEFICIT_Q4 = -4 * 16, 255
_MAX_SUM = (1 << 15) - 1
#: The counts and sums are halved at this phone count, which preserves the means.
_MAX_PHONES = 126
#: A run of phones continues while its deficit exceeds this per frame.
_RUN_ALLOWANCE_Q4 = 16
#: A Cortex-M0 has no division instruction.
_RECIPROCALS_Q12 = (4096 // np.arange(64).clip(1)).astype(np.int16)


class PathStatistics(Record):
    """Fields that end in `_q1` are in half nats, and saturate at 255."""

    #: Frames since the path's first word started.
    duration: Annotated[int, U16]
    #: The current phone or pause: its frames, its total deficit, and the index of its HMM state.
    phone_frames: Annotated[int, U16]
    phone_deficit_q4: Annotated[int, I16]
    #: Sums over the completed phones: of their frames, mean deficits and total deficits.
    speech_frames: Annotated[int, U16]
    mean_sum_q4: Annotated[int, I16]
    total_q1: Annotated[int, I16]
    position: Annotated[int, U8]
    phone_count: Annotated[int, U8]
    #: Phones of minimum duration, which usually were not spoken.
    short_count: Annotated[int, U8]
    max_frames: Annotated[int, U8]
    worst_mean_q4: Annotated[int, U8]
    worst_q1: Annotated[int, U8]
    second_worst_q1: Annotated[int, U8]
    #: The maximum-sum run of phones that ends at the last one, and the maximum over all runs.
    run_q1: Annotated[int, U8]
    worst_run_q1: Annotated[int, U8]
    #: Totals over the completed pauses between words.
    pause_frames: Annotated[int, U8]
    pause_deficit_q1: Annotated[int, U8]
    padding: Annotated[int, U8]


class DeficitScale(Record):
    """The inputs of `update_statistics` that are common to all paths."""

    reference_cost: int
    scale_q8: int
    states_per_phone: int
    silence_states: int


_RECORD_WORDS = PathStatistics.dtype.itemsize // 4


@kernel(inline=True, unroll=_RECORD_WORDS)
def copy_statistics(source: PathStatistics, target: PathStatistics) -> None:
    for index in range(_RECORD_WORDS):
        cast_pointer(target, I32)[index] = cast_pointer(source, I32)[index]


@kernel(inline=False)
def clear_statistics(statistics: PathStatistics) -> None:
    for index in range(_RECORD_WORDS):
        cast_pointer(statistics, I32)[index] = 0
    statistics.position = IN_PAUSE


@kernel(inline=False)
def assign_statistics(search: SearchState, tokens: AnyToken, pool: PathStatistics) -> None:
    """Give each survivor its own entry: a path that forked in this frame gets a copy."""
    owners, first = load_pointer(search.links, U16), search.first_survivor  # free between frames
    _clear_owners(cast_pointer(owners, I32), (search.survivor_limit + 1) >> 1)
    for slot in range(first, first + search.survivor_count):
        if tokens[slot].statistics != NEW_PATH:
            owners[tokens[slot].statistics >> 1] = slot
    free = 0
    for slot in range(first, first + search.survivor_count):
        source = tokens[slot].statistics
        if source != NEW_PATH and owners[source >> 1] == slot:
            continue
        while owners[free]:
            free += 1
        if source == NEW_PATH:
            clear_statistics(pool + free)
        else:
            copy_statistics(pool + (source >> 1), pool + free)
        tokens[slot].statistics = free << 1 | source & ENTERED_STATE
        free += 1


@kernel(inline=True, unroll=8)
def _clear_owners(pairs: I32, count: int) -> None:
    for index in range(count):
        pairs[index] = 0


@kernel(inline=False)
def update_statistics(
    search: SearchState,
    tokens: AnyToken,
    pool: PathStatistics,
    scores: I16 | F32,
    scale: DeficitScale,
) -> None:
    """Add the latest frame to each survivor's entry. `scores` holds the cost of their states."""
    graph, elapsed = load_pointer(search.graph, I32), int(search.flushing == 0)
    reference, scale_q8 = scale.reference_cost, scale.scale_q8
    for slot in range(search.first_survivor, search.first_survivor + search.survivor_count):
        token = tokens + slot
        state, path = graph[token.node] & STATE_MASK, pool + (token.statistics >> 1)
        if token.statistics & ENTERED_STATE:
            token.statistics -= ENTERED_STATE
            if state >= scale.silence_states and path.position + 1 < scale.states_per_phone:
                path.position += 1
            else:
                _start_phone(path, state < scale.silence_states, scale.states_per_phone)
        deficit = (int(scores[state]) - reference) * scale_q8 >> 8
        deficit = path.phone_deficit_q4 + max(min(deficit, _MAX_DEFICIT_Q4), _MIN_DEFICIT_Q4)
        if path.phone_frames < MAX_DURATION and -_MAX_SUM <= deficit <= _MAX_SUM:
            path.phone_deficit_q4 = deficit
            path.phone_frames += 1
        path.duration = min(path.duration + elapsed, MAX_DURATION)


@kernel(inline=False)
def _start_phone(path: PathStatistics, is_pause: bool, states_per_phone: int) -> None:
    if path.position != IN_PAUSE:
        complete_phone(path, states_per_phone)
    elif is_pause:
        return
    elif path.phone_count:
        path.pause_frames = min(path.pause_frames + path.phone_frames, 255)
        deficit = max(path.phone_deficit_q4 >> 3, 0)
        path.pause_deficit_q1 = min(path.pause_deficit_q1 + deficit, 255)
    else:
        path.duration = 0
    path.position = IN_PAUSE if is_pause else 0
    path.phone_frames = path.phone_deficit_q4 = 0


@kernel(inline=False)
def complete_phone(path: PathStatistics, states_per_phone: int) -> None:
    """Add the current phone, which is not a pause, to the totals."""
    frames, deficit = max(path.phone_frames, 1), path.phone_deficit_q4
    if path.phone_count == _MAX_PHONES:
        path.phone_count, path.short_count = _MAX_PHONES >> 1, path.short_count >> 1
        path.mean_sum_q4, path.total_q1 = path.mean_sum_q4 >> 1, path.total_q1 >> 1
        path.speech_frames >>= 1
    mean = deficit * _RECIPROCALS_Q12[min(frames, 63)] >> 12
    mean = max(min(mean, _MAX_DEFICIT_Q4), _MIN_DEFICIT_Q4)
    total = min(deficit >> 3, 255)
    path.phone_count += 1
    path.short_count += frames <= states_per_phone
    path.speech_frames += min(frames, 255)
    path.max_frames = max(path.max_frames, min(frames, 255))
    path.mean_sum_q4 += mean
    path.total_q1 += max(total, -255)
    path.worst_mean_q4 = max(path.worst_mean_q4, mean)
    path.second_worst_q1 = max(path.second_worst_q1, min(path.worst_q1, total))
    path.worst_q1 = max(path.worst_q1, total)
    path.run_q1 = max(min(path.run_q1 + (deficit - frames * _RUN_ALLOWANCE_Q4 >> 3), 255), 0)
    path.worst_run_q1 = max(path.worst_run_q1, path.run_q1)
