"""The generated decoder compiles without warnings, and matches the host under sanitizers."""

import re
from dataclasses import replace

import numpy as np
import pytest

from dmhmm.decoder import Recognizer
from dmhmm.decoder.validate import validate
from dmhmm.formats.blob import pack_blob
from dmhmm.tools.firmware import TARGETS, build_firmware
from dmhmm.tools.firmware.c_source import generate_c_source
from dmhmm.tools.firmware.image import get_object_code
from dmhmm.tools.firmware.interface import C_FUNCTIONS
from dmhmm.trainer.frontend import quantize_front_end
from tests.decoder.blobs import make_random_blob, make_speech_samples
from tests.decoder.front_ends import make_network_front_end_parts
from tests.decoder.fuzzing import generate_mutants
from tests.tools.toolchains import CLANG, STRICT_C99, TEST_DATA, require_programs, run_command

RISCV_GCC = "riscv64-unknown-elf-gcc"
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("c99")
    (directory / "app.dmb").write_bytes(pack_blob(make_random_blob()))
    build_firmware(directory / "app.dmb", directory, target="c99")
    return directory


@pytest.fixture(scope="module")
def sanitized_decoder(source_directory):
    driver = TEST_DATA / "decode_blobs.c"
    flags = ["-std=c99", "-I.", *SANITIZERS]
    run_command(source_directory, "gcc", *flags, "dmhmm.c", driver, "-o", "decode")
    return source_directory / "decode"


def format_host_results(data, samples):
    status = validate(data, len(data))
    yield f"status {status}"
    if not status:
        recognizer = Recognizer(data)
        rate = 1 / recognizer.frame_seconds
        for result in recognizer.listen([samples]):
            words = (
                f"{word} {start * rate:.0f} {end * rate:.0f}" for word, start, end in result.words
            )
            yield " ".join([f"{round(result.confidence * 255)} {round(result.cost * 16)}", *words])


def assert_matches_host(decoder, blobs, samples, directory):
    samples.tofile(directory / "audio.raw")
    for index, data in enumerate(blobs):
        (directory / str(index)).write_bytes(data)
    lines = run_command(directory, decoder, "audio.raw", *map(str, range(len(blobs)))).splitlines()
    assert lines == [line for data in blobs for line in format_host_results(data, samples)]
    assert any(len(line.split()) > 2 for line in lines)


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(["gcc", "-O2"], marks=require_programs("gcc"), id="gcc"),
        pytest.param([*CLANG, "-O0"], id="clang"),
        pytest.param(
            ["xtensa-lx106-elf-gcc", "-Os", "-ffreestanding"],
            marks=require_programs("xtensa-lx106-elf-gcc"),
            id="xtensa",
        ),
        *(
            pytest.param(
                ["arm-none-eabi-gcc", level, "-mthumb", f"-mcpu={cpu}"],
                marks=require_programs("arm-none-eabi-gcc"),
                id=cpu,
            )
            for level, cpu in (("-Os", "cortex-m0"), ("-Og", "cortex-m4"))
        ),
    ],
)
def test_source_compiles_without_warnings(command, source_directory):
    run_command(source_directory, *command, *STRICT_C99, "-c", "dmhmm.c")


def test_source_has_no_floats_heap_or_mutable_globals():
    code = re.sub(r"(?s)/\*.*?\*/", "", generate_c_source()["dmhmm.c"])
    assert "dmhmm_feed(" in code
    assert not re.search(r"\b(float|double|malloc|alloca|goto)\b|\b\d+\.\d", code)
    assert set(re.findall(r"#include (\S+)", code)) == {'"dmhmm.h"', "<stdbool.h>", "<stdint.h>"}
    assert not re.search(r"(?m)^\s*static (?!const )[^(]*[=;]", code)


@require_programs("gcc")
def test_sanitized_source_matches_host_on_each_layout(sanitized_decoder, tmp_path):
    layouts = [{}, {"rows": None, "lists": True}, {"rows": 260}, {"components": 1}]
    blobs = [make_random_blob(tables=tables) for tables in layouts]
    blobs.append(make_random_blob(layered=True, endpoint_frames=2))
    blobs.append(replace(blobs[0], front_end=quantize_front_end(*make_network_front_end_parts())))
    blobs.append(make_random_blob(words=200, max_active=16))
    noise = np.random.default_rng(0).choice(np.int16([-32768, 32767]), 4000)
    samples = np.concatenate([make_speech_samples(3), np.zeros(16_000, np.int16), noise])
    assert_matches_host(sanitized_decoder, list(map(pack_blob, blobs)), samples, tmp_path)


@require_programs("gcc")
def test_sanitized_source_matches_host_on_corrupt_blobs(sanitized_decoder, tmp_path):
    blobs = list(generate_mutants(150, seed=4))
    assert_matches_host(sanitized_decoder, blobs, make_speech_samples(0.4), tmp_path)


@require_programs(RISCV_GCC)
@pytest.mark.parametrize(("target", "abi"), [("rv32imc", "ilp32"), ("rv32imfc", "ilp32f")])
def test_gnu_linker_accepts_riscv_object(target, abi, tmp_path):
    code = get_object_code(C_FUNCTIONS, TARGETS[target])
    assert b".riscv.attributes" not in code
    (tmp_path / "dmhmm.o").write_bytes(code)
    (tmp_path / "main.c").write_text(
        "void dmhmm_reset(void *); void _start(void) { dmhmm_reset(0); }"
    )
    flags = [f"-march={target}", f"-mabi={abi}", "-nostdlib", "-Wl,--fatal-warnings"]
    run_command(tmp_path, RISCV_GCC, *flags, "main.c", "dmhmm.o")
