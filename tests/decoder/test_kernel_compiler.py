"""Kernels have C semantics, and checked mode detects undefined behavior."""

import os
import subprocess
import sys
from typing import Annotated, NamedTuple

import numpy as np
import pytest
from numba.core.errors import TypingError

from dmhmm.decoder import compiler
from dmhmm.decoder.compiler import (
    F32,
    I16,
    I32,
    U8,
    U16,
    KernelCheckError,
    PointerSlot,
    Record,
    allocate_stack,
    cache,
    cast_pointer,
    enable_checks,
    kernel,
    size_of,
)
from dmhmm.formats.blob import graph

SQUARES = np.arange(8, dtype=np.int16) ** 2


class Inner(Record):
    flag: Annotated[int, U8]
    count: int


class Outer(Record):
    state: Annotated[int, U16]
    ring: Annotated[I16, 3]
    inner: Inner


class Span(NamedTuple):
    values: I16
    length: int


@kernel
def apply_operators(a: int, b: int, out: I32) -> None:
    """Apply each operator."""
    out[0] = (a >> 3) + (b >> 2) - 7
    out[1] = (a & 0xFFFF0000) | (b ^ ~a) & graph.STATE_MASK
    out[2] = min(a, b, 5) if a < b and not a & 4 else max(a, b)
    out[3] = abs(a >> 1) // 7 + abs(b >> 1) % 5
    out[4] = compiler.shift_right_logical(a, 5)
    out[5] = compiler.wrapping_multiply(a, b)
    out[6] = compiler.count_leading_zeros(a) + (a > b) + (0 <= a < 9) + compiler.get_vector_bytes()
    out[7] = SQUARES[a & 7] * -(b & 255)
    out[8] = compiler.wrapping_add(a, b)
    out[9] = compiler.wrapping_subtract(a, b)


@kernel
def find_min_max(values: I16 | F32, count: int):
    low = high = values[0]
    for i in range(count - 1, 0, -1):
        low, high = min(low, values[i]), max(high, values[i])
    return low, high


@kernel
def compute_range(values: I16 | F32, count: int):
    low, high = find_min_max(values, count=count)
    return high - low


@kernel(disjoint=True, inline=False)
def sum_span(span: Span) -> int:
    result = 0
    for i in range(span.length):
        result += span.values[i]
    return result


@kernel
def fill_records(memory: U8, index: int) -> int:
    record = cast_pointer(memory, Outer)[1]
    record.state = 65535
    record.ring[index] = -2
    record.inner.count += size_of(Outer)
    buffer = allocate_stack(I16, 4)
    for i in range(4):
        buffer[i] = i
    slot = allocate_stack(PointerSlot, 1)
    compiler.store_pointer(slot, buffer[1:4])
    return sum_span(Span(compiler.load_pointer(slot, I16), length=3))


@kernel
def run_unsafe_operation(operation: int, values: I16, amount: int) -> int:
    if operation == 0:
        return sum_span(Span(values[:2], amount))
    if operation == 1:
        return amount * amount
    if operation == 2:
        values[0] = amount
    if operation == 3:
        return 1 << amount
    if operation == 4:
        return cast_pointer(cast_pointer(values, U8) + amount, I16)[0]
    return 1 // amount


@kernel
def compute_magnitude(value: float) -> float:
    return abs(value)


@kernel(unroll=2)
def compute_sum(values: I16, count: int) -> int:
    total = 0
    for i in range(count):
        total += values[i]
    return total


def test_operators_match_python():
    pairs = np.random.default_rng(0).integers(-(2**31), 2**31, (200, 2)).tolist()
    for a, b in [*pairs, (0, 0), (3, 4), (-1, 1), (-(2**31), 2**31 - 1)]:
        actual, expected = np.zeros(10, np.int32), np.zeros(10, np.int64)
        apply_operators(a, b, actual)
        apply_operators.function(a, b, expected)
        assert actual.tolist() == expected.astype(np.int32).tolist()


def test_kernel_specializes_by_dtype():
    assert compute_range(np.array([3, -30000, 30000], np.int16), 3) == 60000
    assert compute_magnitude(-1.5) == 1.5
    assert compute_range(np.array([0.5, 2.25, 1], np.float32), 3) == 1.75


def test_record_layout_matches_dtype():
    records = np.zeros(2, Outer.dtype)
    assert fill_records.bind_arguments(records)(2) == 6
    assert records[1]["state"] == 65535
    assert records[1]["ring"].tolist() == [0, 0, -2]
    assert records[1]["inner"]["count"] == 16
    with enable_checks(), pytest.raises(KernelCheckError, match="out of bounds"):
        fill_records(records, 3)


@pytest.mark.parametrize(
    ("operation", "valid", "invalid", "message"),
    [
        (0, 2, 3, "out of bounds"),
        (1, 46340, 46341, "overflow"),
        (2, 32767, 32768, "does not fit"),
        (3, 31, 32, "shift"),
        (4, 2, 1, "misaligned"),
        (5, 1, 0, "divisor"),
    ],
)
def test_checked_mode_reports_error_location(operation, valid, invalid, message):
    values = np.zeros(4, np.int16)
    with enable_checks():
        with pytest.raises(KernelCheckError, match=rf"test_kernel_compiler.py:\d+: .*{message}"):
            run_unsafe_operation(operation, values, invalid)
        run_unsafe_operation(operation, values, valid)


