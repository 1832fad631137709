"""Wake-word misses at a fixed false-alarm rate, by one method for dmhmm and its peers."""

from bisect import bisect_left

import numpy as np

from benchmarks.english.signals import SAMPLE_RATE
from dmhmm.decoder import Recognizer
from dmhmm.tools.mixing import WAKE_WORD_FRAME_SECONDS, NoiseCondition

SNR_DB = 10
BACKGROUND_SECONDS = 2.5 * 3600
MAX_FALSE_ALARMS = 1
#: The number of passages that exceeds BACKGROUND_SECONDS.
_PASSAGE_COUNT = 260


class DmhmmDetector:
    """Every detector has `thresholds`, from the most permissive, and these three methods."""

    thresholds = tuple(np.arange(1, 256) / 255)

    def __init__(self, blob):
        self.recognizer = Recognizer(blob)
        self.default_threshold = self.recognizer.settings["wake_threshold"]

    def start_stream(self, threshold):
        self.recognizer.adjust(wake_threshold=threshold)
        self.recognizer.reset()

    def feed_chunk(self, chunk):
        return self.recognizer.feed(chunk)

    def count_detections(self, samples, threshold):
        self.start_stream(threshold)
        return sum(result.wake_word is not None for result in self.recognizer.listen([samples]))


def add_demand_noise(workload, clips):
    """Pad each clip with 1 s of silence at each end, and add one of the ten noises at SNR_DB."""
    noise = NoiseCondition(workload.demand_noises, SNR_DB, SAMPLE_RATE, WAKE_WORD_FRAME_SECONDS)
    return [noise.apply(clip, str(index)) for index, clip in enumerate(clips)]


def read_background_speech(workload):
    """Return passages of continuous speech that total BACKGROUND_SECONDS times the fraction."""
    passages, remaining = [], round(BACKGROUND_SECONDS * workload.fraction * SAMPLE_RATE)
    for passage in workload.read_passages(_PASSAGE_COUNT):
        if remaining > 0:
            passages.append(passage[:remaining])
            remaining -= len(passages[-1])
    return passages


def add_background_noise(workload, passages):
    """Mix `passages` like the wake words, without the padding."""
    return [mix[SAMPLE_RATE:-SAMPLE_RATE] for mix in add_demand_noise(workload, passages)]


def find_threshold(detector, passages):
    """Return the most permissive threshold with at most MAX_FALSE_ALARMS, and their count.

    A passage without an alarm has none at a stricter threshold. So each passage is decoded once,
    and only those with an alarm are decoded again when the threshold rises.
    """
    thresholds, index, alarms = detector.thresholds, 0, {}

    def count_alarms(threshold):
        return {key: detector.count_detections(passages[key], threshold) for key in alarms}

    def is_strict_enough(threshold):
        return sum(count_alarms(threshold).values()) <= MAX_FALSE_ALARMS

    for key, passage in enumerate(passages):
        if count := detector.count_detections(passage, thresholds[index]):
            alarms[key] = count
        if sum(alarms.values()) > MAX_FALSE_ALARMS and index < len(thresholds) - 1:
            last = len(thresholds) - 1
            index = bisect_left(thresholds, True, index + 1, last, key=is_strict_enough)
            alarms = {key: n for key, n in count_alarms(thresholds[index]).items() if n}
    return thresholds[index], sum(alarms.values())


def check_missed(detector, clips, threshold):
    return [detector.count_detections(clip, threshold) == 0 for clip in clips]
