"""Copies of samples and cepstra. The firmware cannot call `memmove`."""

from dmhmm.decoder.compiler import I16, get_vector_bytes, keep_pointer_in_register, kernel

_RUN = 16


@kernel(inline=False)
def copy_values(source: I16, count: int, target: I16) -> None:
    """Copy `count` values. `target` may overlap `source` if it starts before it."""
    if not get_vector_bytes():
        for _ in range(count // _RUN):
            _copy_run(source, target)
            source = keep_pointer_in_register(source + _RUN)
            target = keep_pointer_in_register(target + _RUN)
        count %= _RUN
    for i in range(count):
        target[i] = source[i]


@kernel(inline=True, unroll=_RUN)
def _copy_run(source: I16, target: I16) -> None:
    for i in range(_RUN):
        target[i] = source[i]
