"""Streaming recognition from a microphone or a pipe."""

import io
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder import Recognizer, Result
from dmhmm.formats.audio import resample_blocks
from dmhmm.formats.errors import InputError

_log = logging.getLogger("dmhmm")

CHUNK_SECONDS = 0.05
_COMMON_RATES = (48_000, 44_100)


class StreamResult(NamedTuple):
    """A final result, or a partial hypothesis for the current utterance."""

    result: Result
    is_partial: bool


def listen(
    recognizer: Recognizer, chunks: Iterable[NDArray[np.int16]], *, partials: bool = False
) -> Iterator[StreamResult]:
    """Yield each final result, and with `partials` each new hypothesis, in constant memory."""
    with recognizer.claim_stream() as stream:
        previous_text = ""
        for chunk in chunks:
            for result in stream.feed(chunk):
                previous_text = ""
                yield StreamResult(result, is_partial=False)
            if partials and (hypothesis := stream.partial()).text not in ("", previous_text):
                previous_text = hypothesis.text
                yield StreamResult(hypothesis, is_partial=True)
        for result in stream.flush():
            yield StreamResult(result, is_partial=False)


def read_pcm_chunks(stream: io.BufferedIOBase, sample_rate: int) -> Iterator[NDArray[np.int16]]:
    """Yield a stream's mono, 16-bit, little-endian samples as soon as they arrive."""
    pending = stream.read(4)
    if pending in (b"RIFF", b"fLaC", b"OggS"):
        raise InputError(
            "standard input holds an audio file, not raw samples; use `dmhmm decode`, or "
            f"`sox FILE -t raw -e signed -b 16 -c 1 -r {sample_rate} -`"
        )
    while True:
        sample_count = len(pending) // 2
        yield np.frombuffer(pending, "<i2", sample_count)
        if not (data := stream.read1(2 * int(sample_rate * CHUNK_SECONDS))):
            return
        pending = pending[2 * sample_count :] + data


def read_microphone_chunks(
    sample_rate: int, device: str | None = None
) -> Iterator[NDArray[np.int16]]:
    """Yield a microphone's samples at `sample_rate` Hz indefinitely, resampling if necessary.

    `device` is its index or part of its name.
    """
    hint = f"or pipe samples in: arecord -t raw -f S16_LE -r {sample_rate} | dmhmm listen APP.dmb -"
    try:
        import sounddevice
    except ImportError:
        raise InputError(f'recording requires an extra: pip install ".[listen]", {hint}') from None
    except OSError:
        raise InputError(f"recording requires PortAudio: install libportaudio2, {hint}") from None
    device_id = int(device) if device and device.isdecimal() else device
    try:
        stream, rate = _open_microphone(sounddevice, sample_rate, device_id)
        with stream as microphone:
            _log.info("listening; Ctrl-C stops")
            yield from resample_blocks(_read_mono_chunks(microphone, rate), rate, sample_rate)
    except (sounddevice.PortAudioError, ValueError) as error:
        raise InputError(
            f"cannot record: {error}; choose a --device from `python -m sounddevice`, {hint}"
        ) from None


def _open_microphone(
    sounddevice: ModuleType, sample_rate: int, device: int | str | None
) -> tuple[Any, int]:
    """Return a stream of `device` and its rate: mono at `sample_rate` Hz, if it supports that."""

    def open_stream(channel_count: int, rate: int) -> tuple[Any, int]:
        options = {"device": device, "channels": channel_count, "dtype": "int16"}
        return sounddevice.InputStream(rate, **options), rate

    with suppress(sounddevice.PortAudioError):
        return open_stream(1, sample_rate)
    info = sounddevice.query_devices(device, "input")
    rates = dict.fromkeys([round(info["default_samplerate"]), *_COMMON_RATES])
    *formats, last_format = product(dict.fromkeys([1, info["max_input_channels"]]), rates)
    for stream_format in formats:
        with suppress(sounddevice.PortAudioError):
            return open_stream(*stream_format)
    return open_stream(*last_format)


def _read_mono_chunks(microphone: Any, rate: int) -> Iterator[NDArray[np.float32]]:
    while True:
        chunk, overflowed = microphone.read(int(rate * CHUNK_SECONDS))
        if overflowed:
            _log.warning("input overflow: some audio samples were dropped")
        yield chunk.mean(axis=1, dtype=np.float32)
