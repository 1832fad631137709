"""Runs the firmware on recordings, compares it with the host decoder and profiles it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder import Recognizer, Result, join_results, read_blob
from dmhmm.decoder.recognizer import BlobSource
from dmhmm.formats.audio import read_audio
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.blob.layout import Setting
from dmhmm.formats.errors import InputError
from dmhmm.tools.firmware.image import link_image
from dmhmm.tools.firmware.interface import C_FUNCTIONS
from dmhmm.tools.firmware.real_time import RealTimeEstimate, estimate_real_time
from dmhmm.tools.firmware.self_test import SYNTHETIC_SPEECH
from dmhmm.tools.firmware.targets import TARGETS, require_packages

if TYPE_CHECKING:
    from dmhmm.tools.firmware.device import Device

Recording = str | Path | NDArray[np.int16]
_MAX_CLOCK_MHZ = 10_000
_PROBE_NOISE_RMS = 10
_PROBE_SPEECH_SECONDS = 7.1


@dataclass(frozen=True)
class Emulation:
    """Recognition results and resource usage. Instructions are counted, and cycles estimated."""

    target: str
    audio_seconds: float
    instructions_per_audio_second: int
    #: By stage: "front end", "scoring", "search" and "other".
    stage_instructions_per_audio_second: dict[str, int]
    #: By function that was not inlined, in descending order.
    function_instructions_per_audio_second: dict[str, int]
    #: Maximum over the calls that feed one frame of samples.
    worst_frame_instructions: int
    worst_finish_instructions: int
    init_instructions: int
    #: The arena and the measured stack.
    ram_bytes: int
    arena_bytes: int
    stack_bytes: int
    #: Size of the library, including its tables and runtime helpers.
    code_bytes: int
    blob_bytes: int
    #: Whether every word, time, confidence and path cost equals the host's.
    bit_exact: bool
    results: tuple[Result, ...]
    real_time: RealTimeEstimate

    def to_json_dict(self) -> dict[str, object]:
        """Return the object that `emulate --json` prints, except for its "results" key."""
        return {
            "target": self.target,
            "audio_seconds": self.audio_seconds,
            "instructions_per_audio_second": self.instructions_per_audio_second,
            "stage_instructions_per_audio_second": self.stage_instructions_per_audio_second,
            "function_instructions_per_audio_second": self.function_instructions_per_audio_second,
            "worst_frame_instructions": self.worst_frame_instructions,
            "worst_finish_instructions": self.worst_finish_instructions,
            "init_instructions": self.init_instructions,
            "ram_bytes": self.ram_bytes,
            "arena_bytes": self.arena_bytes,
            "stack_bytes": self.stack_bytes,
            "code_bytes": self.code_bytes,
            "blob_bytes": self.blob_bytes,
            "bit_exact": self.bit_exact,
            **self.real_time.to_json_dict(),
        }


def are_identical(actual: Iterable[Result], expected: Iterable[Result]) -> bool:
    """Return whether two result sequences are equal, including their path costs."""
    return [(item, item.cost) for item in actual] == [(item, item.cost) for item in expected]


def emulate(
    blob: BlobSource,
    recordings: Iterable[Recording],
    *,
    target: str = "cortex-m3",
    reject: bool = True,
    clock_mhz: float | None = None,
) -> Emulation:
    """Decode `recordings` (paths or int16 samples) frame by frame on `target`, each as a stream.

    The buffer size is estimated for `clock_mhz`, by default the minimum clock rate.
    """
    clock_hz, data = _convert_clock_rate(clock_mhz), read_blob(blob)
    host = Recognizer(data)
    if not reject:
        search = replace(host.blob.search, min_confidence=0)
        host = Recognizer(data := pack_blob(replace(host.blob, search=search)))
    device = _create_device(data, target)
    core = device.core
    core.clear_counts()
    results, bit_exact, seconds = [], True, 0.0
    for recording in recordings:
        if isinstance(recording, np.ndarray):
            samples = recording.astype(np.int16, casting="safe")
        else:
            samples = read_audio(recording, host.sample_rate)
        utterances = list(device.decode_stream(samples, host.blob.front_end.hop))
        bit_exact &= are_identical(utterances, host.listen([samples]))
        results.append(join_results(utterances))
        seconds += len(samples) / host.sample_rate

    def compute_rates(counts: Iterable[tuple[str, int]]) -> dict[str, int]:
        return {name: round(count / seconds) if seconds else 0 for name, count in counts}

    stages = compute_rates(zip(core.stages, core.instructions.tolist(), strict=True))
    stack = core.measure_stack_bytes()
    return Emulation(
        target=target,
        audio_seconds=seconds,
        instructions_per_audio_second=sum(stages.values()),
        stage_instructions_per_audio_second=stages,
        function_instructions_per_audio_second=compute_rates(core.get_profile().most_common()),
        worst_frame_instructions=device.max_chunk_instructions,
        worst_finish_instructions=device.max_finish_instructions,
        init_instructions=device.init_instructions,
        ram_bytes=device.arena_bytes + stack,
        arena_bytes=device.arena_bytes,
        stack_bytes=stack,
        code_bytes=len(core.image.content),
        blob_bytes=len(data),
        bit_exact=bit_exact,
        results=tuple(results),
        real_time=estimate_real_time(device.stream_costs, host.sample_rate, clock_hz),
    )


def estimate_requirements(
    blob: BlobSource, target: str, *, clock_mhz: float | None = None
) -> RealTimeEstimate:
    """Estimate without recordings, by emulating low-level noise and synthetic speech."""
    clock_hz = _convert_clock_rate(clock_mhz)
    device = _create_device(read_blob(blob), target)
    sample_rate, hop = device.blob.front_end.sample_rate, device.blob.front_end.hop
    noise = np.random.default_rng(0).normal(0, _PROBE_NOISE_RMS, 2 * sample_rate).astype(np.int16)
    speech = read_audio(SYNTHETIC_SPEECH, sample_rate, end=_PROBE_SPEECH_SECONDS)
    for samples in (noise, speech):
        list(device.decode_stream(samples, hop))
    if device.blob.search.wake_words:  # the speech has no wake word, so bypass the gate
        device.core.call_function("dmhmm_set", device.arena, Setting.WAKE_TIMEOUT_FRAMES, 0)
        list(device.decode_stream(speech, hop))
    return estimate_real_time(device.stream_costs, sample_rate, clock_hz)


def _create_device(data: bytes, target: str) -> "Device":
    cores = [name for name, candidate in TARGETS.items() if candidate.is_emulated]
    if target not in cores:
        raise InputError(
            f"target {target!r} cannot be emulated: choose one of {', '.join(cores)}, "
            "or use `dmhmm decode`"
        )
    require_packages("elftools", "unicorn", "ziglang")
    from dmhmm.tools.firmware.device import Device

    return Device(link_image(C_FUNCTIONS, TARGETS[target]), data)


def _convert_clock_rate(clock_mhz: float | None) -> int | None:
    """Return `clock_mhz` in Hz."""
    if clock_mhz is None:
        return None
    if not 1 <= clock_mhz <= _MAX_CLOCK_MHZ:
        raise InputError(f"clock rate {clock_mhz:g} MHz is not in [1, {_MAX_CLOCK_MHZ}]")
    return round(clock_mhz * 1e6)
