"""A corpus in memory, so that a timing includes no file input."""

from typing import NamedTuple

import numpy as np

from dmhmm.formats.corpus import read_corpus


class Speech(NamedTuple):
    clips: list
    transcripts: list
    paths: list
    sample_rate: int

    @property
    def seconds(self):
        return sum(map(len, self.clips)) / self.sample_rate

    def split_chunks(self):
        """Return each clip as a list of 10 ms chunks."""
        length = self.sample_rate // 100
        return [np.split(clip, range(length, len(clip), length)) for clip in self.clips]


def read_speech(corpus, sample_rate):
    utterances = read_corpus(corpus).utterances
    clips = [utterance.read(sample_rate) for utterance in utterances]
    return Speech(clips, [u.words for u in utterances], [u.audio for u in utterances], sample_rate)
