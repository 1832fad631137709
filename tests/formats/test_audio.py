import os

import numpy as np
import pytest
import soundfile

from dmhmm.formats.audio import read_audio, read_audio_info, stream_audio
from dmhmm.formats.errors import InputError


def make_tones(rate, seconds=1.0):
    t = np.arange(round(rate * seconds)) / rate
    return 0.3 * np.sin(2 * np.pi * 440 * t) + 0.2 * np.sin(2 * np.pi * 2517 * t)


def compute_error_db(samples, expected):
    assert samples.dtype == np.int16
    assert len(samples) == len(expected)
    error = (samples / 32768 - expected)[400:-400]
    return 20 * np.log10(error.std() / expected.std())


def write_audio(tmp_path, samples, rate=16000, subtype=None, name="a.wav"):
    soundfile.write(tmp_path / name, samples, rate, subtype)
    return tmp_path / name


def test_read_audio_preserves_int16_exactly(tmp_path):
    samples = np.arange(-32768, 32768).astype(np.int16)
    path = write_audio(tmp_path, samples, name="мой 录音.flac")
    assert np.array_equal(read_audio(path, 16000), samples)
    assert np.array_equal(read_audio(str(path), 16000, start=1, end=2), samples[16000:32000])
    assert read_audio_info(path) == (16000, 4.096)


@pytest.mark.parametrize(
    ("rate", "subtype", "name", "limit_db"),
    [
        (8000, "ULAW", "a.wav", -30),
        (11025, "PCM_U8", "a.wav", -35),
        (22050, "PCM_32", "a.aiff", -70),
        (44100, "PCM_24", "a.flac", -70),
        (48000, "FLOAT", "a.wav", -70),
        (96000, "DOUBLE", "a.w64", -70),
        (16000, "PCM_16", "a.nist", -70),
        (44100, "VORBIS", "a.ogg", -20),
        (44100, None, "a.mp3", -20),
    ],
)
def test_read_audio_converts_rate_and_sample_type(tmp_path, rate, subtype, name, limit_db):
    path = write_audio(tmp_path, make_tones(rate), rate, subtype, name)
    assert compute_error_db(read_audio(path, 16000), make_tones(16000)) < limit_db


def test_read_audio_reads_non_seekable_codec(tmp_path):
    samples = read_audio(write_audio(tmp_path, make_tones(8000), 8000, "GSM610"), 8000)
    assert compute_error_db(samples[:8000], make_tones(8000)) < -5


def test_stream_audio_has_no_block_artifacts_or_aliasing(tmp_path):
    high_tone = 0.3 * np.sin(2 * np.pi * 12000 * np.arange(441000) / 44100)
    blocks = list(
        stream_audio(write_audio(tmp_path, make_tones(44100, 10) + high_tone, 44100), 16000)
    )
    assert len(blocks) > 5
    assert compute_error_db(np.concatenate(blocks), make_tones(16000, 10)) < -70


@pytest.mark.parametrize("gains", [(1, 1), (1, 0), (0, 1), (1, -1), (0.001, 1), (0, 1, -1, 1)])
def test_downmix_handles_silent_and_inverted_channels(tmp_path, gains):
    path = write_audio(tmp_path, np.outer(make_tones(16000), gains))
    assert compute_error_db(read_audio(path, 16000), make_tones(16000)) < -70


def test_downmix_keeps_speakers_on_separate_channels(tmp_path):
    first = np.arange(16000) < 8000
    path = write_audio(
        tmp_path, np.stack([make_tones(16000) * first, make_tones(16000) * ~first], axis=1)
    )
    assert compute_error_db(read_audio(path, 16000), make_tones(16000) / 2) < -70


def make_syllables(rate=16000, seconds=3.0):
    """Tones that are on for 0.25 s in every 0.5 s, over a faint noise floor."""
    tones = make_tones(rate, seconds)
    gate = np.arange(len(tones)) // (rate // 4) % 2
    return tones * gate + np.random.default_rng(0).normal(0, 1e-3, len(tones))


@pytest.mark.parametrize("rate", [16000, 44100])
@pytest.mark.parametrize("speech_channel", [0, 1])
@pytest.mark.parametrize("kind", ["hum", "buzz", "hiss", "tone", "clicks"])
def test_downmix_drops_louder_channel_without_speech(tmp_path, kind, speech_channel, rate):
    speech = make_syllables(rate) / 30
    t = np.arange(len(speech)) / rate
    noise = {
        "hum": 0.8 * np.sin(2 * np.pi * 50 * t),
        "buzz": 0.5 * np.sign(np.sin(2 * np.pi * 60 * t)),
        "hiss": np.random.default_rng(1).uniform(-0.8, 0.8, len(t)),
        "tone": 0.8 * np.sin(2 * np.pi * 1000 * t),
        "clicks": 0.9 * (t % 1.5 < 0.01),
    }[kind]
    path = write_audio(tmp_path, np.roll(np.c_[speech, noise], speech_channel, 1), rate)
    assert compute_error_db(read_audio(path, rate), speech) < -40


def test_downmix_keeps_quiet_second_speaker(tmp_path):
    loud, quiet = make_syllables(), make_syllables()[::-1] / 20
    samples = read_audio(write_audio(tmp_path, np.c_[loud, quiet]), 16000)
    assert min(compute_error_db(samples, loud + sign * quiet) for sign in (1, -1)) < -60


