"""Generated C has the kernels' semantics where the rules of Python and C differ."""

import ctypes
from typing import Annotated, NamedTuple

import numpy as np
import pytest

from dmhmm.decoder import compiler
from dmhmm.decoder.compiler import F32, I16, I32, U8, PointerSlot, Record, cast_pointer, kernel
from dmhmm.tools.firmware.c_source import TranslationError, translate_kernels
from tests.tools.toolchains import CLANG, STRICT_C99, require_programs, run_command

#: Exceeds int32 until it is wrapped.
HIGH_MASK = 0xFFFF0000
SQUARES = np.arange(8, dtype=np.uint8) ** 2
WORD_COUNT = 24


class Counter(Record):
    #: Times */ incremented.
    default: int
    halves: Annotated[I16, 2]


class Span(NamedTuple):
    values: I32
    length: int


@kernel
def increment(words: I32) -> int:
    words[0] += 1
    return words[0]


@kernel
def combine(first: int, second: int, third: int) -> int:
    return 10_000 * first + 100 * second + third


@kernel
def evaluate_in_order(a: int, b: int, words: I32) -> None:
    words[1] = combine(words[0], increment(words), words[0])
    words[2] = combine(third=increment(words), first=increment(words), second=words[0])
    words[3] = words[0] - increment(words) * increment(words)
    words[0] += increment(words)
    words[words[0] & 1 | 4] = increment(words)
    words[6 + (increment(words) & 1)] += words[0]
    words[8] = a > 0 and words[0] < increment(words)
    words[9] = words[0] - increment(words) if b > 0 else 7
    words[10] = words[0] < increment(words) < increment(words) - (a & 1)
    while words[0] - increment(words) + 40 > words[0]:
        words[11] += 1
    if a > 0:
        words[12] = 1
    elif words[0] < increment(words) - (b & 1):
        words[12] = 2


@kernel
def split_value(value: int) -> tuple[int, bool]:
    return value >> 4, value & 1 == 0


@kernel
def assign_in_parallel(a: int, b: int, words: I32) -> None:
    a, b = b, a
    words[0], words[1] = a, b
    words[0], words[1], words[2] = words[1], words[0], words[0]
    index = 3
    index, words[index] = 4, index
    first = second = words[5] = a >> 1
    first += 1
    high, is_even = split_value(b)
    _, words[6] = split_value(a)
    words[7], words[8], words[9], words[10] = first, second, high, is_even
    pair = a & 7, b & 7
    words[11], words[12] = pair


@kernel
def iterate_ranges(a: int, b: int, words: I32) -> None:
    count, words[0] = a & 7, 5
    for i in range(count):
        count -= 1
        words[1] += i
    for j in range(words[0]):
        words[0] -= 1
        j += 10
        words[2] += j
    last = -1
    for last in range(b & 7):  # noqa: B007
        words[3] += 1
    words[4] = last
    step = 2 if a > 0 else -3
    for k in range(0, 4 * step, step):
        if k == 2:
            continue
        if k > 0:
            carried = k
        for _ in range(2):
            for _ in range(3):
                words[5] += k
        if k > 4:
            words[6] = carried
            break


@kernel
def apply_operators(a: int, b: int, words: I32) -> None:
    words[0] = a << (b & 31)
    words[1] = a & HIGH_MASK | b >> 3 & 0xF0 ^ ~a
    words[2] = (a & 0xFFFF) // ((b & 15) + 1) - (a & 255) % 7 * -(b & 3)
    words[3] = (a & 6) or (b & 12)
    words[4] = (a & 6) and (b & 12)
    words[5] = min(a, b, 5) if not a & 4 else max(a, b)
    words[6] = a & 3 == b & 3
    words[7] = ~(a > b) + ((a > 0) & (b > 0)) + bool(a & 8) + abs(a >> 1)
    words[8] = (-5 << 2) + (1 << 30) + SQUARES[a & 7]
    words[9] = a | -(1 << 31)
    words[10] = compiler.shift_right_logical(a, b & 31)
    words[11] = compiler.wrapping_add(a, b)
    words[12] = compiler.wrapping_subtract(a, b)
    words[13] = compiler.wrapping_multiply(a, b)
    words[14] = compiler.count_leading_zeros(a & b & 0x80000101)
    words[15] = compiler.swap_adjacent_bytes(compiler.keep_in_register(a))
    words[16] = compiler.accumulate_in_register(a, b)
    words[17] = (a >> 20) - ((b >> 20) - 3)


