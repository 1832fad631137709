"""The firmware directory builds with standard toolchains and matches the host decoder."""

import re

import pytest

from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.corpus import read_corpus
from dmhmm.formats.errors import InputError
from dmhmm.tools.firmware import build_firmware
from dmhmm.tools.firmware.interface import C_FUNCTIONS
from tests.decoder.blobs import make_random_blob
from tests.tools.toolchains import STRICT, TEST_DATA, require_programs, run_command

SOFT_FLOAT_ROUTINE = re.compile(r"__aeabi_(c?[fd]|u?[il]2[fd])\w*|__\w+[sd]f\d?$", re.MULTILINE)


@pytest.fixture(scope="module")
def sentence(tiny_blob_path, demo_corpus):
    """Samples and result of a long sentence with slots that the host decodes correctly."""
    recognizer = Recognizer(tiny_blob_path)
    for utterance in read_corpus(demo_corpus / "test").utterances:
        samples = utterance.read(recognizer.sample_rate)
        result = recognizer.decode(samples)
        if result.text == " ".join(utterance.words) and len(result.slots.get("level", "")) > 9:
            return samples, result
    pytest.fail("the tiny model decodes no such sentence correctly")


@pytest.fixture
def other_blob(tmp_path):
    path = tmp_path / "other.dmb"
    path.write_bytes(pack_blob(make_random_blob()))
    return path


def assert_example_output(output, result):
    lines = output.splitlines()
    assert lines[0] == f"{result.text} (confidence {round(result.confidence * 255)})"
    assert f"  device: {result.slots['device']}" in lines


@require_programs("cmake", "arm-none-eabi-gcc", "qemu-system-arm")
@pytest.mark.parametrize(
    ("target", "board", "flags"),
    [
        ("cortex-m0", "mps2-an385", ""),
        ("cortex-m3", "mps2-an385", ""),
        ("cortex-m4", "mps2-an386", "-mfloat-abi=soft"),
        ("cortex-m4", "mps2-an386", "-mfloat-abi=hard -mfpu=fpv4-sp-d16"),
        ("cortex-m7", "mps2-an500", "-mfloat-abi=hard -mfpu=fpv5-d16"),
        ("cortex-m33", "mps2-an505", "-mfloat-abi=hard -mfpu=fpv5-sp-d16"),
    ],
)
def test_example_runs_in_qemu(
    target, board, flags, tiny_blob_path, sentence, tmp_path, monkeypatch
):
    build_firmware(tiny_blob_path, tmp_path, target=target)
    sentence[0].tofile(tmp_path / "audio.raw")
    monkeypatch.setenv("CFLAGS", f"{flags} -Wall -Wextra -Werror")
    monkeypatch.setenv("LDFLAGS", "-Wl,--fatal-warnings")
    run_command(tmp_path, "cmake", "-B", "build", "-DCMAKE_TOOLCHAIN_FILE=qemu.cmake")
    run_command(tmp_path, "cmake", "--build", "build")
    qemu = ["qemu-system-arm", "-M", board, "-nographic", "-semihosting"]
    assert_example_output(run_command(tmp_path, *qemu, "-kernel", "build/example"), sentence[1])
    assert not SOFT_FLOAT_ROUTINE.findall(
        run_command(tmp_path, "arm-none-eabi-nm", "build/example")
    )
    attributes = run_command(tmp_path, "arm-none-eabi-readelf", "-A", "build/example")
    assert ("Tag_ABI_VFP_args: VFP registers" in attributes) == ("hard" in flags)


