"""The firmware is integer-only and bit-exact with the host on every target."""

import io
import re
from dataclasses import replace

import numpy as np
import pytest
import unicorn
from elftools.elf.elffile import ELFFile

from dmhmm.decoder import Recognizer
from dmhmm.decoder.compiler import (
    get_multiply_cycles,
    get_pointer_bytes,
    get_vector_bytes,
    has_dsp_instructions,
    kernel,
)
from dmhmm.decoder.validate import validate
from dmhmm.formats.audio import read_audio
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.blob.intents import unpack_intent_names
from dmhmm.formats.blob.status import StatusCode
from dmhmm.formats.corpus import read_corpus
from dmhmm.formats.errors import InputError
from dmhmm.tools.firmware import TARGETS, emulate, estimate_requirements
from dmhmm.tools.firmware.core import Core, EmulationError
from dmhmm.tools.firmware.cycles import TIMINGS, compute_instruction_cycles
from dmhmm.tools.firmware.device import Device
from dmhmm.tools.firmware.emulation import are_identical
from dmhmm.tools.firmware.image import get_object_code, link_image
from dmhmm.tools.firmware.interface import C_FUNCTIONS
from dmhmm.tools.firmware.targets import run_clang
from dmhmm.trainer.frontend import quantize_front_end
from tests.decoder.blobs import make_random_acoustics, make_random_blob, make_speech_samples
from tests.decoder.front_ends import make_network_front_end_parts, make_random_front_end_parts
from tests.decoder.fuzzing import generate_mutants

CORES = [name for name, target in TARGETS.items() if target.is_emulated]
INTEGER_HELPER = re.compile(r"__aeabi_uidiv(mod)?")


def build_image(core):
    return link_image(C_FUNCTIONS, TARGETS[core])


def assert_matches_host(device, host, samples, chunk):
    results = list(device.decode_stream(samples, chunk))
    assert are_identical(results, host.listen([samples]))
    return results


@pytest.mark.parametrize("core", CORES)
def test_library_imports_only_integer_helpers(core):
    table = ELFFile(io.BytesIO(get_object_code(C_FUNCTIONS, TARGETS[core]))).get_section_by_name(
        ".symtab"
    )
    shared = [symbol for symbol in table.iter_symbols() if symbol["st_info"]["bind"] != "STB_LOCAL"]
    needed = {symbol.name for symbol in shared if symbol["st_shndx"] == "SHN_UNDEF"}
    assert [name for name in needed if not INTEGER_HELPER.fullmatch(name)] == []
    assert {symbol.name for symbol in shared} - needed == set(C_FUNCTIONS)
    image_bytes = len(build_image(core).content)
    assert image_bytes <= 48 * 1024


@pytest.mark.parametrize("core", CORES)
def test_device_matches_host_for_any_chunk_size(core, tiny_blob_path, demo_corpus):
    device, host = (
        Device(build_image(core), tiny_blob_path.read_bytes()),
        Recognizer(tiny_blob_path),
    )
    first, second = read_corpus(demo_corpus / "test").utterances[:2]
    silence = np.zeros(host.sample_rate, np.int16)
    noise = np.random.default_rng(0).choice(np.int16([-32768, 32767]), len(silence))
    both = [first.read(host.sample_rate), silence, second.read(host.sample_rate)]
    results = assert_matches_host(device, host, np.concatenate(both), 997)
    assert [bool(result.words) for result in results] == [True, True]
    assert assert_matches_host(device, host, silence, 16_384) == []
    assert_matches_host(device, host, noise, 37)
    assert_matches_host(device, host, noise[:700], 1)


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("tables", [{}, {"rows": None, "lists": True}, {"rows": 260}])
def test_emulate_is_bit_exact_for_each_table_layout(core, tables):
    run = emulate(pack_blob(make_random_blob(tables=tables)), [make_speech_samples(1)], target=core)
    assert run.bit_exact
    assert run.results[0].words


