"""Instruction timing models, for memory with no wait states."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Timing(NamedTuple):
    """Cycles of the instructions that take more than one."""

    load: int
    store: int
    #: Cycles added to an instruction that changes the program counter.
    branch_penalty: int
    #: BL, before `branch_penalty`.
    call: int = 1
    multiply_accumulate: int = 1
    long_multiply: int = 1
    divide: int = 1


_CORTEX_M0_PLUS = Timing(load=2, store=2, branch_penalty=1, call=2)
_CORTEX_M4 = Timing(load=2, store=2, branch_penalty=2, divide=12)
_RISCV = Timing(load=2, store=1, branch_penalty=2, long_multiply=2, divide=34)
#: By target name. Only `cortex-m0` is checked against a cycle-counting emulator.
TIMINGS = {
    "cortex-m0": _CORTEX_M0_PLUS,
    "cortex-m3": _CORTEX_M4._replace(multiply_accumulate=2, long_multiply=5),
    "cortex-m4": _CORTEX_M4,
    "cortex-m7": _CORTEX_M4,
    "cortex-m33": _CORTEX_M4,
    "rv32imc": _RISCV,
    "rv32imfc": _RISCV,
}


def compute_instruction_cycles(code: bytes, timing: Timing, *, is_thumb: bool) -> NDArray[np.uint8]:
    """Return, for each halfword of `code`, the cycles of an instruction that starts there."""
    first = np.frombuffer(code, "<u2", len(code) // 2).astype(np.int64)
    second = np.roll(first, -1)
    classify = _classify_thumb if is_thumb else _classify_riscv
    conditions, cycles = zip(*classify(first, second, timing), strict=True)
    return np.select(conditions, cycles, 1).astype(np.uint8)


_Halfwords = NDArray[np.int64]
#: Pairs of a condition on the encoding and its cycles. The first match applies.
_Rules = list[tuple[NDArray[np.bool_], int | NDArray[np.integer]]]


def _classify_thumb(first: _Halfwords, second: _Halfwords, timing: Timing) -> _Rules:
    has_immediate_offset = (first >= 0x6000) & (first < 0xA000)
    return [
        (first & 0xF800 == 0x4800, timing.load),  # LDR from a literal pool
        ((first >= 0x5000) & (first < 0x5600), timing.store),  # register offset
        (first & 0xF000 == 0x5000, timing.load),
        (has_immediate_offset & (first & 0x0800 == 0), timing.store),
        (has_immediate_offset, timing.load),
        (first & 0xF600 == 0xB400, _count_transfer_cycles(first & 0x1FF)),  # PUSH, POP
        (first & 0xF000 == 0xC000, _count_transfer_cycles(first & 0xFF)),  # LDM, STM
        (first & 0xFE40 == 0xE800, _count_transfer_cycles(second)),  # LDM.W, STM.W
        (first & 0xFE40 == 0xE840, 3),  # LDRD, STRD, TBB
        ((first & 0xF800 == 0xF000) & (second & 0xD000 == 0xD000), timing.call),
        (first & 0xFE10 == 0xF800, timing.store),
        (first & 0xFE10 == 0xF810, timing.load),
        ((first & 0xFFF0 == 0xFB00) & (second >> 12 != 0xF), timing.multiply_accumulate),
        (first & 0xFFD0 == 0xFB90, timing.divide),
        (first & 0xFF80 == 0xFB80, timing.long_multiply),
    ]


def _classify_riscv(first: _Halfwords, second: _Halfwords, timing: Timing) -> _Rules:
    opcode, function = first & 0x7F, first >> 12 & 7
    is_m_extension = (opcode == 0x33) & (second >> 9 == 1)
    return [
        ((opcode == 0x03) | (first & 0xE001 == 0x4000), timing.load),  # also C.LW, C.LWSP
        ((opcode == 0x23) | (first & 0xE001 == 0xC000), timing.store),
        (is_m_extension & (function >= 4), timing.divide),
        (is_m_extension & (function >= 1), timing.long_multiply),
    ]


def _count_transfer_cycles(register_masks: _Halfwords) -> NDArray[np.int64]:
    return 1 + np.bitwise_count(register_masks).astype(np.int64)
