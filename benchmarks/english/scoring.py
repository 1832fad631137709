"""Decodes clips and scores the commands in them. A wake word's result is not a command."""

import numpy as np

from benchmarks.english.metrics import Metric
from benchmarks.english.signals import CHUNK_SAMPLES, SAMPLE_RATE, split_chunks
from dmhmm.decoder import join_results
from dmhmm.tools.evaluation import DecodedUtterance
from dmhmm.trainer.dataset.augmentation.silence import pad_with_background


def decode_commands(recognizer, samples):
    """Return the accepted commands in `samples`."""
    return [r for r in recognizer.listen([samples]) if r.words and r.wake_word is None]


def check_correct(recognizer, pairs):
    """Return whether each (utterance, samples) gives the labelled slots, or else the words."""
    return [
        DecodedUtterance(utterance, join_results(decode_commands(recognizer, samples))).is_correct
        for utterance, samples in pairs
    ]


def check_accepted(recognizer, clips):
    return [bool(decode_commands(recognizer, samples)) for samples in clips]


def stream_results(recognizer, samples):
    """Yield (seconds fed, accepted result) for `samples` and then 2 s of their background noise."""
    rng = np.random.default_rng(0)
    stream = pad_with_background(samples.astype(np.float32), SAMPLE_RATE, 0, 2 * SAMPLE_RATE, rng)
    recognizer.reset()
    for count, chunk in enumerate(split_chunks(stream.astype(np.int16)), 1):
        for result in recognizer.feed(chunk):
            if result.words:
                yield count * CHUNK_SAMPLES / SAMPLE_RATE, result


def summarize_delays(name, delays, max_milliseconds=None):
    """Return the median and the 95th percentile of `delays`, which are in seconds."""
    values = 1000 * np.percentile(delays or [np.nan], [50, 95])
    return [
        Metric(f"{name}, {label}", value, "ms", None, max_milliseconds, f"{len(delays)} results")
        for label, value in zip(("median", "95th percentile"), values.tolist(), strict=True)
    ]


def measure_latency(recognizer, clips):
    """Time each result from the end of its last word, as the decoder reports it."""
    delays = [
        seconds - result.words[-1].end
        for samples in clips
        for seconds, result in stream_results(recognizer, samples)
    ]
    return summarize_delays("latency", delays)
