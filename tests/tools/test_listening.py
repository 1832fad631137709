import sys
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from dmhmm.decoder import Recognizer
from dmhmm.formats.errors import InputError
from dmhmm.tools.listening import listen, read_microphone_chunks


def make_tone(frequency, indices, rate):
    return 8000 * np.sin(2 * np.pi * frequency * indices / rate)


def install_microphone(monkeypatch, rate, channel_count, default_rate):
    """Replace sounddevice with one device that supports only `rate` and `channel_count`."""

    class Microphone:
        def __init__(self, samplerate, *, device, channels, dtype):
            if (samplerate, channels) != (rate, channel_count):
                raise RuntimeError("Invalid sample rate")
            self.position = 0

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

        def read(self, frames):
            indices = self.position + np.arange(frames)
            self.position += frames
            # The second tone would alias without a low-pass filter.
            samples = make_tone(1000, indices, rate) + make_tone(11000, indices, rate)
            return np.tile(samples.round().astype(np.int16)[:, None], channel_count), False

    info = {"default_samplerate": float(default_rate), "max_input_channels": 2}
    module = SimpleNamespace(
        InputStream=Microphone, PortAudioError=RuntimeError, query_devices=lambda *_: info
    )
    monkeypatch.setitem(sys.modules, "sounddevice", module)


@pytest.mark.parametrize(
    ("rate", "channel_count", "default_rate"),
    [(44100, 1, 44100), (48000, 1, 44100), (48000, 2, 48000), (96000, 1, 96000)],
)
def test_read_microphone_chunks_resamples(monkeypatch, rate, channel_count, default_rate):
    install_microphone(monkeypatch, rate, channel_count, default_rate)
    samples = np.concatenate(list(islice(read_microphone_chunks(16000), 20)))
    assert samples.dtype == np.int16
    assert 15000 < len(samples) <= 16000
    assert np.abs(samples - make_tone(1000, np.arange(len(samples)), 16000))[200:].max() < 3


def test_read_microphone_chunks_reports_unusable_device(monkeypatch):
    install_microphone(monkeypatch, 12345, 1, 44100)
    with pytest.raises(InputError, match=r"cannot record: Invalid sample rate.*--device"):
        next(read_microphone_chunks(16000))


def test_listen_keeps_concurrent_streams_apart(tiny_blob_path, clips):
    recognizer, inner_results = Recognizer(tiny_blob_path), []

    def generate_chunks():
        first_half, second_half = np.array_split(clips[0].samples, 2)
        yield first_half
        inner_results.extend(listen(recognizer, [clips[1].samples]))
        yield second_half

    assert [item.result.text for item in listen(recognizer, generate_chunks())] == [clips[0].text]
    assert [item.result.text for item in inner_results] == [clips[1].text]
