"""Blob validation, shared by Python and the firmware. The other kernels check no bounds.

Each check relies on the preceding ones, and compares sizes before it multiplies or reads.
"""

import numpy as np

from dmhmm.decoder.compiler import I32, U8, U16, cast_pointer, kernel, shift_right_logical, size_of
from dmhmm.decoder.frontend.section import front_end_is_valid, get_leaf_count, get_subvector_count
from dmhmm.decoder.intents import is_intent_table_valid
from dmhmm.decoder.sections import (
    ConfidenceHeader,
    Subvector,
    WakeEntry,
    WakeHeader,
    get_section,
    get_section_size,
    get_setting,
    get_wake_entries,
)
from dmhmm.formats.blob import graph, layout, spotting
from dmhmm.formats.blob.layout import COMPONENT_GROUP_SIZE, Header, Section, Setting
from dmhmm.formats.blob.status import StatusCode

_MAX_ROWS = 1 << 21


def _compute_nibble_crc(nibble: int) -> int:
    for _ in range(4):
        nibble = nibble >> 1 ^ (0xEDB88320 if nibble & 1 else 0)
    return nibble


_NIBBLE_CRC_TABLE = np.array([_compute_nibble_crc(nibble) for nibble in range(16)], np.uint32)


@kernel(inline=False)
def validate(blob: U8, size: int) -> int:
    """Return the status code of the first failed check of a 4-byte-aligned, `size`-byte buffer."""
    status = _check_container(blob, size)
    if status:
        return status
    if not _settings_are_valid(blob):
        return StatusCode.SETTING
    front_end = get_section(blob, Section.FRONT_END)
    if not front_end_is_valid(front_end, get_section_size(blob, Section.FRONT_END)):
        return StatusCode.FRONT_END
    if not _shapes_are_valid(blob):
        return StatusCode.TABLES
    if not _redirects_are_valid(blob):
        return StatusCode.REDIRECT
    if not _pool_index_is_valid(blob):
        return StatusCode.POOL_INDEX
    if not _states_are_valid(blob):
        return StatusCode.STATES
    if not _phone_loop_is_valid(blob):
        return StatusCode.GARBAGE
    if not _symbols_are_valid(blob):
        return StatusCode.SYMBOLS
    if not _confidence_is_valid(blob):
        return StatusCode.CONFIDENCE
    if not _wake_words_are_valid(blob):
        return StatusCode.WAKE_WORDS
    size = get_section_size(blob, Section.INTENTS)
    symbols = get_setting(blob, Setting.SYMBOLS)
    if size and not is_intent_table_valid(get_section(blob, Section.INTENTS), size, symbols):
        return StatusCode.INTENTS
    return _check_graph(blob)


@kernel
def is_within_limits(index: int, value: int) -> bool:
    """Return whether `value` is in the permitted range of the `Setting` numbered `index`."""
    return value >= layout.SETTING_MINIMA[index] and value <= layout.SETTING_MAXIMA[index]


@kernel
def _check_container(blob: U8, size: int) -> int:
    header = cast_pointer(blob, I32)
    if size < 4 or header[Header.MAGIC] != layout.MAGIC:
        return StatusCode.NOT_A_BLOB
    if size < layout.BASE_HEADER_BYTES:
        return StatusCode.TRUNCATED
    if not layout.FIRST_VERSION <= header[Header.VERSION] <= layout.VERSION:
        return StatusCode.VERSION
    declared_size = header[Header.SIZE]
    is_base = header[Header.VERSION] < layout.VERSION
    end = layout.BASE_HEADER_BYTES if is_base else layout.HEADER_BYTES
    if declared_size < end or declared_size > layout.MAX_BYTES:
        return StatusCode.SECTIONS
    if declared_size > size:
        return StatusCode.TRUNCATED
    crc = -1
    for offset in range(layout.CRC_START, declared_size):
        crc ^= blob[offset]
        crc = shift_right_logical(crc, 4) ^ _NIBBLE_CRC_TABLE[crc & 15]
        crc = shift_right_logical(crc, 4) ^ _NIBBLE_CRC_TABLE[crc & 15]
    if ~crc != header[Header.CRC]:
        return StatusCode.CHECKSUM
    for index in range(layout.BASE_SECTION_COUNT if is_base else layout.SECTION_COUNT):
        start, length = header[Header.SECTIONS + 2 * index], get_section_size(blob, index)
        if start < end or start % layout.ALIGNMENT or length < 0 or length > declared_size - start:
            return StatusCode.SECTIONS
        end = start + length
    return StatusCode.OK


