"""The streaming feature network: depthwise temporal filters and sparse 4-bit projections.

One call of `run_network` is one step. Only nonzero activations are multiplied, and one 32-bit
multiplication serves two weights, whose sums accumulate in the two halves of a word.
"""

from typing import Annotated

from dmhmm.decoder.compiler import (
    I8,
    I16,
    I32,
    U8,
    Record,
    accumulate_in_register,
    allocate_stack,
    cast_pointer,
    dsp,
    get_vector_bytes,
    has_byte_swap_instruction,
    has_dsp_instructions,
    keep_in_register,
    keep_pointer_in_register,
    kernel,
    swap_adjacent_bytes,
    wrapping_add,
    wrapping_multiply,
    wrapping_subtract,
)
from dmhmm.formats.blob import network as limits
from dmhmm.formats.blob.network import (
    MAX_ACTIVATION,
    MAX_CHANNELS,
    MULTIPLIER_Q,
    NO_RESIDUAL,
    WEIGHTS_PER_WORD,
    LayerShape,
    NetworkSettings,
)

_SIGN_BIT = 0x8000
_BIAS_SCALE = 1 << (MULTIPLIER_Q - limits.OUTPUT_BIAS_Q)
_LOW_NIBBLES = 0x000F000F
_BYTE_NIBBLES = 0x0F0F0F0F
#: The weights' zero point in both halves of a word.
_ZERO_POINTS = limits.NIBBLE_ZERO * 0x00010001
#: A tally is a list's length, plus its sum of values shifted left by this.
_TALLY_SHIFT = 16
#: Channels in one pass of a scalar loop. It divides WEIGHTS_PER_WORD.
_GROUP = 4
#: Weight words that a SIMD target multiplies at once.
_SIMD_WORDS = 8
_SETTINGS_WORDS, _SHAPE_WORDS = 4, 3
_Totals = tuple[int, int, int, int]


class NetworkHeader(NetworkSettings, Record):
    """The start of the network table."""


class NetworkLayer(LayerShape, Record):
    """The start of a layer."""


class ActiveInput(Record):
    """A nonzero input, and the byte offset of its row of weights."""

    value: int
    row_offset: int


class NetworkWorkspace(Record):
    """`values` holds a step's input, each layer's output in turn, and finally the features."""

    values: Annotated[I16, MAX_CHANNELS]
    active_inputs: Annotated[ActiveInput, MAX_CHANNELS]


