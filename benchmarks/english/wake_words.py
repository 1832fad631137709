"""Wake words alone and inside speech: misses, false alarms and latency."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from benchmarks.english import detection, signals
from benchmarks.english.coffee import WAKE_WORD_PAUSE
from benchmarks.english.metrics import Metric, compute_hourly_rate, compute_rate
from benchmarks.english.scoring import stream_results, summarize_delays
from benchmarks.english.signals import SAMPLE_RATE
from benchmarks.english.workload import WAKE_WORDS

#: The maximum mean miss rate of each condition. "Matched" is one false alarm in 2.5 hours.
MAX_MISSES = {
    ("alone", "matched"): 0.05,
    ("spliced", "matched"): 0.1,
    ("alone", "default"): 0.1,
    ("spliced", "default"): None,
}
_CONTEXT_SAMPLES = 2 * SAMPLE_RATE


def read_splice_contexts(workload):
    """Return the speech before and after the most central word boundary without a pause."""
    contexts = []
    for samples, words in workload.align_sentences(150):
        if boundaries := [a[2] for a, b in pairwise(words) if a[2] == b[1]]:
            cut = min(boundaries, key=lambda boundary: abs(2 * boundary - len(samples)))
            contexts.append((samples[:cut][-_CONTEXT_SAMPLES:], samples[cut:][:_CONTEXT_SAMPLES]))
    return contexts


def splice_wake_word(clip, before, after):
    word = signals.trim_to_speech(clip, WAKE_WORD_PAUSE)
    word = signals.match_level(word, np.concatenate([before, after]))
    return signals.convert_to_int16(np.concatenate([before, word, after]))


def measure_wake_words(workload):
    speech = detection.read_background_speech(workload)
    noisy_speech = detection.add_background_noise(workload, speech)
    seconds, contexts = signals.count_seconds(speech), read_splice_contexts(workload)
    miss_rates, delays = defaultdict(list), []
    for word in WAKE_WORDS:
        blob, clips = workload.export_wake_word(word), workload.read_wake_word_clips(word)
        yield Metric(f"{word}: blob", len(blob) / 1024, "KiB", maximum=128)
        detector = detection.DmhmmDetector(blob)
        matched, alarm_count = detection.find_threshold(detector, noisy_speech)
        detail = f"{alarm_count} in {seconds / 3600:.2f} h"
        yield Metric(f"{word}: matched threshold", float(matched), detail=detail)

        thresholds = {"matched": matched, "default": detector.default_threshold}
        spliced = [splice_wake_word(x, *contexts[i % len(contexts)]) for i, x in enumerate(clips)]
        mixes = {
            "alone": detection.add_demand_noise(workload, clips),
            "spliced": detection.add_demand_noise(workload, spliced),
        }
        for key in MAX_MISSES:
            missed = detection.check_missed(detector, mixes[key[0]], thresholds[key[1]])
            miss_rates[key].append(np.mean(missed))
            yield compute_rate(f"{word}: missed {key[0]}, {key[1]} threshold", missed)
        for name, passages in (("clean", speech), ("noisy", noisy_speech)):
            count = sum(detector.count_detections(x, thresholds["default"]) for x in passages)
            label = f"{word}: false alarms in {name} speech, default threshold"
            yield compute_hourly_rate(label, count, seconds, maximum=1)
        delays += measure_delays(detector, clips[::3])
    for key, maximum in MAX_MISSES.items():
        label = f"mean missed {key[0]}, {key[1]} threshold"
        yield Metric(label, float(np.mean(miss_rates[key])), "%", maximum=maximum)
    yield from summarize_delays("latency", delays, max_milliseconds=300)


def measure_delays(detector, clips):
    """Return the seconds from the end of the speech, by its energy, to each first detection."""
    detector.start_stream(detector.default_threshold)
    delays = []
    for clip in clips:
        if detected := next(stream_results(detector.recognizer, clip), None):
            _, end = signals.find_speech_span(clip, WAKE_WORD_PAUSE)
            delays.append(detected[0] - end / SAMPLE_RATE)
    return delays
