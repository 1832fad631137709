"""Measure an English model on held-out audio, with default export and rejection on.

    python -m benchmarks.english_accuracy [MODEL] [--only PART]... [--fraction F] [--json FILE]

docs/benchmarks.md has the methods and the corpora. Choose no setting by what it prints.
"""

import argparse
import json
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.english import coffee, commands, false_accepts, resources, wake_words
from benchmarks.english.workload import Workload

#: Each part yields metrics. The longest come first, which balances the worker processes.
PARTS = {
    "wake-words": wake_words.measure_wake_words,
    "demand": coffee.measure_demand,
    "cortex-m0": partial(resources.measure_device, target="cortex-m0"),
    "cortex-m4": partial(resources.measure_device, target="cortex-m4"),
    "near-misses": false_accepts.measure_near_misses,
    "false-accepts": false_accepts.measure_false_accepts,
    "learners": commands.measure_learners,
    "commands": commands.measure_ten_commands,
    "long-stream": resources.measure_long_stream,
    "gated-orders": coffee.measure_gated_orders,
    "dishwashing": coffee.measure_dishwashing,
    "talker": coffee.measure_talker,
    "loud-sounds": coffee.measure_loud_sounds,
    "reverberation": coffee.measure_reverberation,
    "untrained-words": commands.measure_untrained_words,
    "names": commands.measure_names,
    "clean": coffee.measure_clean,
}


def run_part(name, model_name, fraction):
    """Return the part's metrics, its CPU seconds, and the traceback if it raised an exception."""
    metrics, error, start_time = [], None, time.process_time()
    try:
        with threadpool_limits(1):
            for metric in PARTS[name](Workload(model_name, fraction)):
                metrics.append(metric)
    except Exception:  # the other parts and the metrics so far are still reported
        error = traceback.format_exc()
    return metrics, time.process_time() - start_time, error


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="english")
    parser.add_argument("--only", action="append", choices=PARTS, metavar="|".join(PARTS))
    parser.add_argument("--fraction", type=float, default=1.0, help="of each test set")
    parser.add_argument("--jobs", type=int, help="worker processes; default: one per core")
    parser.add_argument("--json", type=Path, help="rewritten whenever a part ends")
    arguments = parser.parse_args()
    if not 0 < arguments.fraction <= 1:
        parser.error(f"--fraction: {arguments.fraction} is not in (0, 1]")

    parts = {}
    report = {"model": arguments.model, "fraction": arguments.fraction, "parts": parts}
    with ProcessPoolExecutor(arguments.jobs) as pool:
        futures = {
            pool.submit(run_part, name, arguments.model, arguments.fraction): name
            for name in arguments.only or PARTS
        }
        for future in as_completed(futures):
            metrics, seconds, error = future.result()
            lines = [metric.format_line() for metric in metrics]
            print(
                f"{futures[future]} ({seconds:.0f} CPU s)",
                *lines,
                error or "",
                sep="\n",
                flush=True,
            )
            parts[futures[future]] = {
                "metrics": [metric.to_dict() for metric in metrics],
                "cpu_seconds": seconds,
                "error": error,
            }
            if arguments.json:
                arguments.json.write_text(json.dumps(report, indent=2), "utf-8")
    sys.exit(any(part["error"] for part in parts.values()))


if __name__ == "__main__":
    main()
