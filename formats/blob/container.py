"""Blob serialization. Index validation is the decoder's responsibility."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dmhmm.formats.blob import layout, spotting
from dmhmm.formats.blob.contents import AcousticTables, Blob, SearchNetwork
from dmhmm.formats.blob.front_end import pack_front_end, unpack_front_end
from dmhmm.formats.blob.graph import MAX_STATES, NODE_BIT, STATE_MASK
from dmhmm.formats.blob.layout import CRC_START, HEADER_BYTES, Header, Section, Setting
from dmhmm.formats.blob.status import StatusCode
from dmhmm.formats.errors import InputError, raise_if_errors
from dmhmm.formats.language.acceptor import Symbol

#: The settings that `SearchNetwork` stores, each in the field with its external name.
_SEARCH_SETTINGS = list(Setting)[: Setting.SILENCE_STATES + 1]
_SEARCH_SETTINGS += list(Setting)[layout.BASE_SETTING_COUNT :]


def pack_blob(blob: Blob) -> bytes:
    """Serialize `blob`. Raise InputError if a setting or a count exceeds the format's limits."""
    settings = _collect_settings(blob)
    errors = [
        f"{setting.external_name} is {value}: expected {setting.limits[0]} to {setting.limits[1]}"
        for setting, value in settings.items()
        if not setting.limits[0] <= value <= setting.limits[1]
    ]
    raise_if_errors("Settings exceed the limits of a blob (q4 is in 1/16):", errors)
    acoustics, search = blob.acoustics, blob.search
    pairs = zip(acoustics.redirects, acoustics.tables, strict=True)
    shapes = [(len(redirect), *table.shape) for redirect, table in pairs]
    texts = [_encode_symbol(symbol) for symbol in search.symbols]
    version = _select_version(blob)
    section_count, setting_count = _get_counts(version)
    sections = {
        Section.SETTINGS: _to_bytes([settings[key] for key in Setting][:setting_count], "<i4"),
        Section.FRONT_END: pack_front_end(blob.front_end),
        Section.SUBVECTORS: np.array(shapes, layout.SUBVECTOR_DTYPE).tobytes(),
        Section.REDIRECTS: b"".join(_to_bytes(redirect, "u1") for redirect in acoustics.redirects),
        Section.TABLES: b"".join(_to_bytes(table, "u1") for table in acoustics.tables),
        Section.GENONES: _to_bytes(acoustics.genones, "<u2"),
        Section.WEIGHTS: _to_bytes(acoustics.weights, "u1"),
        Section.TRANSITIONS: _to_bytes(acoustics.transitions, "u1"),
        Section.GARBAGE: _to_bytes(search.garbage, "<u2"),
        Section.GRAPH: _to_bytes(search.graph, "<u4"),
        Section.SYMBOL_INDEX: _to_bytes(np.cumsum([0, *map(len, texts)])[:-1], "<u4"),
        Section.SYMBOLS: b"".join(texts),
        Section.CONFIDENCE: spotting.pack_confidence(search.confidence),
        Section.WAKE_WORDS: spotting.pack_wake_table(search.wake_table),
        Section.INTENTS: search.intent_table,
    }
    if acoustics.pool_index is not None:
        group = min(settings[Setting.COMPONENTS], layout.COMPONENT_GROUP_SIZE)
        groups = acoustics.pool_index.reshape(-1, group, len(acoustics.tables)).swapaxes(1, 2)
        sections[Section.POOL_INDEX] = _to_bytes(groups, f"<u{settings[Setting.INDEX_BYTES]}")
    if acoustics.mixture_lists is not None:
        bits = np.packbits(acoustics.mixture_lists, bitorder="little")
        sections[Section.MIXTURE_LISTS] = bits.tobytes()

    header_bytes = CRC_START + 8 * section_count
    data = bytearray(header_bytes)
    extents: list[int] = []
    for section in list(Section)[:section_count]:
        content = sections.get(section, b"")
        extents += len(data), len(content)
        data += content + bytes(-len(content) % layout.ALIGNMENT)
    data[:header_bytes] = _to_bytes([layout.MAGIC, version, len(data), 0, *extents], "<u4")
    return write_checksum(data)