@kernel
def sum_span(span: Span, kind: type) -> int:
    values, total = cast_pointer(span.values, kind), 0
    for i in range(span.length):
        total += values[i]
    return total


@kernel
def access_memory(a: int, b: int, words: I32) -> None:
    """Reinterpret `words` through pointers of several types."""
    register = cast_pointer(words + 1, Counter)
    words[2] = a
    register.halves[1] = b >> 17
    register.halves[0] >>= 1
    register.default = words[2]
    slot, buffer = compiler.allocate_stack(PointerSlot, 1), compiler.allocate_stack(I16, 16)
    for i in range(16):
        buffer[i] = a >> i & 1
    compiler.store_pointer(slot, words[1:3])
    combine = sum_span(Span(compiler.load_pointer(slot, I32), length=3), I16)
    words[3] = combine + sum_span(Span(words, 9), U8)
    words[4] = compiler.get_nonzero_mask(buffer) + compiler.size_of(Counter)
    words = cast_pointer(words + 5, U8)  # the variable changes its type
    words[1] = compiler.is_aligned(words + (a & 1), 2)


KERNELS = [evaluate_in_order, assign_in_parallel, iterate_ranges, apply_operators, access_memory]
ENTRIES = {f"run_{item.__name__}": item for item in KERNELS}
COMPILERS = [
    pytest.param(["gcc", "-O2"], marks=require_programs("gcc"), id="gcc"),
    pytest.param(["gcc", "-DDMHMM_NO_BUILTINS"], marks=require_programs("gcc"), id="portable"),
    pytest.param([*CLANG, "-O2"], marks=require_programs("cc"), id="clang"),
]


@pytest.fixture(scope="module", params=COMPILERS)
def library(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("library")
    (directory / "kernels.c").write_text(translate_kernels(ENTRIES).text)
    compile_command = [*request.param, *STRICT_C99, "-fPIC", "-c", "kernels.c"]
    for command in (compile_command, ["cc", "-shared", "kernels.o", "-o", "kernels.so"]):
        run_command(directory, *command)
    return ctypes.CDLL(directory / "kernels.so")


@pytest.mark.parametrize("name", ENTRIES)
def test_translation_matches_jit(name, library):
    pairs = np.random.default_rng(0).integers(-(2**31), 2**31, (200, 2)).tolist()
    for a, b in [*pairs, (0, 0), (3, 4), (-1, 1), (-(2**31), 2**31 - 1)]:
        actual, expected = np.zeros((2, WORD_COUNT), np.int32)
        library[name](a, b, ctypes.c_void_p(actual.ctypes.data))
        ENTRIES[name](a, b, expected)
        assert actual.tolist() == expected.tolist()


@pytest.mark.parametrize("function", [evaluate_in_order, assign_in_parallel, iterate_ranges])
def test_jit_matches_interpreter(function, monkeypatch):
    for callee in (increment, combine, split_value):
        monkeypatch.setitem(globals(), callee.__name__, callee.function)
    expected = [0] * WORD_COUNT
    function.function(13, -6, expected)
    monkeypatch.undo()
    actual = np.zeros(WORD_COUNT, np.int32)
    function(13, -6, actual)
    assert actual.tolist() == expected


def test_translation_keeps_names_and_comments():
    source = translate_kernels(ENTRIES).text
    for expected in (
        "/* Reinterpret `words` through pointers of several types. */\nstatic void access_memory(",
        "/* Exceeds int32 until it is wrapped. */\n#define HIGH_MASK ",
        "    /* Times * / incremented. */\n    I32 default_;\n    I16 halves[2];\n} Counter;",
        "    /* the variable changes its type */\n",
        "    for (int32_t i = 0; i < span.length; i++) {\n        total += values[i];\n    }\n",
        "static int32_t sum_span_u8(Span span)",
    ):
        assert expected in source


@kernel
def scale_value(value: int) -> int:
    return int(value * 0.5)


@kernel
def read_float(values: F32) -> int:
    return int(values[0])


@kernel
def raise_power(value: int) -> int:
    return value**2


@pytest.mark.parametrize(
    ("function", "message"), [(scale_value, "floats"), (read_float, "floats"), (raise_power, "Pow")]
)
def test_translate_kernels_rejects_unsupported_code(function, message):
    with pytest.raises(TranslationError, match=message):
        translate_kernels({"entry": function})


def test_translate_kernels_requires_prototype():
    with pytest.raises(TranslationError, match=r"app\.h has no prototype for entry"):
        translate_kernels({"entry": combine}, header=("app.h", "int32_t other(void);"))
