"""Compiles kernels to an object file, and links it into a bare-metal image for the emulator."""

import io
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from dmhmm.decoder.compiler import Kernel
from dmhmm.decoder.compiler.cache import compute_cache_key, find_callees, load_cached
from dmhmm.decoder.compiler.definition import KernelDefinition
from dmhmm.tools.firmware import targets
from dmhmm.tools.firmware.c_source import TranslationUnit, translate_kernels
from dmhmm.tools.firmware.targets import DATA_DIRECTORY, Target, require_packages

#: Stage of the remaining code: entry points, buffering and results.
OTHER_STAGE = "other"


@dataclass(frozen=True)
class Function:
    name: str
    address: int
    size: int
    #: None if several stages call it; its instructions then count toward the calling stage.
    stage: str | None


@dataclass(frozen=True)
class Image:
    """Code and constant tables, to be loaded at `address`."""

    target: Target
    address: int
    content: bytes
    functions: tuple[Function, ...]


def get_object_code(entries: Mapping[str, Kernel], target: Target) -> bytes:
    """Return the cached object file that exports `entries` for `target`."""
    source = _translate_entries(tuple(entries.items()), target.description.vector_bytes).text

    def build() -> bytes:
        with tempfile.TemporaryDirectory() as directory:
            targets.write_object(source, target, Path(directory, "dmhmm.o"))
            return Path(directory, "dmhmm.o").read_bytes()

    return load_cached(f"{target.name}-{_compute_build_key(target, source)}", build)


def link_image(entries: Mapping[str, Kernel], target: Target) -> Image:
    """Link the library's object file with the runtime helpers."""
    require_packages("elftools")
    from elftools.elf.elffile import ELFFile

    library = get_object_code(entries, target)

    def build() -> bytes:
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            (directory / "dmhmm.o").write_bytes(library)
            targets.run_clang(target, DATA_DIRECTORY / "runtime.c", "runtime.o", directory)
            flags = ["--gc-sections", "--entry=0", f"--script={DATA_DIRECTORY / 'image.ld'}"]
            flags += [f"--undefined={name}" for name in entries]
            targets.run_zig(directory, "ld.lld", *flags, "dmhmm.o", "runtime.o", "-o", "image")
            return (directory / "image").read_bytes()

    sources = [(DATA_DIRECTORY / name).read_bytes() for name in ("runtime.c", "image.ld")]
    key = _compute_build_key(target, library, *sources)
    elf = ELFFile(io.BytesIO(load_cached(f"image-{key}", build)))
    stages = _assign_stages(entries)
    unit = _translate_entries(tuple(entries.items()), target.description.vector_bytes)
    kernel_names = {name: kernel.function.__name__ for name, kernel in unit.kernels.items()}
    functions = tuple(
        Function(name, symbol["st_value"] & ~1, symbol["st_size"], stages.get(name))
        for symbol in elf.get_section_by_name(".symtab").iter_symbols()  # type: ignore[union-attr]
        if symbol["st_info"]["type"] == "STT_FUNC"
        for c_name in [symbol.name.partition(".")[0]]
        for name in [kernel_names.get(c_name, c_name)]
    )
    text = elf.get_section_by_name(".text")
    return Image(target, text["sh_addr"], text.data(), functions)  # type: ignore[index, union-attr]


@cache
def _translate_entries(
    entries: tuple[tuple[str, Kernel], ...], vector_bytes: int
) -> TranslationUnit:
    return translate_kernels(dict(entries), vector_bytes=vector_bytes)


def _compute_build_key(target: Target, *parts: object) -> str:
    """Extend the kernel cache key with `target`, the build code and the version of zig."""
    require_packages("ziglang")
    sources = [Path(__file__).with_name(name).read_bytes() for name in ("targets.py", "image.py")]
    return compute_cache_key(target, metadata.version("ziglang"), *sources, *parts)


def _assign_stages(entries: Mapping[str, KernelDefinition]) -> dict[str, str]:
    """Return the stage of each function that is reachable from exactly one stage."""
    found = {name: {OTHER_STAGE} for name in entries}
    pending, visited = [(entry, OTHER_STAGE) for entry in entries.values()], set()
    while pending:
        kernel, stage = visit = pending.pop()
        if visit not in visited:
            visited.add(visit)
            found.setdefault(kernel.function.__name__, set()).add(kernel.stage or stage)
            pending += [(callee, kernel.stage or stage) for callee in find_callees(kernel)]
    return {name: stages.pop() for name, stages in found.items() if len(stages) == 1}
