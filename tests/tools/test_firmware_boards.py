"""The packages of C source. Their examples run on the host, against mocks of the SDKs."""

import json
import re
import shutil

import kconfiglib
import numpy as np
import pytest
import soundfile
import yaml

from dmhmm.decoder import Recognizer
from dmhmm.formats.errors import InputError
from dmhmm.tools.firmware import build_firmware
from dmhmm.tools.firmware.literals import format_c_string
from tests.tools.toolchains import (
    STRICT,
    TEST_DATA,
    apply_converter,
    require_programs,
    run_command,
)

pytestmark = require_programs("cc", "c++")

MOCKS = TEST_DATA / "sdk_mocks"
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
SELF_TEST_MAIN = """#include <stdio.h>
#include "dmhmm.h"
#include "app_blob.h"
static uint32_t arena[(APP_ARENA_BYTES + 3) / 4];
int main(void) { return puts(dmhmm_describe(app_self_test(arena, sizeof arena))) < 0; }
"""
ARDUINO_PLATFORM = """name=Host
version=1.0.0
flags=-c -MMD {includes} "{source_file}" -o "{object_file}"
recipe.c.o.pattern=cc {flags}
recipe.cpp.o.pattern=c++ {flags}
recipe.preproc.macros=c++ -w -x c++ -E -CC {includes} "{source_file}" -o "{preprocessed_file_path}"
recipe.ar.pattern=ar rcs "{archive_file_path}" "{object_file}"
recipe.c.combine.pattern=c++ {object_files} "{build.path}/{archive_file}" -o "{build.path}/a"
"""


@pytest.fixture(scope="module")
def packages(wake_blob_path, tmp_path_factory):
    """A directory with each package, and `objects/` compiled from the sources that they share."""
    directory = tmp_path_factory.mktemp("packages")
    for target in ("c99", "arduino", "esp-idf", "zephyr"):
        build_firmware(wake_blob_path, directory / target, target=target)
    (directory / "objects").mkdir()
    sources = sorted((directory / "arduino/src").glob("*.c"))
    run_command(directory / "objects", "cc", "-std=c99", *WARNINGS, "-c", *sources)
    for source in sources:
        for other in ("c99", "esp-idf/src", "zephyr/src"):
            assert source.read_bytes().endswith((directory / other / source.name).read_bytes())
    return directory


def format_expected_lines(wake_blob_path, samples):
    return [
        f"wake word: {result.wake_word}"
        if result.wake_word
        else f"{result.text or '[rejected]'} (confidence {round(result.confidence * 255)})"
        for result in Recognizer(wake_blob_path).listen([samples])
    ]


def assert_example_matches_host(program, wake_blob_path, wake_stream, gain):
    samples = wake_stream // gain
    output = run_command(program.parent, program, feed=samples.tobytes())
    lines = [line for line in output.splitlines() if not line.startswith(("  ", "Self-test: succ"))]
    expected = format_expected_lines(wake_blob_path, apply_converter(samples, gain))
    assert lines == ["Starting the decoder: success", *expected]
    assert expected[0].startswith("wake word: ")
    assert "\n  intent " in output
    return output


def link_example(packages, target, directory, compiler, *arguments):
    includes = [f"-I{path}" for path in (MOCKS, packages / target / "src", directory)]
    mock_flags = ["-DMOCK_ESP_IDF"] if target == "esp-idf" else []
    run_command(directory, "cc", *mock_flags, "-c", MOCKS / "microphone.c")
    objects = ["-xnone", "microphone.o", *(packages / "objects").iterdir()]
    run_command(directory, compiler, *WARNINGS, *includes, *arguments, *objects, "-o", "example")
    return directory / "example"