@pytest.mark.parametrize("core", CORES)
def test_emulate_is_bit_exact_with_layers_and_one_component(core):
    blob = make_random_blob(tables={"components": 1}, layered=True, endpoint_frames=2)
    noise = np.random.default_rng(0).choice(np.int16([-32768, 32767]), 4000)
    run = emulate(pack_blob(blob), [make_speech_samples(1.5), noise], target=core)
    assert run.bit_exact
    assert run.results[0].words


def assert_front_end_is_bit_exact(front_end, core):
    """Decode speech, full-scale noise and the faintest noise, with one component a genone."""
    rng = np.random.default_rng(0)
    acoustics = make_random_acoustics(rng, front_end.leaf_counts, components=1)
    blob = replace(make_random_blob(), front_end=front_end, acoustics=acoustics)
    loud, faint = rng.choice(np.int16([-32768, 32767]), 4000), np.int16(rng.random(4000) < 0.02)
    run = emulate(pack_blob(blob), [np.r_[make_speech_samples(1), loud, faint]], target=core)
    assert run.bit_exact
    assert run.results[0].words


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("has_random_words", [False, True])
def test_emulate_is_bit_exact_with_a_network(core, has_random_words):
    """Random filters, scales and weights saturate the activations and overflow the sums."""
    front_end = quantize_front_end(*make_network_front_end_parts())
    table, start = front_end.network.copy(), 4
    for index in range(table[2] * has_random_words):
        inputs, outputs = table[start : start + 2]
        size = 2 * inputs * (index > 0) + outputs + inputs * outputs // 8
        table[start + 3 :][:size] = np.random.default_rng(index).integers(-(2**31), 2**31, size)
        start += 3 + size
    assert_front_end_is_bit_exact(replace(front_end, network=table), core)


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("subvector_count", [13, 40])
def test_emulate_is_bit_exact_with_scalar_subvectors(core, subvector_count):
    parts = make_random_front_end_parts(shapes=[(1, 3)] * subvector_count)
    assert_front_end_is_bit_exact(quantize_front_end(*parts), core)


@pytest.mark.parametrize("core", CORES)
def test_emulate_matches_host_on_wake_word_and_command(core, wake_blob_path, wake_stream, clips):
    run = emulate(wake_blob_path, [wake_stream], target=core)
    assert run.bit_exact
    assert run.results[0].wake_word == clips[0].text
    assert run.results[0].text == f"{clips[0].text} {clips[1].text}"
    assert run.results[0].intent
    rates = run.real_time.cycles_per_audio_second
    assert 0 < rates["idle"] < min(rates["waiting"], rates["decoding"])


def test_c_interface_disables_intents_and_checks_indices(tiny_blob_path, clips):
    device = Device(build_image("cortex-m3"), tiny_blob_path.read_bytes())

    def call_decoder(name, *arguments):
        return device.core.call_function(f"dmhmm_{name}", device.arena, *arguments)

    def read_string(name, index):
        address, text = call_decoder(name, index), b""
        while any(byte := device.core.read_memory(address + len(text), 1)):
            text += byte
        return text.decode()

    (result,) = device.decode_stream(clips[0].samples, 4000)
    names = unpack_intent_names(device.blob.search.intent_table)
    for function, expected in [("intent_name", names.intents), ("slot_name", names.slots)]:
        indices = range(-1, len(expected) + 1)
        assert [read_string(function, index) for index in indices] == ["", *expected, ""]
    assert read_string("value_name", len(names.values)) == read_string("wake_word_text", 0) == ""
    call_decoder("reset")
    assert (call_decoder("get_intent"), call_decoder("get_wake_word")) == (-1, -1)
    assert call_decoder("set_intent_enabled", len(names.intents), 0) == StatusCode.SETTING
    intent = names.intents.index(result.intent)
    assert call_decoder("set_intent_enabled", intent, 0) == StatusCode.OK
    assert not call_decoder("is_intent_enabled", intent)
    assert result.intent not in [r.intent for r in device.decode_stream(clips[0].samples, 4000)]
    assert call_decoder("set_intent_enabled", -1, 1) == StatusCode.OK
    assert list(device.decode_stream(clips[0].samples, 4000)) == [result]


