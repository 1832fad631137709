"""The DSP intrinsics match NumPy as portable code and as Arm instructions."""

import numpy as np
import pytest

from dmhmm.decoder.compiler import dsp
from dmhmm.tools.firmware import TARGETS
from dmhmm.tools.firmware.core import Core
from dmhmm.tools.firmware.image import link_image

ENTRIES = {name: item for name, item in vars(dsp).items() if getattr(item, "arm_instruction", None)}


def join_halves(halves):
    return halves.astype("<i2").view("<i4")[0]


def compute_references(words):
    left, right, _ = words.view("<i2").reshape(3, 2).astype(np.int64)
    return {
        "pack_halves": join_halves(np.array([left[0], right[0]])),
        "pack_high_halves": join_halves(np.array([left[1], right[1]])),
        "sum_products": left @ right,
        "subtract_products": left * right @ [1, -1],
        "accumulate_products": left @ right + words[2],
        "multiply_high": (int(words[0]) * int(words[1]) + 2**31) >> 32,
        "saturate_int16": np.clip(words[0], -32768, 32767),
        "saturate_uint7": np.clip(words[0], 0, 127),
        "zero_extend_even_bytes": join_halves(words[:1].view("u1")[::2]),
        "zero_extend_odd_bytes": join_halves(words[:1].view("u1")[1::2]),
        "sign_extend_even_bytes": join_halves(words[:1].view("i1")[::2]),
        "sign_extend_odd_bytes": join_halves(words[:1].view("i1")[1::2]),
    }


@pytest.mark.parametrize("target", ["host", "cortex-m0", "cortex-m4", "cortex-m33"])
def test_dsp_intrinsics_match_numpy(target):
    rng = np.random.default_rng(0)
    halves = [rng.integers(-32768, 32768, (50, 6)), rng.choice([-32768, -1, 0, 32767], (200, 6))]
    core = None if target == "host" else Core(link_image(ENTRIES, TARGETS[target]))
    for words in np.vstack([*halves, np.full(6, -32768)]).astype("<i2").view("<i4"):
        references = compute_references(words)
        for name, function in ENTRIES.items():
            arguments = words[: len(function.parameter_types)].tolist()
            actual = core.call_function(name, *arguments) if core else function(*arguments)
            assert actual == np.int64(references[name]).astype(np.int32), name


def test_dsp_intrinsics_are_single_instructions_on_m4():
    image = link_image(ENTRIES, TARGETS["cortex-m4"])
    instruction_and_return_bytes = 4 + 2
    assert {function.size for function in image.functions} == {instruction_and_return_bytes}
