import numpy as np
import pytest

from dmhmm.formats.errors import InputError
from dmhmm.tools.mixing import WAKE_WORD_FRAME_SECONDS, NoiseCondition, mix_noise

RATE = 16000
SPEECH = (3000 * np.sin(np.arange(9000) * 0.3) * np.hanning(9000)).astype(np.int16)
NOISE = np.random.default_rng(0).normal(0, 500, 7001).astype(np.int16)


def measure_peak_db(samples, frame_length):
    starts = range(0, len(samples), frame_length)
    return 10 * np.log10(max(np.sum(samples[i : i + frame_length] ** 2.0) for i in starts))


@pytest.mark.parametrize("snr_db", [-6, 10, 24])
@pytest.mark.parametrize(
    ("options", "frame_length"), [({}, 2048), ({"frame_seconds": WAKE_WORD_FRAME_SECONDS}, 512)]
)
def test_mix_noise_sets_ratio_of_loudest_frames(snr_db, options, frame_length):
    mix = mix_noise(SPEECH, NOISE, snr_db, RATE, rng=np.random.default_rng(1), **options)
    speech = np.pad(SPEECH, RATE).astype(float)
    added = mix - speech
    measured = measure_peak_db(speech, frame_length) - measure_peak_db(added, frame_length)
    assert measured == pytest.approx(snr_db, abs=0.01)
    assert added[:RATE].std() == pytest.approx(added[-RATE:].std(), rel=0.05)


def test_mix_noise_attenuates_instead_of_clipping():
    quiet, loud = (
        mix_noise(gain * SPEECH, NOISE, -5, RATE, rng=np.random.default_rng(1)) for gain in (1, 10)
    )
    assert np.abs(loud.astype(int)).max() == 32767
    assert np.corrcoef(quiet, loud)[0, 1] > 0.99999


def test_mix_noise_skips_digital_silence_in_noise():
    noise = np.pad(NOISE[:100], 100 * RATE)
    mix = mix_noise(SPEECH, noise, 0, RATE, rng=np.random.default_rng(1))
    assert (mix != np.pad(SPEECH, RATE)).any()


@pytest.mark.parametrize(("noise", "snr_db"), [(0 * NOISE, 0), (NOISE[:0], 0), (NOISE, np.nan)])
def test_mix_noise_rejects_silent_noise_or_invalid_snr(noise, snr_db):
    with pytest.raises(InputError):
        mix_noise(SPEECH, noise, snr_db, RATE, rng=np.random.default_rng(1))


def test_noise_condition_selects_segment_by_utterance_id():
    def get_leading_noise(snr_db, utterance_id):
        return NoiseCondition([NOISE], snr_db, RATE).apply(SPEECH, utterance_id)[:RATE]

    assert np.corrcoef(get_leading_noise(0, "a"), get_leading_noise(12, "a"))[0, 1] > 0.999
    assert abs(np.corrcoef(get_leading_noise(0, "a"), get_leading_noise(0, "b"))[0, 1]) < 0.1