def test_estimate_requirements_reaches_every_state(wake_blob_path):
    rates = estimate_requirements(wake_blob_path, "cortex-m3").cycles_per_audio_second
    assert 0 < rates["idle"] < rates["waiting"] < rates["decoding"]


def test_layers_are_skipped_during_silence():
    data = pack_blob(make_random_blob(layered=True))
    quiet, loud = (
        emulate(data, [samples]).function_instructions_per_audio_second.get("multiply_scalar", 0)
        for samples in (np.zeros(16_000, np.int16), make_speech_samples(1))
    )
    assert quiet == 0 < loud


@pytest.mark.parametrize("core", CORES)
def test_emulate_is_bit_exact_on_real_speech(core, corpora, tiny_blob_path):
    paths = sorted((corpora / "an4/wav/an4test_clstk").rglob("*.flac"))[::45]
    run = emulate(tiny_blob_path, paths, target=core, reject=False)
    host = Recognizer(tiny_blob_path, reject=False)
    assert run.bit_exact
    assert list(run.results) == [host.decode(read_audio(p, host.sample_rate)) for p in paths]
    assert any(result.words for result in run.results)


def test_emulation_json_keys_are_stable():
    record = emulate(pack_blob(make_random_blob()), [make_speech_samples(0.3)]).to_json_dict()
    assert list(record) == [
        "target",
        "audio_seconds",
        "instructions_per_audio_second",
        "stage_instructions_per_audio_second",
        "function_instructions_per_audio_second",
        "worst_frame_instructions",
        "worst_finish_instructions",
        "init_instructions",
        "ram_bytes",
        "arena_bytes",
        "stack_bytes",
        "code_bytes",
        "blob_bytes",
        "bit_exact",
        "cycles_per_audio_second",
        "worst_frame_cycles",
        "min_clock_hz",
        "clock_hz",
        "buffer_samples",
    ]
    assert set(record["stage_instructions_per_audio_second"]) == {
        "front end",
        "scoring",
        "search",
        "other",
    }


@kernel
def pack_target_description() -> int:
    packed = get_vector_bytes() << 8 | has_dsp_instructions()
    return (packed << 8 | get_multiply_cycles()) << 8 | get_pointer_bytes()


@pytest.mark.parametrize(
    ("target", "expected"),
    [("cortex-m0", 0x00_00_20_04), ("cortex-m4", 0x00_01_01_04), ("rv32imc", 0x00_00_01_04)],
)
def test_target_intrinsics_return_target_description(target, expected):
    core = Core(link_image({"describe": pack_target_description}, TARGETS[target]))
    assert core.call_function("describe") == expected
    assert pack_target_description() >> 24 == 16


def test_emulate_counts_are_consistent():
    data = pack_blob(make_random_blob())
    run = emulate(data, [make_speech_samples(1), np.zeros(0, np.int16)])
    stages, total = run.stage_instructions_per_audio_second, run.instructions_per_audio_second
    assert min(stages[name] for name in ("front end", "scoring", "search")) > stages["other"] > 0
    assert sum(run.function_instructions_per_audio_second.values()) == total
    assert total / 110 < run.worst_frame_instructions < total / 10
    assert run.arena_bytes == Recognizer(data).arena_bytes
    assert 100 < run.stack_bytes < 1024
    assert emulate(data, [np.zeros(0, np.int16)]).instructions_per_audio_second == 0


def test_inspect_target_estimates_clock_and_buffer(dmhmm, tiny_blob_path):
    arguments = ["inspect", tiny_blob_path, "--target", "cortex-m0"]
    (record,) = dmhmm(*arguments, "--json").records
    rates = record["cycles_per_audio_second"]
    assert rates["waiting"] is None
    assert 0 < rates["idle"] < rates["decoding"] <= record["min_clock_hz"] == record["clock_hz"]
    assert record["buffer_samples"] > 16_000 * record["worst_frame_cycles"] / record["clock_hz"]
    assert "below the minimum" in dmhmm(*arguments, "--clock", 1).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("APP --clock 48", "needs a target"),
        ("APP --target cortex-m0 --clock nan", "is not in"),
        ("APP --target arduino", "cannot be emulated"),
        ("english --target cortex-m0", "needs a blob"),
    ],
)
def test_inspect_rejects_invalid_estimate_options(arguments, message, dmhmm, tiny_blob_path):
    result = dmhmm("inspect", *(tiny_blob_path if a == "APP" else a for a in arguments.split()))
    assert result.status != 0
    assert message in result.err


