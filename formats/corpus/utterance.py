"""The records that every corpus layout is read into."""

import math
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.audio import AudioBytes, AudioInfo, AudioSource, read_audio_info, stream_audio
from dmhmm.formats.errors import InputError


@dataclass(frozen=True)
class Utterance:
    """An audio segment and its normalized words. `id` is unique within the corpus.

    If the corpus has no speaker labels, each recording is a separate speaker.
    """

    id: str
    audio: Path
    words: tuple[str, ...]
    speaker: str
    start: float = 0.0
    end: float | None = None
    #: The labelled value of each slot, if the corpus has slots.
    slots: dict[str, str] | None = field(default=None, hash=False)
    #: A shell command that writes the audio to stdout. `audio` is then the wav.scp that lists it.
    command: str | None = None
    #: The index of its corpus in a multi-corpus training set.
    corpus_index: int = 0
    #: The labelled intent, if the corpus has intents.
    intent: str | None = None
    #: The recording's id, if the corpus names its recordings, as Kaldi and Lhotse do.
    recording: str | None = None
    #: The channel of `audio`, counted from 0. None is the downmix.
    channel: int | None = None

    def read(self, sample_rate: int) -> NDArray[np.int16]:
        """Return the samples, or raise InputError if the recording is missing or unreadable."""
        return np.concatenate([np.zeros(0, np.int16), *self.stream(sample_rate)])

    def stream(self, sample_rate: int) -> Iterator[NDArray[np.int16]]:
        """Yield the samples of `read` in blocks."""
        source = self._get_audio_source()
        return stream_audio(
            source, sample_rate, start=self.start, end=self.end, channel=self.channel
        )

    def read_info(self) -> AudioInfo:
        """Return the recording's native sample rate and this utterance's duration."""
        rate, seconds = read_audio_info(self._get_audio_source())
        end = seconds if self.end is None else min(self.end, seconds)
        return AudioInfo(rate, max(end - self.start, 0.0))

    def _get_audio_source(self) -> AudioSource:
        if self.command is None:
            return self.audio
        name = f"{self.audio}: `{self.command}`"
        process = subprocess.run(
            self.command, shell=True, stdin=subprocess.DEVNULL, capture_output=True
        )
        if process.returncode or not process.stdout:
            stderr = process.stderr.decode(errors="replace").strip()
            raise InputError(f"{name} failed: {stderr or 'no audio on stdout'}")
        return AudioBytes(name, process.stdout)


class Corpus(NamedTuple):
    """Utterances, and a message for each unmatched entry.

    An utterance whose recording is missing is kept, so that scoring counts its words as errors.
    """

    utterances: list[Utterance]
    problems: list[str]


def parse_span(start: str, end: str) -> tuple[float, float | None]:
    """Parse a segment's times in seconds, or raise ValueError. `end` -1 or "" gives None."""
    first = parse_seconds(start or "0")
    last = parse_seconds(end or "-1")
    if first < 0 or (last != -1 and last <= first):
        raise ValueError(f"invalid segment {start or 0} to {end}; expected 0 <= start < end")
    return first, None if last == -1 else last


def parse_seconds(text: str) -> float:
    """Parse a time with a decimal point or comma, or raise ValueError."""
    try:
        seconds = float(text.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not math.isfinite(seconds):
        raise ValueError(f"'{text}' is not a time; write seconds, such as 1.25")
    return seconds
