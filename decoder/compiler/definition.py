"""The input of the kernel compiler: a Python function and its compilation options."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple


@dataclass(eq=False)
class KernelDefinition:
    """A kernel's function and options, compared by identity."""

    function: Callable[..., Any]
    _: KW_ONLY
    #: Marks pointer arguments `noalias`: memory written through one is not accessed by another.
    disjoint: bool = False
    #: True forces inlining and False forbids it.
    inline: bool | None = None
    #: Loop unroll count on targets without SIMD.
    unroll: int = 1
    #: Profiling stage of the kernel and its callees. A kernel with a stage is never inlined.
    stage: str | None = None
    #: One Arm DSP instruction that computes the result, as GNU inline assembly: %0 is the result,
    #: and the arguments follow. The generated C uses it instead of the body where it is available.
    arm_instruction: str | None = None
    #: Set by `link_together`.
    link_unit: "LinkUnit | None" = None


class EntryPoint(NamedTuple):
    """A kernel that Python calls with arguments of `argument_types`."""

    kernel: KernelDefinition
    argument_types: tuple[type, ...]


class LinkUnit(NamedTuple):
    """Entry points that are compiled as one module, so that their callees are compiled once."""

    entries: tuple[EntryPoint, ...]
    #: False selects a low optimization level, which compiles faster.
    is_hot: bool = True