@require_programs("riscv64-unknown-elf-gcc", "qemu-system-riscv32")
@pytest.mark.parametrize(
    ("target", "architecture", "abi"),
    [("rv32imc", "rv32imac", "ilp32"), ("rv32imfc", "rv32imafc", "ilp32f")],
)
def test_example_links_with_gnu_ld_and_runs_on_riscv(
    target, architecture, abi, tiny_blob_path, sentence, tmp_path
):
    build_firmware(tiny_blob_path, tmp_path, target=target)
    sentence[0].tofile(tmp_path / "audio.raw")
    flags = [f"-march={architecture}", f"-mabi={abi}", "-Wl,--fatal-warnings"]
    flags += ["--specs=picolibc.specs", "--oslib=semihost", "--crt0=hosted"]
    memory = {"flash": 0x8000_0000, "flash_size": 1 << 21, "ram": 0x8020_0000, "ram_size": 1 << 20}
    flags += [f"-Wl,--defsym=__{name}={value}" for name, value in memory.items()]
    sources = ["example.c", "app_blob.c", "libdmhmm.a"]
    run_command(tmp_path, "riscv64-unknown-elf-gcc", *flags, *sources)
    qemu = ["qemu-system-riscv32", "-M", "virt", "-bios", "none", "-nographic", "-kernel", "a.out"]
    console = ["-chardev", "file,id=log,path=log", "-semihosting-config", "enable=on,chardev=log"]
    run_command(tmp_path, *qemu, *console)
    assert_example_output((tmp_path / "log").read_text(), sentence[1])


@require_programs("cmake", "cc")
def test_cmake_project_builds_with_add_subdirectory(tiny_blob_path, sentence, tmp_path):
    build_firmware(tiny_blob_path, tmp_path / "a b", target="host")
    (tmp_path / "CMakeLists.txt").write_text(
        'cmake_minimum_required(VERSION 3.13)\nproject(mine C)\nadd_subdirectory("a b")\n'
        'add_executable(mine "a b/example.c")\ntarget_link_libraries(mine PRIVATE dmhmm app_blob)\n'
    )
    sentence[0].tofile(tmp_path / "input.raw")
    run_command(tmp_path, "cmake", "-B", "build")
    run_command(tmp_path, "cmake", "--build", "build")
    assert_example_output(run_command(tmp_path, "build/mine", "input.raw"), sentence[1])


