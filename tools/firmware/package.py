"""Writes the firmware directory: the decoder, the blob, build files and examples."""

import re
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from string import Template

from dmhmm.decoder import engine, read_blob
from dmhmm.formats.blob import unpack_blob
from dmhmm.formats.blob.layout import SETTING_RANGES
from dmhmm.formats.errors import InputError, combine_errors
from dmhmm.formats.files import atomic_write
from dmhmm.tools.firmware.c_source import generate_c_source
from dmhmm.tools.firmware.enums import format_enums
from dmhmm.tools.firmware.image import get_object_code
from dmhmm.tools.firmware.interface import C_ERRORS, C_FUNCTIONS, C_ONLY_ERRORS, C_SETTINGS
from dmhmm.tools.firmware.literals import format_c_array, format_c_string
from dmhmm.tools.firmware.self_test import make_self_test_values
from dmhmm.tools.firmware.targets import DATA_DIRECTORY, TARGETS, Target, run_zig
from dmhmm.tools.firmware.wasm import render_page

#: Targets that get the decoder as C source, with the subdirectory that holds it. Each also gets
#: the templates in the data directory of its name.
_SOURCE_DIRECTORIES = {"c99": "", "arduino": "src/", "esp-idf": "src/", "zephyr": "src/"}
#: The values of `firmware --target`.
FIRMWARE_TARGETS = (
    *_SOURCE_DIRECTORIES,
    "wasm",
    *(name for name, t in TARGETS.items() if t.is_emulated or t.is_host),
)
#: Marks generated text files. A text file without it is never overwritten.
_GENERATED_MARKER = b"Written by dmhmm firmware"
_BINARY_SUFFIXES = (".a", ".bin")
#: Files in `data/fragments` that templates include by stem. One may include an earlier one.
_FRAGMENTS = ("handle_result.c", "stream.c", "serial_print.cpp", "usage.md")

#: The QEMU board of each core, and its boot address. Earlier cores run on the Cortex-M4's.
_QEMU_BOARDS = {
    "cortex-m4": ("mps2-an386", 0),
    "cortex-m7": ("mps2-an500", 0),
    "cortex-m33": ("mps2-an505", 0x1000_0000),
}


class _Template(Template):
    delimiter = "@"  # CMake uses $


def build_firmware(
    blob: str | Path, output: str | Path, *, target: str, self_test: str | Path | None = None
) -> list[Path]:
    """Write the firmware for `blob` and `target` to directory `output`; return the file paths.

    Blob files are named after the blob, so several can share one directory and one decoder.
    `self_test` is an audio file that replaces the self-test's synthetic clip.
    """
    if target not in FIRMWARE_TARGETS:
        raise InputError(f"unknown target {target!r}; choose one of {', '.join(FIRMWARE_TARGETS)}")
    data, directory = read_blob(blob), Path(output)
    if target != "wasm":
        files = _render_package(target, _make_c_identifier(Path(blob).stem), data, self_test)
    elif self_test is None:
        files = {"index.html": render_page(data, Path(blob).stem)}
    else:
        raise InputError("target 'wasm' has no self-test: remove --self-test")
    conflicts = [
        str(path)
        for path in map(directory.joinpath, files)
        if path.is_file() and path.suffix not in _BINARY_SUFFIXES
        if _GENERATED_MARKER not in path.read_bytes()
    ]
    if conflicts:
        message = "Cannot overwrite files that dmhmm did not generate; choose another directory"
        raise combine_errors(message, conflicts)
    with ExitStack() as stack:
        for file, content in files.items():
            stack.enter_context(atomic_write(directory / file)).write_bytes(content)
    return [directory / file for file in files]