def unpack_blob(data: bytes) -> Blob:
    """Deserialize a blob. Most of the arrays are views of `data`."""
    sections = _split_sections(data)
    values = sections[Section.SETTINGS].view("<i4").tolist()
    settings: dict[Setting, Any] = {key: values[key] if key < len(values) else 0 for key in Setting}
    text = sections[Section.SYMBOLS].tobytes()
    starts = sections[Section.SYMBOL_INDEX].view("<u4").tolist()
    garbage_shape = settings[Setting.GARBAGE_PHONES], settings[Setting.GARBAGE_POSITIONS]
    search = SearchNetwork(
        graph=sections[Section.GRAPH].view("<u4"),
        symbols=tuple(_decode_symbol(text, start) for start in starts),
        garbage=sections[Section.GARBAGE].view("<u2").reshape(garbage_shape),
        confidence=spotting.unpack_confidence(sections[Section.CONFIDENCE]),
        wake_table=spotting.unpack_wake_table(sections[Section.WAKE_WORDS]),
        intent_table=sections[Section.INTENTS].tobytes(),
        **{setting.external_name: settings[setting] for setting in _SEARCH_SETTINGS},
    )
    front_end = unpack_front_end(sections[Section.FRONT_END].tobytes())
    return Blob(front_end, _read_acoustics(sections, settings), search)


def section_sizes(data: bytes) -> dict[str, int]:
    """Return the size in bytes of each section and of "header" (which includes all padding)."""
    sizes = {key.external_name: len(content) for key, content in _split_sections(data).items()}
    return {"header": len(data) - sum(sizes.values()), **sizes}


def write_checksum(data: bytes | bytearray) -> bytes:
    """Return a copy of `data` with the header's CRC-32 recomputed."""
    covered = bytes(data[CRC_START:])
    return bytes(data[: 4 * Header.CRC]) + _to_bytes(zlib.crc32(covered), "<u4") + covered


def format_blob_error(status: StatusCode, source: object = "the blob") -> InputError:
    """Return the InputError that describes `status` for the blob named `source`."""
    return InputError(f"Cannot use {source}: {status.description}. Rerun `dmhmm export`.")


def _select_version(blob: Blob) -> int:
    """Return the lowest format version that can hold `blob`."""
    search = blob.search
    if search.confidence or search.wake_table or search.intent_table:
        return layout.VERSION
    has_layers = len(blob.front_end.layers) or blob.acoustics.weights.shape[1] == 1
    version = layout.LAYERS_VERSION if has_layers else layout.FIRST_VERSION
    return max(version, blob.front_end.format_version)


def _get_counts(version: int) -> tuple[int, int]:
    """Return the number of sections and of settings in format `version`."""
    if version < layout.VERSION:
        return layout.BASE_SECTION_COUNT, layout.BASE_SETTING_COUNT
    return layout.SECTION_COUNT, layout.SETTING_COUNT


def _to_bytes(values: ArrayLike, dtype: str) -> bytes:
    return np.asarray(values, dtype).tobytes()


def _collect_settings(blob: Blob) -> dict[Setting, int]:
    acoustics, search = blob.acoustics, blob.search
    states, components = acoustics.weights.shape
    if components > 1 and components % (multiple := layout.COMPONENT_GROUP_SIZE):
        raise InputError(f"components is {components}: expected 1 or a multiple of {multiple}")
    max_pool_rows = max(table.shape[1] for table in acoustics.tables)
    nodes = search.graph[search.graph >> NODE_BIT == 1]
    emitting = int(np.count_nonzero(nodes & STATE_MASK < MAX_STATES))
    return {
        **{setting: int(getattr(search, setting.external_name)) for setting in _SEARCH_SETTINGS},
        Setting.STATES: states,
        Setting.GENONES: acoustics.genone_count,
        Setting.COMPONENTS: components,
        Setting.INDEX_BYTES: 0 if acoustics.pool_index is None else 1 + (max_pool_rows > 256),
        Setting.GARBAGE_PHONES: search.garbage.shape[0],
        Setting.GARBAGE_POSITIONS: search.garbage.shape[1] if search.garbage.size else 0,
        Setting.EMITTING_NODES: emitting,
        Setting.NON_EMITTING_NODES: len(nodes) - emitting,
        Setting.SYMBOLS: len(search.symbols),
    }