def configure_with_cmake(directory, package, sdk_functions):
    """Return the compile command of each file that `package` adds to a mock SDK's build."""
    (directory / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(sdk C)\n{sdk_functions}\n"
        f'add_subdirectory("{package}" package)\n'
    )
    run_command(directory, "cmake", "-B", "build", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
    entries = json.loads((directory / "build/compile_commands.json").read_text())
    return {entry["file"].rpartition("/")[2]: entry["command"].split() for entry in entries}


def test_c99_example_matches_host(packages, wake_blob_path, wake_stream, tmp_path):
    wake_stream.tofile(tmp_path / "input.raw")
    run_command(tmp_path, "cc", "-std=c99", *WARNINGS, *(packages / "c99").glob("*.c"))
    lines = run_command(tmp_path, "./a.out", "input.raw").splitlines()
    assert [line for line in lines if line[0] != " "] == format_expected_lines(
        wake_blob_path, wake_stream
    )


@pytest.mark.parametrize(
    ("sketch", "architecture", "gain"),
    [("I2SMicrophone", "ESP32", 8), ("I2SMicrophone", "RP2040", 8), ("PDMMicrophone", "MBED", 1)],
)
def test_arduino_example_matches_host(
    sketch, architecture, gain, packages, wake_blob_path, wake_stream, tmp_path
):
    source = packages / f"arduino/examples/{sketch}/{sketch}.ino"
    flags = ["-std=gnu++11", f"-DARDUINO_ARCH_{architecture}", "-includeArduino.h", "-xc++", source]
    program = link_example(packages, "arduino", tmp_path, "c++", *flags)
    assert_example_matches_host(program, wake_blob_path, wake_stream, gain)


@require_programs("arduino-builder", "arduino-ctags")
def test_arduino_builder_builds_library_examples(packages, wake_blob_path, wake_stream, tmp_path):
    platform = tmp_path / "hardware/test/host"
    shutil.copytree(MOCKS, platform / "cores/mock")
    ctags = '"arduino-ctags" -u --language-force=c++ -f - --c++-kinds=svpf --fields=KSTtzns'
    (platform / "platform.txt").write_text(
        f'{ARDUINO_PLATFORM}tools.ctags.pattern={ctags} --line-directives "{{source_file}}"\n'
    )
    (platform / "boards.txt").write_text("pc.name=PC\npc.build.core=mock\npc.build.board=PC\n")
    shutil.copytree(packages / "arduino", tmp_path / "libraries/speech")
    (tmp_path / "build").mkdir()
    options = ["-hardware", "hardware", "-tools", "hardware", "-libraries", "libraries"]
    options += ["-fqbn", "test:host:pc", "-build-path", tmp_path / "build"]
    sketch = "libraries/speech/examples/PDMMicrophone/PDMMicrophone.ino"
    assert "WARNING" not in run_command(tmp_path, "arduino-builder", *options, sketch).upper()
    assert_example_matches_host(tmp_path / "build/a", wake_blob_path, wake_stream, 1)


def test_arduino_self_test_example_passes(packages, tmp_path):
    source = packages / "arduino/examples/SelfTest/SelfTest.ino"
    link_example(packages, "arduino", tmp_path, "c++", "-includeArduino.h", "-xc++", source)
    assert run_command(tmp_path, "./example") == "Self-test: success; 0 ms for 1550 ms of audio\n"


@pytest.mark.parametrize("is_pdm", [False, True])
def test_esp_idf_example_matches_host(is_pdm, packages, wake_blob_path, wake_stream, tmp_path):
    main = packages / "esp-idf/examples/microphone/main"
    (tmp_path / "Kconfig").write_text(
        f'config IDF_TARGET_ESP32S3\n\tdef_bool y\nsource "{main}/Kconfig.projbuild"\n'
    )
    configuration = kconfiglib.Kconfig(str(tmp_path / "Kconfig"))
    configuration.syms["MICROPHONE_PDM"].set_value("y" if is_pdm else "n")
    configuration.write_autoconf(str(tmp_path / "sdkconfig.h"))
    assert ("MICROPHONE_PDM" in (tmp_path / "sdkconfig.h").read_text()) == is_pdm
    program = link_example(packages, "esp-idf", tmp_path, "cc", main / "main.c")
    assert "Self-test: success" in assert_example_matches_host(
        program, wake_blob_path, wake_stream, 8
    )


@require_programs("cmake")
def test_esp_idf_component_registers_sources(packages, tmp_path):
    register = """macro(idf_component_register)
        cmake_parse_arguments(COMPONENT "" "" "SRC_DIRS;INCLUDE_DIRS" ${ARGN})
        file(GLOB sources ${COMPONENT_SRC_DIRS}/*.c)
        set(COMPONENT_LIB component)
        add_library(component ${sources})
        endmacro()"""
    commands = configure_with_cmake(tmp_path, packages / "esp-idf", register)
    assert set(commands) == {"dmhmm.c", "app_blob.c", "app_self_test.c"}
    assert "-O2" in commands["dmhmm.c"]
    manifest = yaml.safe_load((packages / "esp-idf/idf_component.yml").read_text())
    assert re.fullmatch(r"\d+\.\d+\.\d+", manifest["version"])


def test_zephyr_sample_matches_host(packages, wake_blob_path, wake_stream, tmp_path):
    module = yaml.safe_load((packages / "zephyr/zephyr/module.yml").read_text())
    configuration = kconfiglib.Kconfig(str(packages / "zephyr" / module["build"]["kconfig"]))
    configuration.load_config(str(packages / "zephyr/samples/microphone/prj.conf"))
    configuration.write_autoconf(str(tmp_path / "autoconf.h"))
    source = packages / "zephyr/samples/microphone/src/main.c"
    program = link_example(packages, "zephyr", tmp_path, "cc", "-includeautoconf.h", source)
    assert "Self-test: success" in assert_example_matches_host(
        program, wake_blob_path, wake_stream, 8
    )


@require_programs("cmake")
@pytest.mark.parametrize("is_enabled", [False, True])
def test_zephyr_module_follows_kconfig_options(is_enabled, packages, tmp_path):
    functions = f"""set(CONFIG_DMHMM y)
        set(CONFIG_DMHMM_SELF_TEST {is_enabled})
        set(CONFIG_DMHMM_OPTIMIZE_FOR_SPEED {is_enabled})"""
    for name, command in [
        ("include_directories", "include_directories("),
        ("library_named", "add_library("),
        ("library_sources", "target_sources(dmhmm PRIVATE "),
        ("library_compile_options", "target_compile_options(dmhmm PRIVATE "),
    ]:
        functions += f"\nmacro(zephyr_{name})\n{command}${{ARGN}})\nendmacro()"
    commands = configure_with_cmake(tmp_path, packages / "zephyr", functions)
    assert set(commands) - {"app_self_test.c"} == {"dmhmm.c", "app_blob.c"}
    assert ("app_self_test.c" in commands) == ("-O2" in commands["dmhmm.c"]) == is_enabled


@require_programs("xtensa-lx106-elf-gcc", "qemu-system-xtensa")
def test_self_test_passes_on_xtensa(packages, tmp_path):
    directory = packages / "arduino/src"
    flags = ["-Os", "-mlongcalls", "-mtext-section-literals", "-nostartfiles", f"-I{directory}"]
    sources = [TEST_DATA / "xtensa_self_test.c", *directory.glob("*.c"), "-Wl,-Ttext=0x60000000"]
    run_command(tmp_path, "xtensa-lx106-elf-gcc", *WARNINGS, *flags, *sources)
    options = ["-M", "sim", "-cpu", "lx106", "-nographic", "-semihosting"]
    options += ["-device", "loader,file=a.out,cpu-num=0"]
    run_command(tmp_path, "qemu-system-xtensa", *options)  # the exit status is the self-test's


def run_self_test(packages, directory, source):
    (directory / "main.c").write_text(SELF_TEST_MAIN)
    (directory / "app_self_test.c").write_text(source)
    objects = [packages / "objects" / name for name in ("dmhmm.o", "app_blob.o")]
    run_command(directory, "cc", "-std=c99", *STRICT, "main.c", "app_self_test.c", *objects)
    return run_command(directory, "./a.out")


def test_self_test_detects_each_difference(packages, wake_blob_path, wake_stream, tmp_path):
    soundfile.write(tmp_path / "clip.wav", wake_stream[:-20_000], 16_000)
    build_firmware(wake_blob_path, tmp_path, target="c99", self_test=tmp_path / "clip.wav")
    source = (tmp_path / "app_self_test.c").read_text()
    assert run_self_test(packages, tmp_path, source) == "success\n"
    for pattern, replacement in [
        (r"(TOKEN_COUNT \d+)", r"\1 + 1"),
        (r"RESULT_COUNT (\d+)", r"RESULT_COUNT (\1 + 1)"),
        (r'(\{"\w[^"]*)"', r'\1s"'),
        (r'(\{"\w[^"]*", \d+)', r"\1 + 1"),
        (r'(\{"\w[^}]*)', r"\1 + 1"),
    ]:
        changed = re.sub(pattern, replacement, source, count=1)
        assert "differs" in run_self_test(packages, tmp_path, changed), pattern


@pytest.mark.parametrize(("seconds", "message"), [(1, "accepts no"), (31, "exceeds")])
def test_build_firmware_rejects_unusable_self_test_clip(seconds, message, wake_blob_path, tmp_path):
    soundfile.write(tmp_path / "clip.wav", np.zeros(seconds * 16_000, np.int16), 16_000)
    with pytest.raises(InputError, match=message):
        build_firmware(
            wake_blob_path, tmp_path / "output", target="c99", self_test=tmp_path / "clip.wav"
        )
    assert not (tmp_path / "output").exists()


def test_format_c_string_round_trips_through_compiler(tmp_path):
    text = 'a"b\\n??/ */ é1\n%s'
    main = f"#include <stdio.h>\nint main(void) {{ fputs({format_c_string(text)}, stdout); }}\n"
    run_command(tmp_path, "cc", "-std=c99", *STRICT, "-xc", "-", feed=main.encode())
    assert run_command(tmp_path, "./a.out") == text


@pytest.mark.parametrize("target", ["c99", "arduino", "esp-idf", "zephyr"])
def test_build_firmware_overwrites_its_own_package(target, packages, wake_blob_path):
    paths = build_firmware(wake_blob_path, packages / target, target=target)
    assert set(paths) == {path for path in (packages / target).rglob("*") if path.is_file()}
