"""The wake-word peers, behind the interface of `benchmarks.english.detection.DmhmmDetector`."""

from functools import cache

import numpy as np
from scipy.special import expit

from benchmarks.english.signals import SAMPLE_RATE, split_chunks
from benchmarks.english.workload import WAKE_WORDS, compute_digest

_BLOCK_SAMPLES = 1280


class EventDetector:
    """A peer whose `feed_chunk` returns its number of detections."""

    def count_detections(self, samples, threshold):
        self.start_stream(threshold)
        return sum(map(self.feed_chunk, split_chunks(samples, _BLOCK_SAMPLES)))


class ScoreDetector:
    """A peer whose `feed_chunk` returns its maximum probability. It is never reset."""

    thresholds = tuple(expit(np.linspace(-6, 12, 721)).tolist())
    wake_words = ("alexa",)

    def __init__(self):
        self._scores = {}

    def start_stream(self, threshold):
        """Do nothing, because `count_detections` applies the threshold to the scores."""

    def count_detections(self, samples, threshold):
        """Count the scores above `threshold` that follow at least 1 s of lower scores."""
        if (key := compute_digest(samples)) not in self._scores:
            blocks = split_chunks(samples, _BLOCK_SAMPLES)
            self._scores[key] = np.array([self.feed_chunk(block) for block in blocks])
        gaps = np.diff(np.flatnonzero(self._scores[key] > threshold), prepend=-np.inf)
        return int((gaps > SAMPLE_RATE / _BLOCK_SAMPLES).sum())


class MicroWakeWord(ScoreDetector):
    package = "pymicro-wakeword"
    default_threshold = 0.9

    def __init__(self, wake_word):
        import pymicro_wakeword as peer

        super().__init__()
        self._model = peer.MicroWakeWord.from_builtin(peer.Model(wake_word))
        self._features = peer.MicroWakeWordFeatures()

    def feed_chunk(self, chunk):
        frames = self._features.process_streaming(chunk.tobytes())
        return max(map(self._model.process_streaming_prob, frames), default=0.0)


class OpenWakeWord(ScoreDetector):
    package = "pyopen-wakeword"
    default_threshold = 0.5

    def __init__(self, wake_word):
        import pyopen_wakeword as peer

        super().__init__()
        self._model = peer.OpenWakeWord.from_builtin(peer.Model(wake_word))
        self._features = peer.OpenWakeWordFeatures.from_builtin()

    def feed_chunk(self, chunk):
        embeddings = self._features.process_streaming(chunk.tobytes())
        return max((p for e in embeddings for p in self._model.process_streaming(e)), default=0.0)


class Porcupine(EventDetector):
    """The threshold is 1 minus Porcupine's sensitivity."""

    package = "pvporcupine"
    wake_words = WAKE_WORDS
    thresholds = tuple(index / 100 for index in range(101))
    default_threshold = 0.5

    def __init__(self, wake_word):
        self._wake_word, self._engine, self._pending = wake_word, None, []

    def start_stream(self, threshold):
        import pvporcupine

        if self._engine is not None:
            self._engine.delete()
        self._engine = pvporcupine.create(keywords=[self._wake_word], sensitivities=[1 - threshold])
        self._pending = []

    def feed_chunk(self, chunk):
        self._pending += chunk.tolist()
        count, length = 0, self._engine.frame_length
        while len(self._pending) >= length:
            count += self._engine.process(self._pending[:length]) >= 0
            del self._pending[:length]
        return count


class PocketSphinxKeyphrase(EventDetector):
    package = "pocketsphinx"
    wake_words = ("alexa",)
    thresholds = tuple(10.0**exponent for exponent in range(-30, 41, 2))
    default_threshold = 1e-30

    def __init__(self, wake_word):
        import pocketsphinx

        @cache
        def create_decoder(threshold):
            decoder = pocketsphinx.Decoder(
                keyphrase=wake_word, kws_threshold=threshold, lm=None, loglevel="FATAL"
            )
            decoder.start_utt()
            return decoder

        self._create_decoder = create_decoder

    def start_stream(self, threshold):
        self._decoder = self._create_decoder(threshold)
        self._restart_utterance()

    def feed_chunk(self, chunk):
        self._decoder.process_raw(chunk.tobytes())
        if is_detected := self._decoder.hyp() is not None:
            self._restart_utterance()
        return int(is_detected)

    def _restart_utterance(self):
        self._decoder.end_utt()
        self._decoder.start_utt()


#: In ascending order of CPU time.
PEERS = {
    "microWakeWord": MicroWakeWord,
    "Porcupine": Porcupine,
    "PocketSphinx": PocketSphinxKeyphrase,
    "openWakeWord": OpenWakeWord,
}
