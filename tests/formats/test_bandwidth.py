from importlib.resources import files

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

from dmhmm.formats.audio import read_audio
from dmhmm.formats.bandwidth import estimate_cutoff_frequency, get_bandwidth_warning
from dmhmm.formats.corpus import read_corpus


@pytest.fixture(scope="module")
def speech():
    return read_audio(files("dmhmm.tools") / "data/demo/test/m5.opus", 16000, end=5) / 32768


def test_bandwidth_warning_reports_lower_sample_rate(tmp_path, speech):
    soundfile.write(tmp_path / "a.wav", resample_poly(speech, 1, 2), 8000)
    assert "sampled at 8000 Hz" in get_bandwidth_warning(tmp_path / "a.wav", 16000)
    assert get_bandwidth_warning(tmp_path / "a.wav", 8000) is None


@pytest.mark.parametrize("factor", [2, 6])
def test_bandwidth_warning_reports_upsampled_speech(tmp_path, speech, factor):
    narrow = resample_poly(resample_poly(speech, 1, 2), factor, 1)
    soundfile.write(tmp_path / "a.wav", narrow, 8000 * factor)
    assert "no energy above about 4" in get_bandwidth_warning(tmp_path / "a.wav", 16000)


def test_bandwidth_warning_ignores_wideband_speech_silence_and_tones(tmp_path, speech):
    tone = 0.5 * np.sin(np.arange(16000) / 3)
    for samples in speech, speech / 100, np.zeros(16000), np.zeros(0), tone:
        soundfile.write(tmp_path / "a.wav", samples, 16000)
        assert get_bandwidth_warning(tmp_path / "a.wav", 16000) is None


def test_estimate_cutoff_frequency_separates_real_corpora(corpora):
    wide = read_corpus(corpora / "an4/etc/an4_train.fileids").utterances[::10]
    narrow = read_corpus(corpora / "fsdd/all.csv").utterances[::30]
    assert not any(estimate_cutoff_frequency(utterance.read(16000), 16000) for utterance in wide)
    assert (
        sum(bool(estimate_cutoff_frequency(utterance.read(16000), 16000)) for utterance in narrow)
        >= 80
    )