@kernel
def _settings_are_valid(blob: U8) -> bool:
    is_base = cast_pointer(blob, I32)[Header.VERSION] < layout.VERSION
    count = layout.BASE_SETTING_COUNT if is_base else layout.SETTING_COUNT
    if get_section_size(blob, Section.SETTINGS) != 4 * count:
        return False
    for index in range(count):
        if not is_within_limits(index, get_setting(blob, index)):
            return False
    components = get_setting(blob, Setting.COMPONENTS)
    return components == 1 or components % COMPONENT_GROUP_SIZE == 0


@kernel
def _get_component_count(blob: U8) -> int:
    return get_setting(blob, Setting.GENONES) * get_setting(blob, Setting.COMPONENTS)


@kernel
def _shapes_are_valid(blob: U8) -> bool:
    front_end = get_section(blob, Section.FRONT_END)
    count = get_subvector_count(front_end)
    if count < 1 or get_section_size(blob, Section.SUBVECTORS) != count * size_of(Subvector):
        return False
    shapes = cast_pointer(get_section(blob, Section.SUBVECTORS), Subvector)
    leaves, remaining = 0, get_section_size(blob, Section.TABLES)
    for subvector in range(count):
        shape = shapes + subvector
        if shape.leaves != get_leaf_count(front_end, subvector) or shape.columns > shape.leaves:
            return False
        if shape.rows < 1 or shape.rows > _MAX_ROWS or shape.columns * shape.rows > remaining:
            return False
        if get_setting(blob, Setting.INDEX_BYTES) == 0 and shape.rows != _get_component_count(blob):
            return False
        leaves += shape.leaves
        remaining -= shape.columns * shape.rows
    lists_size = get_section_size(blob, Section.MIXTURE_LISTS)
    if lists_size and lists_size != (shapes.columns * _get_component_count(blob) + 7) >> 3:
        return False
    return remaining == 0 and get_section_size(blob, Section.REDIRECTS) == leaves


@kernel
def _redirects_are_valid(blob: U8) -> bool:
    shapes = cast_pointer(get_section(blob, Section.SUBVECTORS), Subvector)
    columns = get_section(blob, Section.REDIRECTS)
    for subvector in range(get_subvector_count(get_section(blob, Section.FRONT_END))):
        for leaf in range(shapes[subvector].leaves):
            if columns[leaf] >= shapes[subvector].columns:
                return False
        columns += shapes[subvector].leaves
    return True


@kernel
def _pool_index_is_valid(blob: U8) -> bool:
    count = get_subvector_count(get_section(blob, Section.FRONT_END))
    width, size = get_setting(blob, Setting.INDEX_BYTES), get_section_size(blob, Section.POOL_INDEX)
    if size != width * count * _get_component_count(blob):
        return False
    shapes = cast_pointer(get_section(blob, Section.SUBVECTORS), Subvector)
    index = get_section(blob, Section.POOL_INDEX)
    offset = 0
    while offset < size:
        for subvector in range(count):
            for _ in range(min(get_setting(blob, Setting.COMPONENTS), COMPONENT_GROUP_SIZE)):
                row = index[offset] if width == 1 else cast_pointer(index + offset, U16)[0]
                if row >= shapes[subvector].rows:
                    return False
                offset += width
    return True


@kernel
def _states_are_valid(blob: U8) -> bool:
    states = get_setting(blob, Setting.STATES)
    if (
        get_section_size(blob, Section.GENONES) != 2 * states
        or get_section_size(blob, Section.TRANSITIONS) != 2 * states
        or get_section_size(blob, Section.WEIGHTS) != states * get_setting(blob, Setting.COMPONENTS)
    ):
        return False
    genones = cast_pointer(get_section(blob, Section.GENONES), U16)
    for state in range(1, states):
        if genones[state] < genones[state - 1]:
            return False
    return genones[states - 1] < get_setting(blob, Setting.GENONES)


@kernel
def _phone_loop_is_valid(blob: U8) -> bool:
    phones = get_setting(blob, Setting.GARBAGE_PHONES)
    count = phones * get_setting(blob, Setting.GARBAGE_POSITIONS)
    if count < phones or get_section_size(blob, Section.GARBAGE) != 2 * count:
        return False
    states = cast_pointer(get_section(blob, Section.GARBAGE), U16)
    max_state = 0
    for offset in range(count):
        max_state = max(max_state, states[offset])
    return max_state < get_setting(blob, Setting.STATES)


