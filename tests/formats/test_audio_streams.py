"""Concatenated files, and compressed streams whose headers do not give their length."""

import io

import numpy as np
import pytest
import soundfile

from dmhmm.formats.audio import AudioBytes, read_audio, read_audio_info
from dmhmm.formats.errors import InputError

#: An MP3 encoder's delay, which only the LAME tag records.
ENCODER_DELAY = 576


def make_chirp(rate, seconds=2.0, frequency=300):
    t = np.arange(round(rate * seconds)) / rate
    return 0.4 * np.sin(2 * np.pi * frequency * t * (1 + t / 2)) * np.sin(np.pi * t / seconds)


def encode(samples, rate, file_format, subtype=None):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, subtype, format=file_format)
    return buffer.getvalue()


def decode(data, **span):
    return read_audio(AudioBytes("a", data), 16000, **span) / 32768


def compute_error_db(samples, expected):
    assert len(samples) == len(expected)
    return 20 * np.log10((samples - expected).std() / expected.std())


def make_id3_tag(payload):
    return b"ID3\x03\0\0" + bytes(len(payload) >> s & 127 for s in (21, 14, 7, 0)) + payload


def remove_xing_frame(data):
    return data[data.index(data[:2], data.index(b"LAME") + 36) :]


@pytest.mark.parametrize(
    ("file_format", "subtype"),
    [("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", None), ("FLAC", None), ("WAV", None)],
)
@pytest.mark.parametrize(("second_rate", "channel_count"), [(16000, 1), (48000, 2)])
def test_read_audio_joins_concatenated_files(
    tmp_path, file_format, subtype, second_rate, channel_count
):
    second = np.tile(make_chirp(second_rate, 1.5, 700)[:, None], channel_count)
    data = encode(make_chirp(16000), 16000, file_format, subtype)
    data += encode(second, second_rate, file_format, subtype) + data
    (tmp_path / "a").write_bytes(data)
    expected = np.r_[make_chirp(16000), make_chirp(16000, 1.5, 700), make_chirp(16000)]
    assert read_audio_info(tmp_path / "a") == (16000, 5.5)
    assert compute_error_db(read_audio(tmp_path / "a", 16000) / 32768, expected) < -15
    assert compute_error_db(decode(data, start=1, end=4.5), expected[16000:72000]) < -15


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_read_audio_reads_whole_vbr_mp3_without_header(rate):
    # Noise first makes the first frame large, so that a length estimated from it is too short.
    signal = np.r_[np.random.default_rng(0).uniform(-0.5, 0.5, rate // 2), make_chirp(rate, 5)]
    data = remove_xing_frame(encode(signal, rate, "MP3"))
    assert soundfile.info(io.BytesIO(data)).frames < len(signal)
    samples = read_audio(AudioBytes("a", data), rate)[ENCODER_DELAY:][: len(signal)] / 32768
    assert compute_error_db(samples[rate:], signal[rate:]) < -15


@pytest.mark.parametrize(
    ("prefix", "suffix"),
    [
        (make_id3_tag(b"x") + bytes(5000), b""),
        (b"", bytes(5000)),
        (b"", b"TAG" + b"\xff\xfb\x90\x64" * 31 + b"\0"),
        (b"", b"APETAGEX" + np.random.default_rng(0).bytes(20000)),
        (make_id3_tag(encode(make_chirp(8000), 8000, "MP3")), b""),
        (b"\x12\x34" * 40, b""),
    ],
    ids=["padded tag", "trailing zeros", "ID3v1", "APE picture", "audio in a tag", "mid-frame"],
)
def test_read_audio_ignores_mp3_tags_and_padding(prefix, suffix):
    data = encode(make_chirp(16000), 16000, "MP3")
    expected = soundfile.read(io.BytesIO(data))[0]
    assert compute_error_db(decode(prefix + data + suffix), expected) < -70


def test_read_audio_reads_mp3_beyond_stale_frame_count():
    data = encode(make_chirp(16000), 16000, "MP3")
    samples = decode(data + remove_xing_frame(data))
    assert 64000 <= len(samples) < 64000 + 3 * 576
    assert compute_error_db(samples[-32000:], make_chirp(16000)) < -15


def test_read_audio_segment_of_mp3_equals_slice_of_whole():
    data = encode(make_chirp(16000, 6), 16000, "MP3")
    assert compute_error_db(decode(data, start=3, end=3.5), decode(data)[48000:56000]) < -70


def test_read_audio_reads_flac_of_unknown_length():
    samples = np.random.default_rng(0).integers(-9000, 9000, 150_000).astype(np.int16)
    data = bytearray(encode(samples, 16000, "FLAC"))
    data[22:42] = bytes(20)  # STREAMINFO's sample count and MD5
    assert read_audio_info(AudioBytes("a", bytes(data))) == (16000, 150_000 / 16000)
    assert np.array_equal(decode(bytes(data)) * 32768, samples)
    assert np.array_equal(decode(bytes(data), start=5) * 32768, samples[80_000:])
    with pytest.raises(InputError, match=r"corrupt|truncated"):
        decode(bytes(data[:-999]))


def test_read_audio_rejects_truncated_second_stream():
    data = encode(make_chirp(16000), 16000, "FLAC")
    with pytest.raises(InputError, match=r"corrupt|truncated"):
        decode(data + data[: len(data) // 2])