def test_kernel_rejects_invalid_arguments():
    with pytest.raises(TypeError, match="int32"):
        apply_operators(1, 2, np.zeros(8, np.int64))
    with pytest.raises(TypeError, match="missing"):
        apply_operators(1, 2)
    with pytest.raises(TypeError, match="contiguous"):
        apply_operators(1, 2, np.zeros(16, np.int32)[::2])


def test_cache_avoids_numba_import_until_callee_changes(tmp_path):
    def run_caller(step):
        header = "from dmhmm.decoder.compiler import kernel\n"
        (tmp_path / "callee.py").write_text(f"{header}@kernel\ndef add(x): return x + {step}\n")
        (tmp_path / "caller.py").write_text(
            f"{header}import sys, callee\n@kernel\ndef twice(x): return 2 * callee.add(x)\n"
            "print(twice(1), 'numba' in sys.modules)"
        )
        command = [sys.executable, "-B", tmp_path / "caller.py"]
        environment = {**os.environ, "DMHMM_CACHE": str(tmp_path / "cache")}
        return subprocess.check_output(command, env=environment, text=True).split()

    assert [run_caller(1), run_caller(1), run_caller(2)] == [
        ["4", "True"],
        ["4", "False"],
        ["6", "True"],
    ]


@kernel
def compute_mask(values: I16) -> int:
    return compiler.get_nonzero_mask(values)


def test_get_nonzero_mask_matches_python_and_checks_bounds():
    values = np.random.default_rng(0).choice(np.int16([0, 0, 1, 256, -32768]), 16)
    assert compute_mask(values) == compiler.get_nonzero_mask(values.tolist()) > 0
    with enable_checks(), pytest.raises(KernelCheckError):
        compute_mask(values[:15])


@kernel
def add_row_pair(sums: I32, rows: U8, value_a: int, value_b: int) -> None:
    compiler.accumulate_row_pair(sums, rows, value_a, rows + 16, value_b)


def test_accumulate_row_pair_matches_python_and_checks_bounds():
    rows = np.random.default_rng(0).choice(np.uint8([0, 1, 128, 255]), 32)
    sums, expected = np.full(16, 2**31 - 1, np.int32), [2**31 - 1] * 16
    add_row_pair(sums, rows, -32768, 32767)
    compiler.accumulate_row_pair(expected, rows[:16].tolist(), -32768, rows[16:].tolist(), 32767)
    assert sums.tolist() == expected
    with enable_checks(), pytest.raises(KernelCheckError):
        add_row_pair(sums, rows[:31], 1, 1)


@kernel
def compute_mean_above(values: F32, count: int, limit: int) -> float:
    total, found = 0, False
    for i in range(count):
        if values[i] > limit:
            total, found = total + values[i], found + 1
    return total / found if found else limit


def test_loop_variables_are_promoted():
    values = np.float32([0.5, 2.25, 4])
    assert [compute_mean_above(values, 3, limit) for limit in (1, 5)] == [3.125, 5]


@kernel
def select_variant(value: int) -> int:
    if not compiler.get_vector_bytes():
        return len(value)
    return value + 1


def test_variants_for_other_targets_are_not_compiled():
    assert select_variant(1) == 2


@kernel
def mix_pointer_types(values: I16, is_raw: bool) -> int:
    pointer = cast_pointer(values, U8) if is_raw else values
    return pointer[0]


@kernel
def call_unsupported_builtin(values: I16, is_raw: bool) -> int:
    return len(values)


@kernel
def multiply_pointer(values: I16, is_raw: bool) -> int:
    return (values * 2)[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (mix_pointer_types, "incompatible types"),
        (call_unsupported_builtin, "cannot call"),
        (multiply_pointer, "not defined for the types"),
    ],
)
def test_typing_error_names_source_line(function, message):
    with pytest.raises(TypingError, match=rf"(?s){message}.*test_kernel_compiler.py.*line \d+"):
        function(np.zeros(1, np.int16), True)


def test_link_together_compiles_one_module(tmp_path, monkeypatch):
    monkeypatch.setenv("DMHMM_CACHE", str(tmp_path))

    @kernel
    def is_even(value: int) -> bool:
        return value & 1 == 0

    @kernel
    def halve(value: int) -> int:
        return value >> 1 if is_even(value) else -1

    compiler.link_together(is_even, halve)
    assert [halve(6), halve(7), is_even(6), is_even(7)] == [3, -1, True, False]
    assert len(list((tmp_path / "kernels").iterdir())) == 1


@pytest.mark.parametrize("component", ["numba", "llvmlite", "numpy", "python", "llvm"])
def test_cache_key_depends_on_version(component, monkeypatch):
    monkeypatch.setattr(cache, "_hash_toolchain", cache._hash_toolchain.__wrapped__)
    original_key, get_version = cache.compute_cache_key(compute_sum), cache.metadata.version
    assert cache.compute_cache_key(compute_sum) == original_key
    if component == "python":
        monkeypatch.setattr(sys, "version", "3.0.0")
    elif component == "llvm":
        monkeypatch.setattr(cache.llvm, "llvm_version_info", (1, 0, 0))
    else:
        monkeypatch.setattr(
            cache.metadata, "version", lambda name: "0" if name == component else get_version(name)
        )
    assert cache.compute_cache_key(compute_sum) != original_key
