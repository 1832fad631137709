"""Background model: an unconstrained phone loop, the reference for confidence margins."""

from typing import NamedTuple

from dmhmm.decoder.compiler import (
    F32,
    I16,
    U8,
    U16,
    Record,
    cast_pointer,
    keep_in_register,
    kernel,
    size_of,
)
from dmhmm.decoder.scoring.pooled import Scorer, get_state_cost
from dmhmm.decoder.sections import get_section, get_section_size, get_setting
from dmhmm.formats.blob.layout import Section, Setting

#: States are pruned at this cost above the best state's cost plus the phone penalty.
_BEAM_Q4 = 8 * 16
_PRUNED_COST = (1 << 15) - 1
_MAX_SCORE = 1 << 13


class PhoneLoop(Record):
    """Followed by the int16 cost of each (phone, position)."""

    best: int
    best_exit: int
    #: The latest frame's minimum scores of the unpruned silence and speech states.
    silence_score: int
    speech_score: int
    #: The sum of the scores of the unpruned speech phones' first states, and their number.
    entry_score_sum: int
    entry_count: int


class _Frame(NamedTuple):
    """The inputs that are common to a frame's phones."""

    transitions: U8
    entry_cost: int
    cutoff: int
    scorer: Scorer
    scores: I16 | F32


@kernel
def get_phone_loop_size(blob: U8) -> int:
    return size_of(PhoneLoop) + ((get_section_size(blob, Section.GARBAGE) + 3) & -4)


@kernel
def reset_phone_loop(blob: U8, loop: PhoneLoop) -> None:
    loop.best, loop.best_exit = 0, 0
    for index in range(get_section_size(blob, Section.GARBAGE) >> 1):
        cast_pointer(loop + 1, I16)[index] = _PRUNED_COST


@kernel(stage="search")
def advance_phone_loop(
    blob: U8, loop: PhoneLoop, penalty: int, speech_penalty: int, scorer: Scorer, scores: I16 | F32
) -> int:
    """Advance the loop by one frame. Return the increase of its best cost, below 2**15.

    `penalty` is the cost of entering a phone, and `speech_penalty` that of a frame of speech.
    """
    states = cast_pointer(get_section(blob, Section.GARBAGE), U16)
    transitions, costs = get_section(blob, Section.TRANSITIONS), cast_pointer(loop + 1, I16)
    positions, base = get_setting(blob, Setting.GARBAGE_POSITIONS), loop.best
    frame = _Frame(transitions, loop.best_exit + penalty, base + penalty + _BEAM_Q4, scorer, scores)
    loop.best = loop.best_exit = _PRUNED_COST
    loop.silence_score = _advance_phones(frame, loop, states, costs, 1, positions, -base)
    states, costs, offset = states + positions, costs + positions, speech_penalty - base
    count = get_setting(blob, Setting.GARBAGE_PHONES) - 1
    if positions == 2:  # the usual length, for which the inner loop is unrolled
        loop.speech_score = _advance_run(frame, loop, states, costs, count, 2, offset)
    else:
        loop.speech_score = _advance_phones(frame, loop, states, costs, count, positions, offset)
    return loop.best


@kernel(inline=False)
def _advance_phones(
    frame: _Frame, loop: PhoneLoop, states: U16, costs: I16, count: int, positions: int, offset: int
) -> int:
    return _advance_run(frame, loop, states, costs, count, positions, offset)


@kernel(inline=True)
def _advance_run(
    frame: _Frame, loop: PhoneLoop, states: U16, costs: I16, count: int, positions: int, offset: int
) -> int:
    """Advance `count` phones, adding `offset` to each score. Return their minimum score."""
    loop.entry_score_sum = loop.entry_count = 0
    min_score = _MAX_SCORE
    for _ in range(count):
        min_score = _advance_phone(frame, loop, states, costs, positions, offset, min_score)
        states += positions
        costs += positions
    return min_score


@kernel(inline=True, unroll=2)
def _advance_phone(
    frame: _Frame,
    loop: PhoneLoop,
    states: U16,
    costs: I16,
    positions: int,
    offset: int,
    min_score: int,
) -> int:
    """Advance one phone, and return the new `min_score`."""
    entry_cost = frame.entry_cost
    for position in range(positions):
        state, previous = states[position], costs[position]
        transition = frame.transitions + 2 * state
        cost = min(previous + transition[0], entry_cost)
        entry_cost = previous + transition[1]
        if cost > frame.cutoff:
            costs[position] = _PRUNED_COST
            continue
        score = int(get_state_cost(frame.scorer, frame.scores, state))
        if not -_MAX_SCORE <= score <= _MAX_SCORE:
            score = keep_in_register(_MAX_SCORE if score > 0 else -_MAX_SCORE)
        cost, min_score = cost + score + offset, min(min_score, score)
        costs[position] = cost
        if cost < loop.best:
            loop.best = cost
        if position == 0:
            loop.entry_score_sum += score
            loop.entry_count += 1
        if position + 1 == positions:
            loop.best_exit = min(loop.best_exit, cost + frame.transitions[2 * state + 1])
    return min_score
