"""The cost of pool indirection: a pooled blob against the same blob with expanded rows.

python -m benchmarks.indirection app.dmb AUDIO...
"""

import sys
import time
import timeit
from dataclasses import replace

from dmhmm.decoder import Recognizer
from dmhmm.formats.audio import read_audio
from dmhmm.formats.blob import pack_blob
from dmhmm.tools.firmware import emulate


def measure_blob(name, blob, clips):
    data = pack_blob(blob)
    run, desktop = emulate(data, clips, target="cortex-m3"), Recognizer(data)
    times = timeit.repeat(
        lambda: [desktop.decode(clip) for clip in clips], timer=time.process_time, number=3
    )
    print(
        f"{name}: {len(data):,} bytes; on the M3 {run.instructions_per_audio_second:,.0f} "
        f"instructions a second, {run.stage_instructions_per_audio_second['scoring']:,.0f} in "
        f"scoring; on the desktop {min(times) / 3 / run.audio_seconds:.5f} xcpuRT"
    )
    return [(result, result.cost) for result in run.results]


def main():
    pooled = Recognizer(sys.argv[1]).blob
    clips = [read_audio(path, pooled.front_end.sample_rate) for path in sys.argv[2:]]
    acoustics = pooled.acoustics
    tables = tuple(
        table[:, rows] for table, rows in zip(acoustics.tables, acoustics.pool_index.T, strict=True)
    )
    expanded = replace(pooled, acoustics=replace(acoustics, tables=tables, pool_index=None))
    assert measure_blob("pooled", pooled, clips) == measure_blob("expanded", expanded, clips)


if __name__ == "__main__":
    main()
