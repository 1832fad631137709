"""Blob packing and validation."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from dmhmm.decoder import Recognizer, engine
from dmhmm.decoder.compiler import enable_checks
from dmhmm.decoder.validate import validate
from dmhmm.formats.blob import pack_blob, section_sizes, unpack_blob
from dmhmm.formats.blob.container import write_checksum
from dmhmm.formats.blob.graph import FIRST_WORD_LABEL, JUNCTION, WORD_END
from dmhmm.formats.blob.layout import Header, Section, Setting
from dmhmm.formats.blob.status import StatusCode
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import Symbol
from tests.decoder.blobs import encode_graph, make_random_blob
from tests.decoder.fuzzing import run_fuzzer


@pytest.fixture(scope="module")
def data():
    return pack_blob(make_random_blob())


def pack_with_search_fields(**fields):
    blob = make_random_blob()
    return pack_blob(replace(blob, search=replace(blob.search, **fields)))


@pytest.mark.parametrize(
    ("tables", "index_bytes"), [({"rows": 256}, 1), ({"rows": 257}, 2), ({"rows": None}, 0)]
)
def test_pack_blob_round_trips(tables, index_bytes):
    symbols = (Symbol("να", ("a", "b")), *(Symbol(f"w{i}") for i in range(11)))
    blob = make_random_blob(tables={"lists": True, **tables}, symbols=symbols, word_penalty_q4=-5)
    data = pack_blob(blob)
    np.testing.assert_equal(asdict(unpack_blob(data)), asdict(blob))
    assert validate(data, len(data)) == StatusCode.OK
    sizes = section_sizes(data)
    assert sum(sizes.values()) == len(data)
    assert sizes["pool_index"] == index_bytes * 25 * 8 * 5


def test_validate_rejects_truncation_and_changed_bytes(data):
    with enable_checks():
        assert all(validate(data[:size], size) for size in range(0, len(data), 3))
    for offset in range(len(data)):
        assert validate(data[:offset] + bytes([data[offset] ^ 16]) + data[offset + 1 :], len(data))


@pytest.mark.parametrize(
    ("section", "status"),
    [
        (Section.SETTINGS, StatusCode.SETTING),
        (Section.FRONT_END, StatusCode.FRONT_END),
        (Section.SUBVECTORS, StatusCode.TABLES),
        (Section.REDIRECTS, StatusCode.REDIRECT),
        (Section.POOL_INDEX, StatusCode.POOL_INDEX),
        (Section.GENONES, StatusCode.STATES),
        (Section.GARBAGE, StatusCode.GARBAGE),
        (Section.GRAPH, StatusCode.GRAPH),
        (Section.SYMBOL_INDEX, StatusCode.SYMBOLS),
    ],
)
def test_validate_identifies_corrupt_section(data, section, status):
    words = np.frombuffer(data, "<i4").copy()
    words[words[Header.SECTIONS + 2 * section] // 4] = 0x7F7F7F7F
    with pytest.raises(InputError, match=status.description):
        Recognizer(write_checksum(words.tobytes()))


@pytest.mark.parametrize(
    ("nodes", "status"),
    [
        ([(JUNCTION, 0, False, [(0, 0)])], StatusCode.GRAPH_CYCLE),
        ([(JUNCTION, 0, True, []), (WORD_END, 0, False, [(0, 9)])], StatusCode.GRAPH_CYCLE),
        ([(40, 0, True, [])], StatusCode.GRAPH),
        ([(0, FIRST_WORD_LABEL + 12, True, [])], StatusCode.GRAPH),
        ([(39, FIRST_WORD_LABEL + 11, True, [(0, 0)])], StatusCode.OK),
    ],
)
def test_validate_checks_graph(nodes, status):
    data = pack_with_search_fields(graph=encode_graph(nodes))
    assert validate(data, len(data)) == status


def test_read_blob_error_names_file_and_cause(data, tmp_path):
    path = tmp_path / "app.dmb"
    with pytest.raises(InputError, match=r"app\.dmb: No such file"):
        Recognizer(path)
    for content, status in [
        (b"", StatusCode.NOT_A_BLOB),
        (data[:4] + b"\4" + data[5:], StatusCode.VERSION),
        (data[:-8], StatusCode.TRUNCATED),
        (data[:-8] + bytes(8), StatusCode.CHECKSUM),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=rf"app\.dmb: {status.description}"):
            Recognizer(path)
        with pytest.raises(InputError, match=status.description):
            unpack_blob(content)


def test_pack_blob_rejects_out_of_range_values():
    with pytest.raises(InputError, match=r"(?s)beam_q4 is 20000.*max_active is 2:"):
        pack_with_search_fields(beam_q4=20000, max_active=2)
    with pytest.raises(InputError, match="NUL"):
        pack_with_search_fields(symbols=(Symbol("a\0b"),))


def test_engine_rejects_small_arena_and_invalid_setting(data):
    size = engine.get_arena_size(data)
    arena = np.zeros(size, np.uint8)
    assert engine.init_arena(arena, size - 1, data, len(data)) == StatusCode.ARENA
    assert engine.init_arena(arena, size, data, len(data)) == StatusCode.OK
    assert engine.set_setting(arena, Setting.BEAM_Q4, 0) == StatusCode.SETTING
    assert engine.set_setting(arena, Setting.STATES, 9) == StatusCode.SETTING
    assert engine.set_setting(arena, Setting.MAX_ACTIVE, 201) == StatusCode.ARENA
    assert engine.set_setting(arena, Setting.MAX_ACTIVE, 16) == StatusCode.OK


def test_valid_mutants_pass_kernel_checks():
    status_counts = run_fuzzer(1000)
    assert status_counts[StatusCode.OK] > 100
    assert len(status_counts) > 10
    for status in StatusCode.CONFIDENCE, StatusCode.WAKE_WORDS, StatusCode.INTENTS:
        assert status_counts[status] > 0