def _encode_symbol(symbol: Symbol) -> bytes:
    names = symbol.word, *symbol.slots
    if not all(name and "\0" not in name for name in names):
        raise InputError(f"Word or slot name is empty or contains NUL: {names}. Remove it.")
    return "\0".join(names).encode() + b"\0\0"


def _decode_symbol(text: bytes, start: int) -> Symbol:
    word, *slots = text[start : text.index(b"\0\0", start)].decode(errors="replace").split("\0")
    return Symbol(word, tuple(slots))


def _split_sections(data: bytes) -> dict[Section, NDArray[np.uint8]]:
    header = np.frombuffer(data[:HEADER_BYTES].ljust(HEADER_BYTES), "<u4").tolist()
    if header[Header.MAGIC] != layout.MAGIC:
        raise format_blob_error(StatusCode.NOT_A_BLOB)
    if not layout.FIRST_VERSION <= header[Header.VERSION] <= layout.VERSION:
        raise format_blob_error(StatusCode.VERSION)
    if header[Header.SIZE] > len(data):
        raise format_blob_error(StatusCode.TRUNCATED)
    if header[Header.CRC] != zlib.crc32(memoryview(data)[CRC_START : header[Header.SIZE]]):
        raise format_blob_error(StatusCode.CHECKSUM)
    extents = np.reshape(header[Header.SECTIONS :], (-1, 2))
    extents[_get_counts(header[Header.VERSION])[0] :] = 0
    return {
        section: np.frombuffer(data, np.uint8, size, offset)
        for section, (offset, size) in zip(Section, extents, strict=True)
    }


def _read_acoustics(
    sections: Mapping[Section, NDArray[np.uint8]], settings: Mapping[Setting, int]
) -> AcousticTables:
    shapes = sections[Section.SUBVECTORS].view(layout.SUBVECTOR_DTYPE)
    leaves, columns, rows = (shapes[name].astype(int) for name in ("leaves", "columns", "rows"))
    tables = np.split(sections[Section.TABLES], np.cumsum(columns * rows)[:-1])
    pool_index = mixture_lists = None
    if width := settings[Setting.INDEX_BYTES]:
        group = min(settings[Setting.COMPONENTS], layout.COMPONENT_GROUP_SIZE)
        groups = sections[Section.POOL_INDEX].view(f"<u{width}").reshape(-1, len(shapes), group)
        pool_index = groups.swapaxes(1, 2).reshape(-1, len(shapes)).astype(np.uint16)
    if len(sections[Section.MIXTURE_LISTS]):
        shape = columns[0], settings[Setting.GENONES], settings[Setting.COMPONENTS]
        bits = np.unpackbits(sections[Section.MIXTURE_LISTS], bitorder="little")
        mixture_lists = bits[: np.prod(shape)].astype(bool).reshape(shape)
    return AcousticTables(
        redirects=tuple(np.split(sections[Section.REDIRECTS], np.cumsum(leaves)[:-1])),
        tables=tuple(table.reshape(n, -1) for table, n in zip(tables, columns, strict=True)),
        pool_index=pool_index,
        genones=sections[Section.GENONES].view("<u2"),
        weights=sections[Section.WEIGHTS].reshape(settings[Setting.STATES], -1),
        transitions=sections[Section.TRANSITIONS].reshape(-1, 2),
        mixture_lists=mixture_lists,
    )
