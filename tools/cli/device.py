"""Commands that put the decoder on a microcontroller."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from dmhmm.tools.cli import options
from dmhmm.tools.cli.console import exit_on_errors, print_fields, print_json

CORES = "cortex-m0, cortex-m3, cortex-m4, cortex-m7, cortex-m33, rv32imc or rv32imfc"
Clock = Annotated[
    float | None,
    typer.Option(metavar="MHZ", help="Size the ring buffer for this clock, not the minimum one."),
]


def run_firmware(
    app: options.App,
    target: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="C source: c99, arduino, esp-idf or zephyr. A web page: wasm. "
            f"A static library: host, {CORES}.",
        ),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The output directory.")
    ],
    self_test: Annotated[
        Path | None,
        typer.Option(metavar="AUDIO", help="The self-test's clip, instead of a synthetic one."),
    ] = None,
) -> None:
    """Write the decoder as C source or a static library, with the blob and examples.

    \b
    Example:
      dmhmm firmware app.dmb --target arduino -o speech
      dmhmm firmware app.dmb --target cortex-m0 -o firmware
    """
    from dmhmm.tools.firmware import build_firmware

    for path in build_firmware(app, output, target=target, self_test=self_test):
        print(path)


def emulate(
    app: options.App,
    audio: options.Audio,
    target: Annotated[str, typer.Option(metavar="CORE", help=f"{CORES}.")] = "cortex-m3",
    as_json: options.Json = False,
    no_reject: options.NoReject = False,
    clock: Clock = None,
) -> None:
    """Run the firmware on an emulated core, check it against the host, and count its costs.

    \b
    Example:
      dmhmm emulate app.dmb clip.wav --target cortex-m0
    """
    from dmhmm.decoder import Recognizer
    from dmhmm.tools.common.recordings import read_audio_files
    from dmhmm.tools.common.result_formats import result_to_dict
    from dmhmm.tools.firmware import emulate

    names, recordings, problems = read_audio_files(audio, Recognizer(app, expand=False).sample_rate)
    if not recordings:
        exit_on_errors(problems)
    run = emulate(app, recordings, target=target, reject=not no_reject, clock_mhz=clock)
    results = list(zip(names, run.results, strict=True))
    if as_json:
        print_json(run.to_json_dict() | {"results": [result_to_dict(*pair) for pair in results]})
    else:
        for name, result in results:
            print(f"{name}\t{result.text}")
        print(f"\n{run.target}, {run.audio_seconds:.1f} s of audio. Cycles assume no wait states.")
        stages = run.stage_instructions_per_audio_second
        by_stage = {"all": run.instructions_per_audio_second, **stages}
        ram = {"all": run.ram_bytes, "arena": run.arena_bytes, "stack": run.stack_bytes}
        print_fields(
            {
                "instructions per audio second": by_stage,
                "instructions in the worst frame": run.worst_frame_instructions,
                **format_real_time_fields(run.real_time.to_json_dict()),
                "RAM bytes": ram,
                "flash bytes": {"code": run.code_bytes, "blob": run.blob_bytes},
                "bit-exact with the host": "yes" if run.bit_exact else "NO",
            }
        )
    if not run.bit_exact:
        problems.append("the firmware and the host disagree: this is a bug in dmhmm")
    exit_on_errors(problems)


def format_real_time_fields(record: Mapping[str, Any]) -> dict[str, object]:
    """Return `record` with the keys of a `RealTimeEstimate` replaced by their printed fields."""
    fields = dict(record)
    rates = fields.pop("cycles_per_audio_second")
    worst_frame_cycles = fields.pop("worst_frame_cycles")
    clock_hz, min_clock_hz = fields.pop("clock_hz"), fields.pop("min_clock_hz")
    buffer = f"{fields.pop('buffer_samples'):,} samples at {clock_hz / 1e6:g} MHz"
    if clock_hz < min_clock_hz:
        buffer += ", and more for longer speech: that clock is below the minimum"
    return fields | {
        "estimated cycles per audio second": {
            state: "not reached" if rate is None else rate for state, rate in rates.items()
        },
        "cycles in the worst frame": worst_frame_cycles,
        "minimum clock": f"{min_clock_hz / 1e6:g} MHz",
        "ring buffer": buffer,
    }
