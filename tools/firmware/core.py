"""Calls the functions of a firmware image under Unicorn and counts instructions and cycles."""

import ctypes
from collections import Counter

import numpy as np
import unicorn
from unicorn import arm_const, riscv_const
from unicorn.unicorn_py3.unicorn import uclib

from dmhmm.decoder.compiler import I32, U8, U16, Record, cast_pointer, kernel
from dmhmm.tools.firmware.cycles import TIMINGS, compute_instruction_cycles
from dmhmm.tools.firmware.image import Function, Image

_PAGE = 4096
_STACK_BYTES = 16 * _PAGE
_DATA_ADDRESS = 0x2000_0000
_LOW_BITS = 30
_CANARY = 0xA5
_CORTEX_MODELS = {
    "cortex-m0": arm_const.UC_CPU_ARM_CORTEX_M0,
    "cortex-m3": arm_const.UC_CPU_ARM_CORTEX_M3,
    "cortex-m4": arm_const.UC_CPU_ARM_CORTEX_M4,
    "cortex-m7": arm_const.UC_CPU_ARM_CORTEX_M7,
    "cortex-m33": arm_const.UC_CPU_ARM_CORTEX_M33,
}


class EmulationError(Exception):
    """The emulated code made an invalid memory access or executed an invalid instruction."""


class _CounterHeader(Record):
    """Header of the counter memory, followed by a `_BlockCounter` for each image halfword."""

    address: int
    is_thumb: int
    stage: int
    #: Byte offsets of the image copy and of the current call's per-stage counts.
    code_offset: int
    counts_offset: int
    branch_penalty: int
    #: The address after the previous block. A block elsewhere follows a taken branch.
    next_address: int
    #: Total cycles: `high_cycles << _LOW_BITS | low_cycles`.
    low_cycles: int
    high_cycles: int


class _BlockCounter(Record):
    #: Stage index of the enclosing function, or -1 to inherit the caller's.
    stage: int
    #: Cycles of the instruction at this address.
    instruction_cycles: int
    #: Byte size, instruction count and cycles of the last basic block that started here.
    size: int
    instructions: int
    cycles: int
    #: Total instructions executed in those blocks: `high << _LOW_BITS | low`.
    low: int
    high: int


@kernel
def _count_block(engine: U8, address: int, size: int, header: _CounterHeader) -> None:
    """Count the basic block at `address`. As a native Unicorn hook, it avoids calls to Python."""
    offset = address - header.address
    counter = cast_pointer(header + 1, _BlockCounter) + (offset >> 1)
    if counter.size != size:
        code = cast_pointer(cast_pointer(header, U8) + header.code_offset + offset, U16)
        counter.size, counter.instructions, counter.cycles, index = size, 0, 0, 0
        while 2 * index < size:
            is_wide = code[index] >> 11 >= 0b11101 if header.is_thumb else code[index] & 3 == 3
            counter.cycles += counter[index].instruction_cycles
            index += 1 + is_wide
            counter.instructions += 1
    if counter.stage >= 0:
        header.stage = counter.stage
    counts = cast_pointer(cast_pointer(header, U8) + header.counts_offset, I32)
    counts[header.stage] += counter.instructions
    total = counter.low + counter.instructions
    counter.low, counter.high = total & ((1 << _LOW_BITS) - 1), counter.high + (total >> _LOW_BITS)
    total = header.low_cycles + counter.cycles
    if address != header.next_address:
        total += header.branch_penalty
    header.low_cycles, header.next_address = total & ((1 << _LOW_BITS) - 1), address + size
    header.high_cycles += total >> _LOW_BITS