@kernel
def get_layer_words(layer: NetworkLayer, has_filters: bool) -> int:
    """Return the size of `layer` in words, with its shape."""
    weight_words = layer.input_count * (layer.output_count // WEIGHTS_PER_WORD)
    return _SHAPE_WORDS + 2 * layer.input_count * has_filters + layer.output_count + weight_words


@kernel(inline=True)
def _get_next_layer(layer: NetworkLayer, has_filters: bool) -> NetworkLayer:
    words = get_layer_words(layer, has_filters)
    return cast_pointer(cast_pointer(layer, I32) + words, NetworkLayer)


@kernel
def get_history_words(network: NetworkHeader) -> int:
    """Return the number of filter inputs, each of which keeps one word of history."""
    layer, count = cast_pointer(network + 1, NetworkLayer), 0
    for index in range(network.layer_count - 1):
        count += layer.output_count
        layer = _get_next_layer(layer, index > 0)
    return count


@kernel
def get_network_feature_count(table: I32, length: int, cepstrum_count: int) -> int:
    """Return the features a frame of the `length`-word `table`, or 0 if it is malformed.

    Any filter, scale or weight word is safe, so only the shapes are checked.
    """
    if length < _SETTINGS_WORDS:
        return 0
    network = cast_pointer(table, NetworkHeader)
    if not (
        1 <= network.stride <= limits.MAX_STRIDE
        and 1 < network.layer_count <= limits.MAX_NETWORK_LAYERS
    ):
        return 0
    offset, width = _SETTINGS_WORDS, network.stride * cepstrum_count
    for index in range(network.layer_count):
        if offset + _SHAPE_WORDS > length:
            return 0
        layer = cast_pointer(table + offset, NetworkLayer)
        max_delay = (
            limits.MAX_RESIDUAL_DELAY if index and layer.output_count == width else NO_RESIDUAL
        )
        if not (
            layer.input_count == width
            and 1 <= layer.output_count <= MAX_CHANNELS
            and layer.output_count % WEIGHTS_PER_WORD == 0
            and NO_RESIDUAL <= layer.residual_delay <= max_delay
        ):
            return 0
        offset += get_layer_words(layer, index > 0)
        width = layer.output_count
    return width // network.stride if offset == length else 0


@kernel(inline=False)
def run_network(
    network: NetworkHeader, workspace: NetworkWorkspace, history: I32, is_first_step: bool
) -> None:
    """Replace the inputs in `workspace.values`, within MAX_ACTIVATION, by the step's features."""
    layer, values = cast_pointer(network + 1, NetworkLayer), workspace.values
    active = workspace.active_inputs
    for index in range(network.layer_count):
        words, input_count = cast_pointer(layer + 1, I32), layer.input_count
        row_bytes = layer.output_count >> 1
        if index:
            if is_first_step:
                _fill_history(values, input_count, history)
            tally = _list_activations(words, values, input_count, history, row_bytes, active)
            words += 2 * input_count
        else:
            tally = _list_active_inputs(values, input_count, row_bytes, active)
        _multiply_weights(active, tally, words + layer.output_count, layer.output_count, values)
        if layer.residual_delay == NO_RESIDUAL:
            _scale_outputs(words, layer.output_count, index + 1 == network.layer_count, values)
        else:
            _add_residuals(words, input_count, history, layer.residual_delay, values)
        history += input_count if index else 0
        layer = _get_next_layer(layer, index > 0)


@kernel(disjoint=True, inline=False)
def _fill_history(values: I16, count: int, history: I32) -> None:
    for i in range(count):
        history[i] = wrapping_multiply(values[i] & 0xFF, 0x01010101)


@kernel(inline=True)
def _apply_filter(taps: int, last_word: int, byte: int, history: I32) -> int:
    """Return the output of the filter in `taps` and `last_word`. Shift `byte` into `history`."""
    past = history[0]
    history[0] = past << 8 | byte
    value = dsp.get_signed_byte(byte, 0)
    bias = keep_in_register(last_word >> 16)
    total = keep_in_register(value * dsp.get_signed_byte(last_word, 0) + bias)
    if has_dsp_instructions():
        total = dsp.accumulate_products(
            dsp.sign_extend_even_bytes(past), dsp.sign_extend_even_bytes(taps), total
        )
        return dsp.accumulate_products(
            dsp.sign_extend_odd_bytes(past), dsp.sign_extend_odd_bytes(taps), total
        )
    total = _add_byte_product(_add_byte_product(total, past, taps, 0), past, taps, 3)
    if has_byte_swap_instruction():  # bytes 0 and 3 take one instruction to extract
        past, taps = swap_adjacent_bytes(past), swap_adjacent_bytes(taps)
        return _add_byte_product(_add_byte_product(total, past, taps, 0), past, taps, 3)
    return _add_byte_product(_add_byte_product(total, past, taps, 1), past, taps, 2)


@kernel(inline=True)
def _add_byte_product(total: int, left: int, right: int, index: int) -> int:
    product = dsp.get_signed_byte(left, index) * dsp.get_signed_byte(right, index)
    return keep_in_register(total + product)


@kernel(inline=True)
def _shift_activation(total: int, last_word: int) -> int:
    return total >> (last_word >> 8 & limits.MAX_FILTER_SHIFT)


@kernel(disjoint=True, inline=False)
def _list_activations(
    filters: I32, values: I16, count: int, history: I32, row_bytes: int, active: ActiveInput
) -> int:
    """Filter and rectify `values`, write the nonzero results to `active`, and return a tally."""
    if get_vector_bytes():
        for i in range(count):
            taps, last_word = filters[2 * i], filters[2 * i + 1]
            total = _apply_filter(taps, last_word, values[i] & 0xFF, history + i)
            values[i] = dsp.saturate_uint7(_shift_activation(total, last_word))
        return _list_active_inputs(values, count, row_bytes, active)
    cursor = active, 0, 0
    while count:
        filters, cursor = _list_group(filters, cast_pointer(values, U8), history, row_bytes, cursor)
        values = keep_pointer_in_register(values + _GROUP)
        history = keep_pointer_in_register(history + _GROUP)
        count -= _GROUP
    _, _, tally = cursor
    return tally


@kernel(inline=True, unroll=_GROUP)
def _list_group(
    filters: I32, values: U8, history: I32, row_bytes: int, cursor: tuple[ActiveInput, int, int]
) -> tuple[I32, tuple[ActiveInput, int, int]]:
    """Advance `filters` and `cursor` (next entry, row offset, tally) by _GROUP channels."""
    active, row_offset, tally = cursor
    for i in range(_GROUP):
        taps, last_word = filters[0], filters[1]
        filters = keep_pointer_in_register(filters + 2)
        total = _apply_filter(taps, last_word, keep_in_register(values[2 * i]), history + i)
        if total > 0:
            value = _shift_activation(total, last_word)
            if value:
                value = dsp.saturate_uint7(value)
                active.row_offset, active.value = row_offset + i * row_bytes, value
                active = keep_pointer_in_register(active + 1)
                tally += (value << _TALLY_SHIFT) + 1
    return filters, (active, row_offset + _GROUP * row_bytes, tally)


@kernel(disjoint=True, inline=False)
def _list_active_inputs(values: I16, count: int, row_bytes: int, active: ActiveInput) -> int:
    """Write the nonzero `values` to `active`, and return their tally."""
    length = total = 0
    for i in range(count):  # without a branch, which a desktop would mispredict
        value = values[i]
        active[length].value, active[length].row_offset = value, i * row_bytes
        length += value != 0
        total += value
    return (total << _TALLY_SHIFT) + length


@kernel(inline=True)
def _multiply_weights(
    active: ActiveInput, tally: int, weights: I32, output_count: int, sums: I16
) -> None:
    """Write each output's sum of input times weight, modulo 2**16."""
    word_count, count = output_count // WEIGHTS_PER_WORD, tally & 0xFFFF
    offset = wrapping_subtract(_SIGN_BIT, wrapping_multiply(tally >> _TALLY_SHIFT, _ZERO_POINTS))
    pairs = cast_pointer(sums, I32)
    if get_vector_bytes() and word_count >= _SIMD_WORDS:
        for block in range(0, word_count, _SIMD_WORDS):
            first = min(block, word_count - _SIMD_WORDS)  # the last block may overlap
            _multiply_block(active, count, weights + first, offset, pairs + 4 * first)
    else:
        for word in range(word_count):
            _multiply_word(active, count, weights + word, offset, pairs + 4 * word)


@kernel(inline=True)
def _accumulate_word(totals: _Totals, word: int, value: int) -> _Totals:
    """Add `value` times four linear combinations of the nibble pairs of `word` to `totals`.

    They are `word` and its pairs 1, 2 and 3, or with a byte swap, which takes fewer instructions,
    `word` and its odd nibbles, each both plain and swapped.
    """
    whole, second, third, fourth = totals
    if has_byte_swap_instruction():
        second = _add_product(second, swap_adjacent_bytes(word), value)
        odd = keep_in_register(word >> 4 & _BYTE_NIBBLES)
        whole = _add_product(whole, word, value)
        fourth = _add_product(fourth, swap_adjacent_bytes(odd), value)
        return whole, second, _add_product(third, odd, value), fourth
    second = _add_product(second, word >> 4 & _LOW_NIBBLES, value)
    third = _add_product(third, word >> 8 & _LOW_NIBBLES, value)
    fourth = _add_product(fourth, word >> 12 & _LOW_NIBBLES, value)
    return _add_product(whole, word, value), second, third, fourth


@kernel(inline=True)
def _add_product(total: int, left: int, right: int) -> int:
    return accumulate_in_register(total, wrapping_multiply(left, right))


@kernel(inline=True)
def _store_sums(totals: _Totals, offset: int, pairs: I32) -> None:
    """Split the totals of `_accumulate_word` into 4 pairs of sums."""
    whole, second, third, fourth = totals
    if has_byte_swap_instruction():
        even = wrapping_subtract(whole, third << 4)
        swapped_even = keep_in_register(wrapping_subtract(second, fourth << 4))
        _store_byte_pairs(third, fourth, offset, pairs + 1)
        _store_byte_pairs(keep_in_register(even), swapped_even, offset, pairs)
        return
    upper = wrapping_add(second << 4, wrapping_add(third << 8, fourth << 12))
    _store_pair(wrapping_subtract(whole, upper), offset, pairs)
    _store_pair(second, offset, pairs + 1)
    _store_pair(third, offset, pairs + 2)
    _store_pair(fourth, offset, pairs + 3)


@kernel(inline=True)
def _store_byte_pairs(plain: int, swapped: int, offset: int, pairs: I32) -> None:
    """Store pairs p and q, given `plain` = p + 256 q and `swapped` = q + 256 p, modulo 2**32."""
    scaled = wrapping_subtract(plain, swapped << 8)  # (1 - 2**16) p
    first = keep_in_register(wrapping_add(scaled, scaled << 16))
    _store_pair(first, offset, pairs)
    _store_pair(wrapping_subtract(swapped, first << 8), offset, pairs + 2)


@kernel(inline=True)
def _store_pair(total: int, offset: int, pair: I32) -> None:
    """`offset` removes the zero points, and adds _SIGN_BIT so that the low sum does not borrow."""
    pair[0] = wrapping_add(total, offset) ^ _SIGN_BIT


@kernel(inline=True)
def _get_row(weights: I32, active: ActiveInput) -> I32:
    return cast_pointer(cast_pointer(weights, U8) + active.row_offset, I32)


@kernel(inline=False)
def _multiply_word(active: ActiveInput, count: int, weights: I32, offset: int, pairs: I32) -> None:
    """Multiply `count` inputs by one word of each one's row, in straight-line runs."""
    totals = 0, 0, 0, 0
    for _ in range(count >> 4):
        active, totals = _multiply_run(active, 16, weights, totals)
    if count & 8:
        active, totals = _multiply_run(active, 8, weights, totals)
    if count & 4:
        active, totals = _multiply_run(active, 4, weights, totals)
    if count & 2:
        active, totals = _multiply_run(active, 2, weights, totals)
    if count & 1:
        active, totals = _multiply_run(active, 1, weights, totals)
    _store_sums(totals, offset, pairs)


@kernel(inline=True, unroll=16)
def _multiply_run(
    active: ActiveInput, count: int, weights: I32, totals: _Totals
) -> tuple[ActiveInput, _Totals]:
    for _ in range(count):
        row, value = _get_row(weights, active), active.value
        active = keep_pointer_in_register(active + 1)
        totals = _accumulate_word(totals, row[0], keep_in_register(value))
    return active, totals


@kernel(disjoint=True, inline=False)
def _multiply_block(active: ActiveInput, count: int, weights: I32, offset: int, pairs: I32) -> None:
    """Do as `_multiply_word` does for _SIMD_WORDS adjacent words."""
    a, b = allocate_stack(I32, _SIMD_WORDS), allocate_stack(I32, _SIMD_WORDS)
    c, d = allocate_stack(I32, _SIMD_WORDS), allocate_stack(I32, _SIMD_WORDS)
    for k in range(_SIMD_WORDS):
        a[k], b[k], c[k], d[k] = 0, 0, 0, 0
    for i in range(count):
        row, value = _get_row(weights, active + i), active[i].value
        for k in range(_SIMD_WORDS):
            a[k], b[k], c[k], d[k] = _accumulate_word((a[k], b[k], c[k], d[k]), row[k], value)
    for k in range(_SIMD_WORDS):
        _store_sums((a[k], b[k], c[k], d[k]), offset, pairs + 4 * k)


@kernel(inline=True)
def _apply_scale(total: int, scale: int) -> int:
    """Multiply by the low half of `scale`, and add its high half. The sum is below 2**31."""
    if has_dsp_instructions():
        return dsp.sum_products(dsp.pack_halves(total, _BIAS_SCALE), scale) >> MULTIPLIER_Q
    product = total * dsp.get_low_half(scale) >> (MULTIPLIER_Q - limits.OUTPUT_BIAS_Q)
    return (product + (scale >> 16)) >> limits.OUTPUT_BIAS_Q


@kernel(disjoint=True, inline=False)
def _scale_outputs(scales: I32, count: int, is_last_layer: bool, values: I16) -> None:
    if is_last_layer:
        for i in range(count):
            values[i] = dsp.saturate_int16(_apply_scale(values[i], scales[i]))
    else:
        for i in range(count):
            values[i] = _add_residual(values[i], scales[i], 0)


@kernel(disjoint=True, inline=False)
def _add_residuals(scales: I32, count: int, history: I32, delay: int, values: I16) -> None:
    """Scale `values`, and add byte `delay` of each word of `history`."""
    if get_vector_bytes():
        for i in range(count):
            values[i] = _add_residual(values[i], scales[i], dsp.get_signed_byte(history[i], delay))
        return
    residuals = cast_pointer(history, I8) + delay
    while count:
        _add_residual_group(scales, residuals, values)
        scales = keep_pointer_in_register(scales + WEIGHTS_PER_WORD)
        residuals = keep_pointer_in_register(residuals + 4 * WEIGHTS_PER_WORD)
        values = keep_pointer_in_register(values + WEIGHTS_PER_WORD)
        count -= WEIGHTS_PER_WORD


@kernel(inline=True, unroll=WEIGHTS_PER_WORD)
def _add_residual_group(scales: I32, residuals: I8, values: I16) -> None:
    for i in range(WEIGHTS_PER_WORD):
        values[i] = keep_in_register(_add_residual(values[i], scales[i], residuals[4 * i]))


@kernel(inline=True)
def _add_residual(total: int, scale: int, residual: int) -> int:
    value = _apply_scale(total, scale) + residual
    if get_vector_bytes() or has_dsp_instructions():
        return max(min(value, MAX_ACTIVATION), ~MAX_ACTIVATION)
    if keep_in_register(dsp.get_signed_byte(value, 0)) != value:  # one comparison for both bounds
        return keep_in_register(value >> 31 ^ MAX_ACTIVATION)
    return value