@kernel
def _symbols_are_valid(blob: U8) -> bool:
    """Check that a scan from any symbol offset reaches two consecutive NULs within the section."""
    count, size = get_setting(blob, Setting.SYMBOLS), get_section_size(blob, Section.SYMBOLS)
    if get_section_size(blob, Section.SYMBOL_INDEX) != 4 * count:
        return False
    starts = cast_pointer(get_section(blob, Section.SYMBOL_INDEX), I32)
    text = get_section(blob, Section.SYMBOLS)
    expected = 0
    for symbol in range(count):
        if starts[symbol] != expected or expected + 3 > size or text[expected] == 0:
            return False
        while text[expected] or text[expected + 1]:
            expected += 1
            if expected + 2 > size:
                return False
        expected += 2
    return expected == size


@kernel
def _confidence_is_valid(blob: U8) -> bool:
    size = get_section_size(blob, Section.CONFIDENCE)
    if size < size_of(ConfidenceHeader):
        return size == 0
    header = cast_pointer(get_section(blob, Section.CONFIDENCE), ConfidenceHeader)
    return (
        get_setting(blob, Setting.CLOSED) != 0
        and get_setting(blob, Setting.GARBAGE_PHONES) > 0
        and 0 <= header.speech_penalty_q4 <= spotting.MAX_SPEECH_PENALTY_Q4
        and 0 <= header.entry_beam_q4 <= spotting.MAX_ENTRY_BEAM_Q4
        and 0 <= header.deficit_scale_q8 <= spotting.MAX_DEFICIT_SCALE_Q8
        and 1 <= header.unit_count <= spotting.MAX_CLASSIFIER_UNITS
        and size == size_of(ConfidenceHeader) + 4 * spotting.FEATURE_COUNT * header.unit_count
    )


@kernel
def _wake_words_are_valid(blob: U8) -> bool:
    size = get_section_size(blob, Section.WAKE_WORDS)
    if size < size_of(WakeHeader):
        return size == 0
    section = get_section(blob, Section.WAKE_WORDS)
    header = cast_pointer(section, WakeHeader)
    if not (
        get_section_size(blob, Section.CONFIDENCE) > 0
        and 1 <= header.count <= spotting.MAX_WAKE_WORDS
        and size > size_of(WakeHeader) + header.count * size_of(WakeEntry)
        and section[size - 1] == 0
        and 0 <= header.delay_frames <= spotting.MAX_WAKE_DELAY_FRAMES
        and 0 <= header.entry_node < get_section_size(blob, Section.GRAPH) >> 2
        and cast_pointer(get_section(blob, Section.GRAPH), I32)[header.entry_node] < 0
    ):
        return False
    for index in range(header.count):
        entry = get_wake_entries(blob) + index
        if not -spotting.MAX_WAKE_OFFSET_Q8 <= entry.offset_q8 <= spotting.MAX_WAKE_OFFSET_Q8:
            return False
        if not 0 <= entry.text_offset < size:
            return False
    return True


@kernel
def _is_non_emitting(cell: int) -> bool:
    return cell & graph.STATE_MASK >= graph.MAX_STATES


@kernel
def _check_graph(blob: U8) -> int:
    size = get_section_size(blob, Section.GRAPH)
    count, cells = size >> 2, cast_pointer(get_section(blob, Section.GRAPH), I32)
    if size % 4 or count < 1 or count > layout.MAX_CELLS or cells[0] >= 0:
        return StatusCode.GRAPH
    if cells[count - 1] != 1 << graph.NODE_BIT | graph.JUNCTION:
        return StatusCode.GRAPH
    labels = get_setting(blob, Setting.SYMBOLS) + graph.FIRST_WORD_LABEL
    states, node = get_setting(blob, Setting.STATES), 0
    for offset in range(count):
        cell = cells[offset]
        if cell < 0:
            node = offset
            label = cell >> graph.LABEL_SHIFT & graph.LABEL_MASK
            is_decoy = graph.FIRST_WORD_LABEL <= label - graph.DECOY_OFFSET < labels
            if label >= labels and not (is_decoy and get_section_size(blob, Section.CONFIDENCE)):
                return StatusCode.GRAPH
            if not _is_non_emitting(cell) and cell & graph.STATE_MASK >= states:
                return StatusCode.GRAPH
            continue
        target = cell & graph.TARGET_MASK
        if target >= count or cells[target] >= 0:
            return StatusCode.GRAPH
        if target <= node and _is_non_emitting(cells[node]) and _is_non_emitting(cells[target]):
            return StatusCode.GRAPH_CYCLE
    return StatusCode.OK