def render_header() -> str:
    """Return the text of `dmhmm.h`, which is the same for every blob and target."""
    errors = [(name, error.value, error.description) for name, error in C_ERRORS.items()]
    errors += [(name, *error) for name, error in C_ONLY_ERRORS.items()]
    cases = [f"    case {name}: return {format_c_string(text)};" for name, _, text in errors]
    values = {
        "errors": ",\n".join(f"    {name} = {code}" for name, code, _ in errors),
        "causes": "\n".join(cases),
        **{
            name: "{} /* {} to {} */".format(setting.value, *SETTING_RANGES[setting])
            for name, setting in C_SETTINGS.items()
        },
    }
    return _render_template("dmhmm.h", values)


def _make_c_identifier(stem: str) -> str:
    name = "_".join(re.findall("[a-z0-9]+", stem.lower()))
    return name if name[:1].isalpha() else f"app_{name}".rstrip("_")


def _render_package(
    target: str, name: str, data: bytes, self_test: str | Path | None
) -> dict[str, bytes]:
    """Return the content of each file, by its path relative to the output directory."""
    values = _make_template_values(target, name, data, self_test)
    source_directory = _SOURCE_DIRECTORIES.get(target, "")
    sources, binaries = {"dmhmm.h": render_header()}, {}
    templates = {
        f"{source_directory}dmhmm_audio.h": "dmhmm_audio.h",
        **{f"{source_directory}{name}_{f}": f for f in ("blob.c", "blob.h", "self_test.c")},
    }
    if target in _SOURCE_DIRECTORIES:
        decoder_sources = generate_c_source()
        prefix = _render_template("fragments/optimize.c", values) if target == "arduino" else ""
        sources |= {file: prefix + text for file, text in decoder_sources.items()}
        values["decoder_sources"] = " ".join(decoder_sources)
        values["cmake_library"] = _render_template("fragments/source.cmake", values)
        for path in sorted((DATA_DIRECTORY / target).rglob("*")):
            if path.is_file():
                file = path.relative_to(DATA_DIRECTORY / target).as_posix()
                templates[file] = f"{target}/{file}"
    else:
        binaries["libdmhmm.a"] = _build_library(TARGETS[target])
        values["cmake_library"] = _render_template("fragments/prebuilt.cmake", values)
        if TARGETS[target].is_arm:
            board, address = _QEMU_BOARDS.get(target, _QEMU_BOARDS["cortex-m4"])
            values |= {
                "qemu_board": board,
                "qemu_address": hex(address),
                "qemu_text_address": hex(address + 0x8000),
            }
            templates |= {file: file for file in ("qemu.c", "qemu.cmake")}
    if not source_directory:
        binaries[f"{name}_blob.bin"] = data
        templates |= {file: file for file in ("example.c", "CMakeLists.txt")}
    texts = {source_directory + file: text for file, text in sources.items()}
    texts |= {file: _render_template(template, values) for file, template in templates.items()}
    return binaries | {file: text.encode() for file, text in texts.items()}


def _make_template_values(
    target: str, name: str, data: bytes, self_test: str | Path | None
) -> dict[str, object]:
    blob = unpack_blob(data)
    values = {
        "target": target,
        "version": metadata.version("dmhmm"),
        "name": name,
        "NAME": name.upper(),
        "blob_bytes": len(data),
        "arena_bytes": engine.get_arena_size(data),
        "sample_rate": blob.front_end.sample_rate,
        "frame_samples": blob.front_end.hop,
        "blob": format_c_array(data),
        "enums": format_enums(blob, name),
        **make_self_test_values(data, self_test),
    }
    for file in _FRAGMENTS:
        values[Path(file).stem] = _render_template(f"fragments/{file}", values).rstrip()
    return values


def _render_template(file: str, values: Mapping[str, object]) -> str:
    return _Template((DATA_DIRECTORY / file).read_text("utf-8")).substitute(values)


def _build_library(target: Target) -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "dmhmm.o").write_bytes(get_object_code(C_FUNCTIONS, target))
        run_zig(Path(directory), "ar", "rcsD", "libdmhmm.a", "dmhmm.o")
        return Path(directory, "libdmhmm.a").read_bytes()
