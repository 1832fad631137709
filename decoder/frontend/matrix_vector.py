"""Sparse-input matrix-vector products for one layer, in SIMD and scalar variants.

Both write identical `sums`, at most MAX_INPUTS * 255 * 2**15 < 2**31, and return the input sum.
"""

from typing import NamedTuple

import numpy as np

from dmhmm.decoder.compiler import (
    I16,
    I32,
    ROW_PAIR_ORDER,
    U8,
    U16,
    accumulate_row_pair,
    allocate_stack,
    cast_pointer,
    dsp,
    get_nonzero_mask,
    has_dsp_instructions,
    kernel,
)
from dmhmm.decoder.frontend.section import Layer
from dmhmm.formats.blob.front_end import MAX_INPUTS, UNIT_GROUP

_MAX_BLOCK_UNITS = 5 * UNIT_GROUP
_INDEX_CAPACITY = MAX_INPUTS + 8
_SUM_ORDER = np.array(ROW_PAIR_ORDER, np.uint8)
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
#: Population count and set-bit indices of each byte value.
_POPCOUNTS = _BITS.sum(axis=1).astype(np.uint8)
_SET_BIT_INDICES = np.argsort(-_BITS, axis=1, kind="stable").astype(np.uint16).ravel()


class _ActiveInputs(NamedTuple):
    """The indices of the nonzero `values`, and of their weight rows, which are `units` long."""

    values: I16
    indices: U16
    rows: U16
    length: int
    units: int


@kernel(inline=False)
def multiply_simd(layer: Layer, inputs: I16, width: int, weights: U8, sums: I32) -> int:
    """Index the nonzero `inputs` without branches, then accumulate their rows in registers."""
    indices, rows = allocate_stack(U16, _INDEX_CAPACITY), allocate_stack(U16, _INDEX_CAPACITY)
    units, count, first, total = layer.units, 0, 0, 0
    for tap in range(layer.taps):
        start, row = tap * layer.spacing * width, tap * width
        if width % UNIT_GROUP:  # cepstra, which are rarely zero
            for i in range(width):
                indices[count + i], rows[count + i] = start + i, row + i
            count += width
        else:
            for i in range(0, width, UNIT_GROUP):
                mask = get_nonzero_mask(inputs + start + i)
                _index_set_bits(mask, start + i, indices + count)
                count += _index_set_bits(mask, row + i, rows + count)
    active = _ActiveInputs(inputs, indices, rows, count, units)
    while first < units:
        step, total = _multiply_next_block(active, weights + first, units - first, sums + first)
        first += step
    return total


@kernel(disjoint=True, inline=True)
def _index_set_bits(mask: int, start: int, indices: U16) -> int:
    """Write `start` plus the index of each set bit of the 16-bit `mask`, and return their count."""
    low, high = mask & 0xFF, mask >> 8
    for i in range(8):
        indices[i] = start + (_SET_BIT_INDICES + 8 * low)[i]
    for i in range(8):
        (indices + _POPCOUNTS[low])[i] = start + 8 + (_SET_BIT_INDICES + 8 * high)[i]
    return _POPCOUNTS[low] + _POPCOUNTS[high]


@kernel(inline=True)
def _multiply_next_block(
    active: _ActiveInputs, weights: U8, remaining: int, sums: I32
) -> tuple[int, int]:
    """Multiply the largest block of units that fits in registers. Return (size, input sum)."""
    if remaining >= _MAX_BLOCK_UNITS:
        return _multiply_block(active, weights, _MAX_BLOCK_UNITS, sums)
    if remaining == 4 * UNIT_GROUP:
        return _multiply_block(active, weights, 4 * UNIT_GROUP, sums)
    if remaining >= 2 * UNIT_GROUP:
        return _multiply_block(active, weights, 2 * UNIT_GROUP, sums)
    return _multiply_block(active, weights, UNIT_GROUP, sums)


