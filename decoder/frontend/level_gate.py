"""The first stage of activity detection, which spares a quiet room most of the spectral analysis.

Two broadband levels, of the treble and of the bass, are compared with their running means. Unless
one rises, only every _ANALYSIS_PERIOD-th frame is analyzed, and the others repeat its cepstra.
"""

from dmhmm.decoder.compiler import I16, Record, keep_pointer_in_register, kernel
from dmhmm.decoder.frontend.fft import approximate_abs

_ANALYSIS_PERIOD = 8
#: Frames analyzed from a rise on: those whose windows overlap it, and one more.
_HANGOVER_FRAMES = 3
#: The bass level is that of differences between the sums of pairs that are this many pairs apart.
_BASS_LAG = 4
#: A running mean has this many fraction bits, and a time constant of 2 to this power, in frames.
_MEAN_SHIFT = 4


class LevelGate(Record):
    treble_mean: int
    bass_mean: int
    #: Frames since a level rose. After the hangover it cycles through one period.
    quiet_frames: int


@kernel
def reset_level_gate(gate: LevelGate) -> None:
    """Open the gate. It stays open until the means have approached the levels."""
    gate.treble_mean = gate.bass_mean = 0
    gate.quiet_frames = -1


@kernel(inline=False)
def update_level_gate(gate: LevelGate, samples: I16, count: int, hop: int) -> bool:
    """Return whether to analyze the frame of `count` `samples`, of which the last `hop` are new."""
    pair_count = min(((hop + 1) >> 1) + _BASS_LAG, count >> 1) - _BASS_LAG
    if pair_count <= 0:
        return True
    treble, bass = _measure_levels(samples + count - 2 * (pair_count + _BASS_LAG), pair_count)
    gate.quiet_frames += 1
    if _has_risen(treble, gate.treble_mean) or _has_risen(bass, gate.bass_mean):
        gate.quiet_frames = 0
    elif gate.quiet_frames == _HANGOVER_FRAMES - 1 + _ANALYSIS_PERIOD:
        gate.quiet_frames -= _ANALYSIS_PERIOD
    gate.treble_mean += treble - (gate.treble_mean >> _MEAN_SHIFT)
    gate.bass_mean += bass - (gate.bass_mean >> _MEAN_SHIFT)
    return gate.quiet_frames < _HANGOVER_FRAMES


@kernel(inline=True)
def _measure_levels(samples: I16, pair_count: int) -> tuple[int, int]:
    """Return the levels, below 2**25, of the `pair_count` pairs that follow the first _BASS_LAG."""
    treble = bass = 0
    for _ in range(pair_count):
        first, second = samples[2 * _BASS_LAG], samples[2 * _BASS_LAG + 1]
        treble += approximate_abs(second - first)
        bass += approximate_abs(first + second - samples[0] - samples[1])
        samples = keep_pointer_in_register(samples + 2)
    return treble, bass


@kernel(inline=True)
def _has_risen(level: int, mean: int) -> bool:
    """Return whether `level` exceeds `mean` by a quarter, which is 1.9 dB."""
    return level << _MEAN_SHIFT > mean + (mean >> 2)