@require_programs("cmake", "arm-none-eabi-gcc")
@pytest.mark.parametrize("target", ["cortex-m4", "c99"])
def test_cmake_sources_use_cpu_flags_of_application_target(target, other_blob, tmp_path):
    build_firmware(other_blob, tmp_path / "speech", target=target)
    (tmp_path / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.20)
        set(CMAKE_SYSTEM_NAME Generic)
        set(CMAKE_C_COMPILER arm-none-eabi-gcc)
        set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
        project(application C)
        set(flags -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16)
        add_subdirectory(speech)
        add_executable(application speech/example.c)
        target_compile_options(application PRIVATE ${flags})
        target_link_options(application PRIVATE ${flags} --specs=rdimon.specs)
        target_link_libraries(application PRIVATE dmhmm other_blob other_self_test)"""
    )
    run_command(tmp_path, "cmake", "-B", "build")
    run_command(tmp_path, "cmake", "--build", "build")
    attributes = run_command(tmp_path, "arm-none-eabi-readelf", "-A", "build/application")
    assert "Tag_ABI_VFP_args: VFP registers" in attributes


@require_programs("cc", "c++")
@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-std=c++11", "-xc++"]])
def test_c_interface_matches_python(compiler, tiny_blob_path, other_blob, sentence, tmp_path):
    for blob in (other_blob, tiny_blob_path):
        build_firmware(blob, tmp_path, target="host")
    sources = [TEST_DATA / "interface_check.c", "app_blob.c", "other_blob.c"]
    run_command(tmp_path, *compiler, *STRICT, "-I.", *sources, "-L.", "-ldmhmm", "-o", "check")
    samples, recognizer = sentence[0], Recognizer(tiny_blob_path)
    # The C program sets min_confidence to 0, which turns off the always-on search.
    result = Recognizer(tiny_blob_path, min_confidence=0).decode(samples)
    assert result.text == sentence[1].text
    recognizer.feed(samples[: len(samples) // 2])
    slots = [*result.slots, "lev", "levels"]
    frames = 1 / recognizer.frame_seconds
    assert run_command(tmp_path, "./check", *slots, feed=samples.tobytes()).splitlines() == [
        recognizer.partial().text,
        f"{result.text} {round(result.confidence * 255)} {round(result.cost * 16)}",
        *(f"{word} {start * frames:.0f} {end * frames:.0f}" for word, start, end in result.words),
        *(result.slots.get(slot, "") for slot in slots),
    ]


def test_library_is_independent_of_blob(tiny_blob_path, other_blob, tmp_path):
    build_firmware(tiny_blob_path, tmp_path / "a", target="rv32imc")
    build_firmware(other_blob, tmp_path / "b", target="rv32imc")
    for file in ("libdmhmm.a", "dmhmm.h"):
        assert (tmp_path / "a" / file).read_bytes() == (tmp_path / "b" / file).read_bytes()
    assert (tmp_path / "b/other_blob.bin").read_bytes() == other_blob.read_bytes()


def test_header_symbols_and_values_are_stable(other_blob, tmp_path):
    build_firmware(other_blob, tmp_path, target="rv32imc")
    header = (tmp_path / "dmhmm.h").read_text()
    functions = """validate arena_size init sample_rate frame_samples set feed partial finish reset
        get_result get_text get_slot get_word word_text word_slot get_wake_word wake_word_text
        get_listening_state get_intent get_value set_intent_enabled is_intent_enabled intent_name
        slot_name value_name get_token_count"""
    errors = """NOT_A_BLOB VERSION TRUNCATED CHECKSUM SECTIONS SETTING FRONT_END TABLES REDIRECT
        POOL_INDEX STATES GARBAGE GRAPH GRAPH_CYCLE SYMBOLS ARENA CONFIDENCE WAKE_WORDS INTENTS"""
    settings = """LANGUAGE_WEIGHT_Q4 WORD_PENALTY_Q4 BEAM_Q4 MAX_ACTIVE GARBAGE_PENALTY_Q4
        MIN_CONFIDENCE ENDPOINT_FRAMES GIVE_UP_FRAMES"""
    declared = re.findall(r"^\w.*\b(dmhmm_\w+)\(.*;$", header, re.M)
    assert declared == list(C_FUNCTIONS) == [f"dmhmm_{name}" for name in functions.split()]
    constants = re.findall(r"DMHMM_(\w+) (?:= )?(\d+)(?:,?$|,? +/\*)", header, re.M)
    assert {name: int(value) for name, value in constants} == {
        "OK": 0,
        "ERROR_POINTER": 64,
        "ERROR_SELF_TEST": 65,
        "WAKE_THRESHOLD": 19,
        **{f"VALUE_{name}": i for i, name in enumerate(["ABSENT", "NUMBER", "LISTED", "TEXT"])},
        "WAKE_TIMEOUT_FRAMES": 20,
        **{f"STATE_{name}": i for i, name in enumerate(["IDLE", "WAITING", "DECODING"])},
        **{f"ERROR_{name}": code for code, name in enumerate(errors.split(), 1)},
        **{name: index for index, name in enumerate(settings.split())},
    }


@pytest.mark.parametrize(
    ("stem", "name"),
    [('2 "Lights" *)', "app_2_lights"), ("свет", "app"), ("My-App.v2", "my_app_v2")],
)
def test_build_firmware_sanitizes_c_identifiers(stem, name, other_blob, tmp_path):
    build_firmware(other_blob.rename(tmp_path / f"{stem}.dmb"), tmp_path, target="cortex-m0")
    assert f"char {name}_blob[" in (tmp_path / f"{name}_blob.c").read_text()


def test_build_firmware_writes_nothing_on_error(other_blob, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("project(mine)")
    with pytest.raises(InputError, match=r"CMakeLists\.txt"):
        build_firmware(other_blob, tmp_path, target="cortex-m3")
    other_blob.write_bytes(other_blob.read_bytes()[:-8])
    with pytest.raises(InputError, match="truncated"):
        build_firmware(other_blob, tmp_path / "new", target="cortex-m3")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["CMakeLists.txt", "other.dmb"]
