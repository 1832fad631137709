"""The clock rate and ring buffer size with which the decoder keeps up with a microphone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

#: Name of each value of `dmhmm_get_listening_state`.
LISTENING_STATES = ("idle", "waiting", "decoding")
_MEGAHERTZ = 1_000_000


class FrameCost(NamedTuple):
    """The work of feeding one chunk of at most a frame."""

    cycles: int
    sample_count: int
    #: Index in `LISTENING_STATES`: the higher of the states before and after the chunk.
    state: int


@dataclass(frozen=True)
class RealTimeEstimate:
    """Estimated cycles, for memory with no wait states, and the requirements that follow."""

    #: By name in `LISTENING_STATES`; None for a state that the audio never reached.
    cycles_per_audio_second: dict[str, int | None]
    worst_frame_cycles: int
    #: The highest of `cycles_per_audio_second`, rounded up to a whole MHz.
    min_clock_hz: int
    #: The clock rate for which `buffer_samples` holds.
    clock_hz: int
    #: Peak occupancy of a ring buffer that is written a frame at a time.
    buffer_samples: int

    def to_json_dict(self) -> dict[str, object]:
        """Return the keys that `emulate --json` and `inspect --target --json` share."""
        return {
            "cycles_per_audio_second": self.cycles_per_audio_second,
            "worst_frame_cycles": self.worst_frame_cycles,
            "min_clock_hz": self.min_clock_hz,
            "clock_hz": self.clock_hz,
            "buffer_samples": self.buffer_samples,
        }


def estimate_real_time(
    streams: Sequence[Sequence[FrameCost]], sample_rate: int, clock_hz: int | None = None
) -> RealTimeEstimate:
    """Summarize independent `streams`. `clock_hz` defaults to the minimum clock rate."""
    frames = [frame for stream in streams for frame in stream]
    rates: dict[str, int | None] = {}
    for state, name in enumerate(LISTENING_STATES):
        selected = [frame for frame in frames if frame.state == state]
        seconds = sum(frame.sample_count for frame in selected) / sample_rate
        rates[name] = round(sum(frame.cycles for frame in selected) / seconds) if seconds else None
    min_clock_hz = math.ceil(max(rate or 1 for rate in rates.values()) / _MEGAHERTZ) * _MEGAHERTZ
    clock_hz = clock_hz or min_clock_hz
    peaks = [_compute_peak_occupancy(stream, sample_rate / clock_hz) for stream in streams]
    worst_frame_cycles = max((frame.cycles for frame in frames), default=0)
    return RealTimeEstimate(
        rates, worst_frame_cycles, min_clock_hz, clock_hz, max(peaks, default=0)
    )


def _compute_peak_occupancy(frames: Sequence[FrameCost], samples_per_cycle: float) -> int:
    """Simulate the queue, in which a frame stays until it is decoded. Times are in samples."""
    arrival_time, finish_time, peak = 0, 0.0, 0.0
    for frame in frames:
        start_time, arrival_time = arrival_time, arrival_time + frame.sample_count
        finish_time = max(finish_time, arrival_time) + frame.cycles * samples_per_cycle
        peak = max(peak, finish_time - start_time)
    return math.ceil(peak)
