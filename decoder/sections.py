"""Kernel accessors for the sections and settings of a blob."""

from typing import Annotated

from dmhmm.decoder.compiler import I32, U8, U16, Record, cast_pointer, kernel
from dmhmm.formats.blob.layout import BASE_SECTION_COUNT, VERSION, Header, Section


class Subvector(Record):
    """One entry of the subvectors section: the leaf count and the table's shape."""

    leaves: Annotated[int, U16]
    columns: Annotated[int, U16]
    rows: int


class ConfidenceHeader(Record):
    """The start of the confidence section. The int16 weights follow."""

    speech_penalty_q4: int
    entry_beam_q4: int
    deficit_scale_q8: int
    unit_count: int


class WakeHeader(Record):
    """The start of the wake-word section. `count` entries follow, then their texts."""

    entry_node: int
    delay_frames: int
    count: int


class WakeEntry(Record):
    """One wake word. `text_offset` is from the start of the section."""

    label: int
    offset_q8: int
    text_offset: int


@kernel(inline=True)
def get_section_size(blob: U8, index: int) -> int:
    """Return the size in bytes: 0 for a section that the blob's version lacks."""
    if index >= BASE_SECTION_COUNT and cast_pointer(blob, I32)[Header.VERSION] < VERSION:
        return 0
    return cast_pointer(blob, I32)[Header.SECTIONS + 2 * index + 1]


@kernel(inline=True)
def get_section(blob: U8, index: int) -> U8:
    """Return a section that the blob's version has."""
    start = cast_pointer(blob, I32)[Header.SECTIONS + 2 * index]
    return blob[start : start + get_section_size(blob, index)]


@kernel(inline=True)
def get_setting(blob: U8, index: int) -> int:
    return cast_pointer(get_section(blob, Section.SETTINGS), I32)[index]


@kernel
def get_wake_entries(blob: U8) -> WakeEntry:
    header = cast_pointer(get_section(blob, Section.WAKE_WORDS), WakeHeader)
    return cast_pointer(header + 1, WakeEntry)
