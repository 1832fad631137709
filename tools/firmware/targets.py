"""Firmware targets, and the Clang options that compile the generated C for each."""

import importlib.resources
import importlib.util
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import llvmlite.binding as llvm

from dmhmm.decoder.compiler.target import HOST, TargetDescription
from dmhmm.formats.errors import InputError

DATA_DIRECTORY = Path(__file__).parent / "data"
#: Loops are unrolled only where a kernel requests it, which keeps the library small.
_SCALAR_FLAGS = ("-Os", "-fno-unroll-loops", "-fno-vectorize", "-fno-slp-vectorize")
#: No float, enum or wchar_t crosses the interface, so the object suits every variant of the ABI:
#: Tag_ABI_PCS_wchar_t = 0, Tag_ABI_enum_size = 0 and Tag_ABI_VFP_args = 3.
_ARM_ATTRIBUTES = "\t.eabi_attribute 18, 0\n\t.eabi_attribute 26, 0\n\t.eabi_attribute 28, 3\n"
#: Directives to remove: unwind tables need a linker script entry, and GNU ld warns of the note.
_ARM_DIRECTIVES = ("fnstart|fnend|cantunwind|save|pad|setfp", r"section\s+\W+note\.GNU-stack")
#: Older GNU linkers reject the extension names and versions in LLVM's architecture attribute.
_RISCV_DIRECTIVES = ("attribute",)
#: When Clang merges a pointer increment into a Thumb-1 LDM or STM, it leaves an addition of zero.
#: It merges only if the flags are unused.
_REDUNDANT_ADDITION = re.compile(r"(?m)^(\t(?:ldm|stm)\t(r\d)!, .*\n)\tadds\t\2, #0\n")


@dataclass(frozen=True)
class Target:
    """A processor, with its Clang options."""

    name: str
    triple: str
    description: TargetDescription
    clang_flags: tuple[str, ...] = ()

    @property
    def is_host(self) -> bool:
        return self.name == "host"

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith("thumb")

    @property
    def is_riscv(self) -> bool:
        return self.triple.startswith("riscv32")

    @property
    def is_emulated(self) -> bool:
        """Whether `emulate` can run the target."""
        return self.is_arm or self.is_riscv


def _make_cortex_target(cpu: str, architecture: str, description: TargetDescription) -> Target:
    flags = [f"-mcpu={cpu}", "-mfloat-abi=soft", "-mno-unaligned-access", *_SCALAR_FLAGS]
    if cpu != "cortex-m0":  # post-indexed addressing shortens Thumb-2 loops by a sixth
        flags += ("-mllvm", "-lsr-preferred-addressing-mode=postindexed")
    triple = f"{architecture}-unknown-none-eabi"
    return Target(cpu, triple, description._replace(has_byte_swap=True), tuple(flags))


def _make_riscv_target(architecture: str, abi: str) -> Target:
    flags = (f"-march={architecture}", f"-mabi={abi}", "-mno-implicit-float", *_SCALAR_FLAGS)
    return Target(architecture, "riscv32-unknown-elf", _SCALAR, flags)


_SCALAR = TargetDescription()
_DSP = TargetDescription(has_dsp=True)
TARGETS = {
    target.name: target
    for target in (
        _make_cortex_target("cortex-m0", "thumbv6m", TargetDescription(multiply_cycles=32)),
        _make_cortex_target("cortex-m3", "thumbv7m", _SCALAR),
        _make_cortex_target("cortex-m4", "thumbv7em", _DSP),
        _make_cortex_target("cortex-m7", "thumbv7em", _DSP),
        _make_cortex_target("cortex-m33", "thumbv8m.main", _DSP),
        _make_riscv_target("rv32imc", "ilp32"),
        _make_riscv_target("rv32imfc", "ilp32f"),
        Target("wasm32", "wasm32-unknown-unknown", _SCALAR, ("-mcpu=mvp", *_SCALAR_FLAGS)),
        Target("host", llvm.get_process_triple(), HOST, ("-O3", "-fPIC")),
    )
}


def require_packages(*packages: str) -> None:
    """Raise InputError if any of `packages`, from the `firmware` extra, is not installed."""
    missing = [package for package in packages if importlib.util.find_spec(package) is None]
    if missing:
        raise InputError(f'missing {", ".join(missing)}; run: pip install "dmhmm[firmware]"')


def run_zig(directory: Path, *arguments: str | Path) -> None:
    """Run one of the tools in the ziglang wheel: clang, ar or ld.lld."""
    require_packages("ziglang")
    command = [sys.executable, "-m", "ziglang", *arguments]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"zig {arguments[0]} failed:\n{process.stderr}")


def run_clang(
    target: Target, source: str | Path, output: str, directory: Path, *options: str
) -> None:
    """Compile freestanding C or assembly `source` to `output` in `directory`."""
    require_packages("ziglang")
    headers = importlib.resources.files("ziglang") / "lib" / "include"
    flags = (f"--target={target.triple}", *target.clang_flags, "-ffreestanding", f"-I{headers}")
    run_zig(directory, "clang", *flags, *options, "-c", source, "-o", output)


def write_object(source: str, target: Target, output: Path) -> None:
    """Compile the generated C `source` for `target` to the object file `output`."""
    directory, c_file, assembly_file = output.parent, f"{output.stem}.c", f"{output.stem}.s"
    (directory / c_file).write_text(source, "utf-8")
    options = (
        *("-std=c99", "-fomit-frame-pointer", "-fno-stack-protector", "-fno-addrsig"),
        f"-DDMHMM_HAS_DSP={target.description.has_dsp:d}",
        f"-DDMHMM_HAS_BYTE_SWAP={target.description.has_byte_swap:d}",
        f"-DDMHMM_MULTIPLY_CYCLES={target.description.multiply_cycles}",
    )
    if not target.is_emulated:
        run_clang(target, c_file, output.name, directory, *options)
        return
    run_clang(target, c_file, assembly_file, directory, *options, "-S")
    assembly = (directory / assembly_file).read_text("utf-8")
    for directives in _ARM_DIRECTIVES if target.is_arm else _RISCV_DIRECTIVES:
        assembly = _remove_directives(directives, assembly)
    assembly = _REDUNDANT_ADDITION.sub(r"\1", assembly)
    (directory / assembly_file).write_text(assembly + _ARM_ATTRIBUTES * target.is_arm, "utf-8")
    run_clang(target, assembly_file, output.name, directory, "-mno-default-build-attributes")


def _remove_directives(names: str, assembly: str) -> str:
    """Remove the directives that regex `names` matches; raise if `assembly` has none."""
    edited, match_count = re.subn(rf"(?m)^\t\.({names})\b.*\n", "", assembly)
    if not match_count:
        raise RuntimeError(f"pattern {names!r} does not match the generated assembly")
    return edited