def test_read_audio_selects_channel(tmp_path):
    path = write_audio(tmp_path, np.c_[make_syllables(), make_tones(16000, 3)])
    assert compute_error_db(read_audio(path, 16000, channel=1), make_tones(16000, 3)) < -70
    with pytest.raises(InputError, match="no channel 2; expected 0 to 1"):
        read_audio(path, 16000, channel=2)


@pytest.mark.parametrize("channel_count", [1, 2])
@pytest.mark.parametrize(("scale", "outlier"), [(1, 40), (1, -1000), (1, 1e30), (32768, 1e9)])
def test_read_audio_removes_float_outliers(tmp_path, scale, outlier, channel_count):
    expected = make_syllables()
    expected[::997] = 0
    samples = np.tile(expected[:, None] * scale, channel_count)
    samples[::997, 0] = outlier
    path = write_audio(tmp_path, samples, subtype="FLOAT")
    assert compute_error_db(read_audio(path, 16000), expected) < -70


def test_read_audio_scales_float_beyond_full_scale(tmp_path):
    clean = make_tones(16000)
    attenuated = read_audio(write_audio(tmp_path, clean * 6, subtype="FLOAT"), 16000)
    assert compute_error_db(attenuated, clean / np.abs(clean).max()) < -70
    unscaled = read_audio(write_audio(tmp_path, clean * 32768, subtype="FLOAT"), 16000)
    assert compute_error_db(unscaled, clean) < -70


def test_resampling_saturates_clipped_audio(tmp_path):
    square = np.repeat(np.tile(np.int16([32767, -32768]), 20), 300)
    samples = read_audio(write_audio(tmp_path, square, 48000), 16000).reshape(-1, 200)
    assert samples[:, 2:98].min() > 25000


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_read_audio_rejects_non_finite_samples(tmp_path, value):
    with pytest.raises(InputError, match=r"a\.wav: .*NaN"):
        read_audio(write_audio(tmp_path, np.array([0, value, 0]), subtype="FLOAT"), 16000)


def test_read_audio_returns_no_samples_for_empty_files(tmp_path):
    (tmp_path / "none.wav").touch()
    for path in tmp_path / "none.wav", write_audio(tmp_path, np.zeros((0, 2)), 44100):
        assert read_audio(path, 16000).shape == (0,)
        assert read_audio_info(path).seconds == 0


@pytest.mark.parametrize(
    "name",
    ["a.wav", "a.flac", "a.ogg", "a.aiff", "a.au", "a.rf64", "a.w64", "a.nist", "a.mp3", "a.caf"],
)
@pytest.mark.parametrize("fraction", [0.0005, 0.7])
def test_read_audio_rejects_truncated_files(tmp_path, name, fraction):
    path = write_audio(tmp_path, np.random.default_rng(0).uniform(-0.5, 0.5, 48000), name=name)
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * fraction)])
    with pytest.raises(InputError, match=f"{name}: (truncated|corrupt)"):
        read_audio(path, 16000)


def test_read_audio_rejects_wav_with_stale_length(tmp_path):
    path = write_audio(tmp_path, make_tones(16000))
    path.write_bytes(path.read_bytes() + path.read_bytes()[44:])
    with pytest.raises(InputError, match="unfinalized"):
        read_audio(path, 16000)


@pytest.mark.parametrize(
    "trailer",
    [bytes(8192), b"ID3\3" + b"\xff" * 8192, b"id3 \0\x20\0\0" + b"\xff" * 8192, b"\xff" * 100],
    ids=["zeros", "tag", "chunk", "short"],
)
def test_read_audio_ignores_wav_trailer(tmp_path, trailer):
    path = write_audio(tmp_path, make_tones(16000))
    path.write_bytes(path.read_bytes() + trailer)
    assert compute_error_db(read_audio(path, 16000), make_tones(16000)) < -70


def test_read_audio_accepts_placeholder_wav_size(tmp_path):
    path = write_audio(tmp_path, make_tones(16000))
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])
    assert compute_error_db(read_audio(path, 16000), make_tones(16000)) < -70


def test_read_audio_detects_format_from_content(tmp_path):
    path = write_audio(tmp_path, make_tones(16000), name="a.flac").rename(tmp_path / "a.raw")
    assert compute_error_db(read_audio(path, 16000), make_tones(16000)) < -70


def test_read_audio_rejects_non_audio_paths(tmp_path):
    (tmp_path / "text.wav").write_text("hello " * 100)
    for name, message in (
        ("text.wav", "not audio"),
        ("gone.wav", "No such file"),
        ("", "cannot read"),
    ):
        with pytest.raises(InputError, match=message):
            read_audio(tmp_path / name, 16000)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_read_audio_info_rejects_fifo_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="save the audio to a file"):
        read_audio_info(tmp_path / "pipe")


def test_read_audio_checks_segment_bounds(tmp_path):
    path = write_audio(tmp_path, make_tones(16000))
    assert len(read_audio(path, 16000, start=0.5, end=1.01)) == 8000
    with pytest.raises(InputError, match="segment 200 to 900 s is outside"):
        read_audio(path, 16000, start=200, end=900)