@kernel(disjoint=True, inline=True)
def _multiply_block(active: _ActiveInputs, weights: U8, size: int, sums: I32) -> tuple[int, int]:
    accumulators, total = allocate_stack(I32, _MAX_BLOCK_UNITS), 0
    for i in range(size):
        accumulators[i] = 0
    for pair in range(active.length >> 1):
        total += _accumulate_inputs(active, 2 * pair, 1, weights, size, accumulators)
    if active.length & 1:
        total += _accumulate_inputs(active, active.length - 1, 0, weights, size, accumulators)
    for i in range(0, size, UNIT_GROUP):
        _copy_reordered(accumulators + i, sums + i)
    return size, total


@kernel(inline=True)
def _accumulate_inputs(
    active: _ActiveInputs, first: int, has_second: int, weights: U8, size: int, sums: I32
) -> int:
    """Add the products of active input `first`, and of the next if `has_second` is 1."""
    indices, rows = active.indices + first, active.rows + first
    value_a, value_b = active.values[indices[0]], active.values[indices[has_second]] * has_second
    row_a, row_b = weights + rows[0] * active.units, weights + rows[has_second] * active.units
    for i in range(0, size, UNIT_GROUP):
        accumulate_row_pair(sums + i, row_a + i, value_a, row_b + i, value_b)
    return value_a + value_b


@kernel(disjoint=True, inline=True)
def _copy_reordered(accumulators: I32, sums: I32) -> None:
    for unit in range(UNIT_GROUP):
        sums[unit] = accumulators[_SUM_ORDER[unit]]


@kernel(inline=False)
def multiply_scalar(layer: Layer, inputs: I16, width: int, weights: U8, sums: I32) -> int:
    """Accumulate two weight rows per pass, the limit of the Cortex-M0 register file."""
    units, total, pending, pending_row = layer.units, 0, 0, weights
    _clear_sums(sums, units)
    for tap in range(layer.taps):
        values = inputs + tap * layer.spacing * width
        for _ in range(width):
            value = values[0]
            if value:
                total += value
                if pending:
                    _add_rows(sums, units, pending_row, pending, weights, value)
                    value = 0
                pending, pending_row = value, weights
            values += 1
            weights += units
    if pending:
        _add_rows(sums, units, pending_row, pending, pending_row, 0)
    return total


@kernel(inline=True, unroll=4)
def _clear_sums(sums: I32, units: int) -> None:
    for unit in range(units):
        sums[unit] = 0


@kernel(inline=False)
def _add_rows(sums: I32, units: int, row_a: U8, value_a: int, row_b: U8, value_b: int) -> None:
    for _ in range(units // UNIT_GROUP):
        if has_dsp_instructions():
            words_a, words_b = cast_pointer(row_a, I32), cast_pointer(row_b, I32)
            _add_word_group(sums, words_a, words_b, dsp.pack_halves(value_a, value_b))
        else:
            _add_group(sums, row_a, value_a, row_b, value_b)
        sums, row_a, row_b = sums + UNIT_GROUP, row_a + UNIT_GROUP, row_b + UNIT_GROUP


@kernel(inline=True, unroll=UNIT_GROUP)
def _add_group(sums: I32, row_a: U8, value_a: int, row_b: U8, value_b: int) -> None:
    for unit in range(UNIT_GROUP):
        sums[unit] += value_a * row_a[unit] + value_b * row_b[unit]


@kernel(inline=True, unroll=UNIT_GROUP // 4)
def _add_word_group(sums: I32, row_a: I32, row_b: I32, values: int) -> None:
    """Do as `_add_group` does, with one instruction for both rows' products."""
    for index in range(UNIT_GROUP // 4):
        a, b = row_a[index], row_b[index]
        _add_unit_pair(sums + 4 * index, dsp.pack_halves(a, b), values)
        _add_unit_pair(sums + 4 * index + 2, dsp.pack_high_halves(a, b), values)


@kernel(inline=True)
def _add_unit_pair(sums: I32, weights: int, values: int) -> None:
    first = dsp.accumulate_products(dsp.zero_extend_even_bytes(weights), values, sums[0])
    second = dsp.accumulate_products(dsp.zero_extend_odd_bytes(weights), values, sums[1])
    sums[0], sums[1] = first, second