class Core:
    """An emulated processor with `image` in flash. Unmapped memory follows every buffer."""

    def __init__(self, image: Image) -> None:
        self.image = image
        self._addresses = {function.name: function.address for function in image.functions}
        if image.target.is_arm:
            # UC_MODE_MCLASS would override the model with a Cortex-M33.
            self._engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
            self._engine.ctl_set_cpu_model(_CORTEX_MODELS[image.target.name])
            self._arguments = [arm_const.UC_ARM_REG_R0 + i for i in range(4)]
            self._stack, self._link = arm_const.UC_ARM_REG_SP, arm_const.UC_ARM_REG_LR
        else:
            self._engine = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            self._arguments = [riscv_const.UC_RISCV_REG_A0 + i for i in range(4)]
            self._stack, self._link = riscv_const.UC_RISCV_REG_SP, riscv_const.UC_RISCV_REG_RA
        flash = _round_up_to_pages(len(image.content)) + _PAGE
        self._engine.mem_map(image.address, flash, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self._engine.mem_write(image.address, image.content)
        self._exit = image.address + flash - _PAGE
        self._next_address = _DATA_ADDRESS
        self._canary_regions: list[tuple[int, int]] = []
        self._stack_top = self.allocate_memory(_STACK_BYTES) + _STACK_BYTES
        self.stages = sorted({function.stage for function in image.functions if function.stage})
        #: Instructions executed in each of `stages`.
        self.instructions = np.zeros(len(self.stages), np.int64)
        self._install_counter()

    def allocate_memory(self, size: int, content: bytes | None = None) -> int:
        """Return the address of `size` new bytes, aligned to 4; read-only if `content` is given."""
        mapped = _round_up_to_pages(size + 1)
        writable = unicorn.UC_PROT_WRITE if content is None else 0
        self._engine.mem_map(self._next_address, mapped, unicorn.UC_PROT_READ | writable)
        self._engine.mem_write(self._next_address, bytes([_CANARY]) * mapped)
        address = (self._next_address + mapped - size) & ~3
        self._engine.mem_write(address, content or b"")
        self._canary_regions.append((self._next_address, address - self._next_address))
        self._next_address += mapped + 16 * _PAGE
        return address

    def write_memory(self, address: int, content: bytes) -> None:
        self._engine.mem_write(address, content)

    def read_memory(self, address: int, size: int) -> bytes:
        return bytes(self._engine.mem_read(address, size))

    def call_function(self, name: str, *arguments: int) -> int:
        """Call C function `name` with up to four 32-bit `arguments`; return its int32 result."""
        engine, thumb = self._engine, int(self.image.target.is_arm)
        for register, value in zip(self._arguments, arguments, strict=False):
            engine.reg_write(register, value & 0xFFFF_FFFF)
        engine.reg_write(self._stack, self._stack_top)
        engine.reg_write(self._link, self._exit | thumb)
        try:
            engine.emu_start(self._addresses[name] | thumb, self._exit)
        except unicorn.UcError as error:
            raise EmulationError(f"{name} on {self.image.target.name}: {error}") from None
        self.instructions += self._counts
        self._counts[:] = 0
        return ctypes.c_int32(engine.reg_read(self._arguments[0])).value

    def measure_stack_bytes(self) -> int:
        """Return the peak stack usage in bytes. Raise if the canary before a buffer changed."""
        canary = bytes([_CANARY])
        if any(self.read_memory(*region).strip(canary) for region in self._canary_regions):
            raise EmulationError(f"buffer underflow on {self.image.target.name}")
        used = self.read_memory(self._stack_top - _STACK_BYTES, _STACK_BYTES).lstrip(canary)
        return (len(used) + 3) & ~3

    def count_cycles(self) -> int:
        """Return the estimated cycles of all calls so far."""
        header = self._memory["header"]
        return (int(header["high_cycles"]) << _LOW_BITS) + int(header["low_cycles"])

    def clear_counts(self) -> None:
        self.instructions[:] = self._block_counters["low"] = self._block_counters["high"] = 0

    def get_profile(self) -> Counter[str]:
        """Return the instruction count of each function that was not inlined."""
        counts: Counter[str] = Counter()
        for function in self.image.functions:
            counters = self._get_block_counters(function)
            low, high = int(counters["low"].sum()), int(counters["high"].sum())
            counts[function.name] += low + (high << _LOW_BITS)
        return +counts

    def _get_block_counters(self, function: Function) -> np.ndarray:
        start = function.address - self.image.address
        return self._block_counters[start // 2 : (start + function.size) // 2]

    def _install_counter(self) -> None:
        image = self.image
        layout = np.dtype(
            [
                ("header", _CounterHeader.dtype),
                ("blocks", _BlockCounter.dtype, len(image.content) // 2),
                ("counts", np.int32, (len(self.stages),)),
                ("code", np.uint8, len(image.content)),
            ]
        )
        self._memory = memory = np.zeros((), layout)
        offsets = [layout.fields[name][1] for name in ("code", "counts")]  # type: ignore[index]
        timing, is_thumb = TIMINGS[image.target.name], image.target.is_arm
        memory["header"] = (image.address, is_thumb, 0, *offsets, timing.branch_penalty, 0, 0, 0)
        cycles = compute_instruction_cycles(image.content, timing, is_thumb=is_thumb)
        memory["blocks"]["instruction_cycles"] = cycles
        memory["code"] = np.frombuffer(image.content, np.uint8)
        self._block_counters, self._counts = memory["blocks"], memory["counts"]
        for function in image.functions:
            stage = self.stages.index(function.stage) if function.stage else -1
            self._get_block_counters(function)["stage"] = stage
        # Unicorn's own `hook_add` would wrap the hook in Python.
        status = uclib.uc_hook_add(
            self._engine._uch,
            ctypes.byref(ctypes.c_size_t()),
            unicorn.UC_HOOK_BLOCK,
            _count_block.get_address(),
            memory.ctypes.data,
            image.address,
            image.address + len(image.content) - 2,
        )
        if status:
            raise unicorn.UcError(status)


def _round_up_to_pages(size: int) -> int:
    return -(-size // _PAGE) * _PAGE
