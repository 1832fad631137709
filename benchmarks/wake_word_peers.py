"""Wake words beside the peers: misses at equal false-alarm rates, and speed in 10 ms chunks.

    python -m benchmarks.wake_word_peers [MODEL] [--only SYSTEM]... [--fraction F] [--json FILE]

It needs the wake-peers extra. A peer's misses are cached, by its version and by the audio.
"""

import argparse
import json
import timeit
from functools import partial
from importlib.metadata import version
from pathlib import Path

from benchmarks.clock import get_cpu_seconds
from benchmarks.english import detection
from benchmarks.english.signals import count_seconds, split_chunks
from benchmarks.english.workload import WAKE_WORDS, Workload, compute_digest, load_or_compute
from benchmarks.wake_word_detectors import PEERS


def measure_misses(detector, passages, clips):
    threshold, false_alarms = detection.find_threshold(detector, passages)
    return {
        "missed": sum(detection.check_missed(detector, clips, threshold)),
        "clips": len(clips),
        "threshold": float(threshold),
        "false_alarms": false_alarms,
        "background_hours": count_seconds(passages) / 3600,
    }


def measure_xcpurt(detector, samples):
    """Return the best of three timings in 10 ms chunks, after one pass to warm up."""
    chunks = split_chunks(samples)
    detector.start_stream(detector.default_threshold)

    def feed_chunks():
        for chunk in chunks:
            detector.feed_chunk(chunk)

    timings = timeit.repeat(feed_chunks, timer=get_cpu_seconds, number=1, repeat=4)
    return min(timings[1:]) / count_seconds([samples])


def create_detector(workload, system, wake_word):
    if system in PEERS:
        return PEERS[system](wake_word)
    return detection.DmhmmDetector(workload.export_wake_word(wake_word))


def main():
    systems = ["dmhmm", *PEERS]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="english")
    parser.add_argument("--only", action="append", choices=systems)
    parser.add_argument("--fraction", type=float, default=1.0, help="of each test set")
    parser.add_argument("--speed-only", action="store_true", help="do not measure the misses")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    arguments = parser.parse_args()
    workload = Workload(arguments.model, arguments.fraction)
    passages = detection.add_background_noise(workload, detection.read_background_speech(workload))
    passage_digest, report = compute_digest(*passages), {}

    for system in arguments.only or systems:
        peer = PEERS.get(system)
        xcpurt = measure_xcpurt(create_detector(workload, system, WAKE_WORDS[0]), passages[0])
        report[system] = {"xcpurt": xcpurt, "wake_words": {}}
        print(f"{system}: xcpuRT {xcpurt:.5f} in 10 ms chunks of noisy speech", flush=True)
        for wake_word in () if arguments.speed_only else peer.wake_words if peer else WAKE_WORDS:
            clips = detection.add_demand_noise(workload, workload.read_wake_word_clips(wake_word))
            detector = create_detector(workload, system, wake_word)
            measure = partial(measure_misses, detector, passages, clips)
            if peer:
                key = compute_digest(version(peer.package), peer.thresholds, passage_digest, *clips)
                measure = partial(load_or_compute, f"{peer.package}-{key}", measure)
            row = report[system]["wake_words"][wake_word] = measure()
            print(
                f"  {wake_word:14}{row['missed'] / row['clips']:6.1%} of {row['clips']} missed, "
                f"with {row['false_alarms']} false alarms in {row['background_hours']:.2f} h "
                f"at threshold {row['threshold']:.6g}",
                flush=True,
            )
    if arguments.json:
        arguments.json.write_text(json.dumps(report, indent=2), "utf-8")


if __name__ == "__main__":
    main()
