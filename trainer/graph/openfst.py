"""OpenFst algorithms, through kaldifst, on `Automaton` arrays.

Automata are exchanged as ConstFst files: one Python call per arc would dominate the run time.
"""

import struct
import tempfile
from pathlib import Path

import kaldifst
import numpy as np

from dmhmm.trainer.graph.automaton import STOP, Automaton

# Magic, "const", "standard", version 2, no flags, and the one property "expanded".
_PREAMBLE = struct.pack("<ii5si8siiQ", 0x7EB2FDD6, 5, b"const", 8, b"standard", 2, 0, 1)
_SIZES = struct.Struct("<qqq")  # start state, states, arcs
_STATE = np.dtype([("final", "<f4"), ("first", "<u4"), ("arcs", "<u4"), ("epsilons", "<u4", 2)])
_ARC = np.dtype([("input", "<i4"), ("output", "<i4"), ("cost", "<f4"), ("target", "<i4")])


def minimize_automaton(automaton: Automaton) -> Automaton:
    """Trim the automaton and merge equivalent states, without weight pushing."""
    return _minimize_fst(_to_fst(automaton))


def determinize_automaton(automaton: Automaton) -> Automaton:
    """Determinize and minimize a determinizable automaton.

    Merged arcs keep their minimum cost and defer the residual, giving language model look-ahead.
    """
    return _minimize_fst(kaldifst.determinize(_to_fst(automaton)))


def try_determinize(automaton: Automaton, *, max_states: int) -> Automaton:
    """Determinize and minimize, or return `automaton` unchanged if that exceeds `max_states`."""
    fst = _to_fst(automaton)
    try:
        kaldifst.determinize_star(fst, max_states=max_states)
    except RuntimeError:
        return automaton
    return _minimize_fst(fst)


def remove_epsilons(automaton: Automaton) -> Automaton:
    fst = _to_fst(automaton)
    kaldifst.rmepsilon(fst)
    return _minimize_fst(fst)


def _minimize_fst(fst: kaldifst.StdVectorFst) -> Automaton:
    kaldifst.connect(fst)
    kaldifst.minimize_encoded(fst)
    return _from_fst(fst)


def _to_fst(automaton: Automaton) -> kaldifst.StdVectorFst:
    automaton = automaton.sort_by_source()
    states = np.zeros(automaton.state_count, _STATE)
    states["final"] = np.inf
    states["final"][automaton.targets[automaton.symbols == STOP]] = 0
    states["arcs"] = np.bincount(automaton.sources, minlength=len(states))
    states["first"] = np.cumsum(states["arcs"]) - states["arcs"]
    arcs = np.empty(len(automaton.sources), _ARC)
    arcs["input"] = arcs["output"] = automaton.symbols
    arcs["cost"] = automaton.costs
    arcs["target"] = automaton.targets
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "graph.fst")
        with path.open("wb") as file:
            file.write(_PREAMBLE + _SIZES.pack(0, len(states), len(arcs)))
            file.writelines([states.data, arcs.data])
        return kaldifst.StdVectorFst(kaldifst.StdConstFst.read(str(path)))


def _from_fst(fst: kaldifst.StdVectorFst) -> Automaton:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "graph.fst")
        if not kaldifst.StdConstFst(fst).write(str(path)):
            raise OSError(f"cannot write a temporary file in {directory}")
        data = path.read_bytes()
    start, state_count, arc_count = _SIZES.unpack_from(data, len(_PREAMBLE))
    offset = len(_PREAMBLE) + _SIZES.size
    states = np.frombuffer(data, _STATE, state_count, offset)
    arcs = np.frombuffer(data, _ARC, arc_count, offset + states.nbytes)
    numbers = np.arange(state_count)
    if state_count:
        numbers[[0, start]] = start, 0
    return Automaton(
        np.repeat(numbers, states["arcs"]),
        numbers[arcs["target"]],
        arcs["input"].astype(np.int64),
        arcs["cost"].astype(np.float64),
    )