@pytest.mark.parametrize(
    ("core", "instructions"),
    [
        ("cortex-m0", "ldr r0,[r1]=2;strb r0,[r1,r2]=2;push {r4,r5,lr}=4;muls r0,r1=1;bl .=2"),
        ("cortex-m3", "ldrsh r8,[r1],#2=2;pop {r4-r11}=9;mla r0,r1,r2,r3=2;mul r0,r8,r2=1"),
        ("cortex-m3", "udiv r0,r1,r2=12;smull r0,r1,r2,r3=5;ldrd r0,r1,[r2]=3;bl .=1"),
        ("rv32imc", "lw a0,0(a1)=2;lbu t0,1(a1)=2;sw a0,0(sp)=1;mulh a0,a1,a2=2;remu a0,a1,a2=34"),
    ],
)
def test_compute_instruction_cycles_classifies_assembler_output(core, instructions, tmp_path):
    for line, expected in (item.split("=") for item in instructions.split(";")):
        (tmp_path / "a.s").write_text(f"{line}\nnop\n")
        run_clang(TARGETS[core], "a.s", "a.o", tmp_path)
        elf = ELFFile(io.BytesIO((tmp_path / "a.o").read_bytes()))
        code, is_thumb = elf.get_section_by_name(".text").data(), TARGETS[core].is_arm
        cycles = compute_instruction_cycles(code, TIMINGS[core], is_thumb=is_thumb)
        assert cycles[0] == int(expected), line


@pytest.mark.parametrize("core", ["cortex-m0", "rv32imc"])
def test_block_counts_match_instruction_hook(core):
    device, steps = Device(build_image(core), pack_blob(make_random_blob())), []
    device.core._engine.hook_add(unicorn.UC_HOOK_CODE, lambda *_: steps.append(1))
    device.core._engine.ctl_flush_tb()
    device.core.clear_counts()
    list(device.decode_stream(make_speech_samples()[2000:2401], 401))
    assert device.core.instructions.sum() == len(steps) > 10_000


def test_emulated_m0_rejects_thumb2():
    with pytest.raises(EmulationError, match="INSN_INVALID"):
        Device(
            replace(build_image("cortex-m3"), target=TARGETS["cortex-m0"]),
            pack_blob(make_random_blob()),
        )


def test_core_detects_buffer_overrun():
    core, data = Core(build_image("cortex-m3")), pack_blob(make_random_blob())
    blob, needed = core.allocate_memory(len(data), data), Recognizer(data).arena_bytes
    assert (
        core.call_function("dmhmm_init", core.allocate_memory(needed), needed - 1, blob, len(data))
        == StatusCode.ARENA
    )
    with pytest.raises(EmulationError, match="UNMAPPED"):
        core.call_function("dmhmm_init", core.allocate_memory(needed // 2), needed, blob, len(data))


def test_device_matches_host_on_corrupt_blobs():
    firmware, samples, outcomes = build_image("cortex-m0"), make_speech_samples(0.3), set()
    for data in generate_mutants(80, seed=3):
        status = StatusCode(validate(data, len(data)))
        outcomes.add(status)
        if status:
            with pytest.raises(InputError, match=status.description):
                Device(firmware, data)
        else:
            device = Device(firmware, data)
            assert_matches_host(device, Recognizer(data), samples, 1600)
            assert device.core.measure_stack_bytes() < 1024
    assert StatusCode.OK in outcomes
    assert len(outcomes) > 5


@pytest.mark.parametrize(("target", "hint"), [("host", "dmhmm decode"), ("z80", "cortex-m0")])
def test_emulate_rejects_unsupported_targets(target, hint):
    with pytest.raises(InputError, match=hint):
        emulate(pack_blob(make_random_blob()), [], target=target)
