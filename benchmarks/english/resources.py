"""Instructions and RAM on emulated cores, and the memory and word times of a long stream."""

from pathlib import Path

import numpy as np

from benchmarks.english import signals
from benchmarks.english.coffee import ORDER_PAUSE
from benchmarks.english.metrics import Metric, compute_rate
from benchmarks.english.scoring import check_correct
from benchmarks.english.signals import SAMPLE_RATE
from dmhmm.decoder import Recognizer
from dmhmm.tools.firmware import emulate

#: Millions of instructions per second of audio.
MAX_INSTRUCTIONS = {
    ("cortex-m0", "during speech"): 14,
    ("cortex-m4", "during speech"): 7,
    ("cortex-m0", "waiting in speech"): 10,
    ("cortex-m0", "idle"): 2,
}
STREAM_HOURS = 10


def measure_device(workload, target):
    """Emulate the coffee grammar on trimmed orders, and behind a wake word that is not spoken."""
    blob = workload.export_coffee_grammar()
    gated_blob = workload.export_coffee_grammar(wake_words=["computer"])
    orders = [samples for _, samples in workload.orders[::12]]
    conditions = {
        "during speech": (blob, [signals.trim_to_speech(x, ORDER_PAUSE) for x in orders]),
        "waiting in speech": (
            gated_blob,
            [x[: 8 * SAMPLE_RATE] for x in workload.read_passages(4)],
        ),
        "idle": (gated_blob, [signals.synthesize_room_tone(max(60 * workload.fraction, 5))]),
    }
    runs = {name: emulate(*inputs, target=target) for name, inputs in conditions.items()}
    for name, run in runs.items():
        millions = run.instructions_per_audio_second / 1e6
        maximum, detail = (
            MAX_INSTRUCTIONS.get((target, name)),
            f"{run.audio_seconds:.0f} s of audio",
        )
        yield Metric(f"instructions, {name}", millions, "M/s", maximum=maximum, detail=detail)
    decoding, waiting = runs["during speech"], runs["waiting in speech"]
    for stage, count in decoding.stage_instructions_per_audio_second.items():
        yield Metric(f"instructions, during speech: {stage}", count / 1e6, "M/s")
    yield Metric("code", decoding.code_bytes / 1024, "KiB")
    yield Metric("RAM with the stack", decoding.ram_bytes / 1024, "KiB", maximum=32)
    gated_ram = waiting.arena_bytes + max(waiting.stack_bytes, decoding.stack_bytes)
    yield Metric("RAM with a wake word", gated_ram / 1024, "KiB", maximum=32)
    yield Metric("blob with a wake word", len(gated_blob) / 1024, "KiB", maximum=256)
    yield compute_rate("bit-exact runs", [run.bit_exact for run in runs.values()], minimum=1)


def get_resident_mebibytes():
    fields = Path("/proc/self/status").read_text("utf-8").split()
    return int(fields[fields.index("VmRSS:") + 1]) / 1024


def measure_long_stream(workload):
    """Repeat one order, in room tone, every 30 s of one stream. Its times must not drift."""
    recognizer, period = Recognizer(workload.export_coffee_grammar()), 30
    order = next(pair[1] for pair in workload.orders if check_correct(recognizer, [pair])[0])
    block = signals.synthesize_room_tone(period).astype(np.float32)
    block[5 * SAMPLE_RATE :][: len(order)] += order
    block = signals.convert_to_int16(block)
    count = max(round(STREAM_HOURS * 3600 * workload.fraction / period), 2)
    recognizer.reset()
    offsets, resident_sizes = [], []
    for index in range(count):
        ends = [result.words[-1].end for result in recognizer.feed(block) if result.words]
        offsets += [end - index * period for end in ends[:1]]
        resident_sizes.append(get_resident_mebibytes())
    yield compute_rate("orders accepted", np.arange(count) < len(offsets), minimum=1)
    detail = f"in {count * period / 3600:.2f} h"
    drift = 1000 * float(np.ptp(offsets or [np.nan]))
    yield Metric("range of its end times", drift, "ms", maximum=100, detail=detail)
    growth = resident_sizes[-1] - resident_sizes[count // 2]
    yield Metric("memory growth in the second half", growth, "MiB", maximum=2)
