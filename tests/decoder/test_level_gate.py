"""The level gate, which skips the analysis of a quiet room."""

from pathlib import Path

import numpy as np
import pytest

from dmhmm.decoder import Recognizer
from dmhmm.decoder.compiler import enable_checks
from dmhmm.decoder.frontend.level_gate import LevelGate, reset_level_gate, update_level_gate
from dmhmm.formats.audio import read_audio
from tests.decoder.front_ends import round_to_int16

STORED = Path(__file__).parents[1] / "stored/version-3"
HOP, LENGTH = 240, 401


def select_analyzed_frames(samples, length=LENGTH, hop=HOP):
    gate = np.ones(1, LevelGate.dtype)
    frames = np.lib.stride_tricks.sliding_window_view(round_to_int16(samples), length)[::hop]
    with enable_checks():
        reset_level_gate(gate)
        return np.array([update_level_gate(gate, frame.copy(), length, hop) for frame in frames])


def test_level_gate_analyzes_every_eighth_frame_of_a_steady_sound():
    is_analyzed = select_analyzed_frames(1000 * np.sin(0.3 * np.arange(200 * HOP)))
    assert is_analyzed[:20].all()
    assert set(np.diff(np.flatnonzero(is_analyzed[40:]))) == {8}


@pytest.mark.parametrize(("noise_hz", "onset_hz"), [(50, 5000), (7000, 400)])
@pytest.mark.parametrize("offset", range(0, 8 * HOP, 370))
def test_level_gate_analyzes_an_onset_beside_a_louder_band(noise_hz, onset_hz, offset):
    times, start = np.arange(120 * HOP), 100 * HOP + offset
    noise, onset = (np.sin(2 * np.pi * hz / 16000 * times) for hz in (noise_hz, onset_hz))
    is_analyzed = select_analyzed_frames(400 * noise + 300 * onset * (times >= start))
    first_frame = -((LENGTH - HOP // 2 - start) // HOP)  # has half a hop of the onset
    assert is_analyzed[first_frame : first_frame + 5].all()
    assert is_analyzed[50:90].sum() == 5


@pytest.mark.parametrize(("length", "hop"), [(2, 1), (9, 8), (10, 9), (513, 512), (513, 1)])
def test_level_gate_stays_in_bounds_at_format_limits(length, hop):
    samples = np.resize(np.repeat([32767, -32768], 8 if hop > 9 else 1), length + 200 * hop)
    assert select_analyzed_frames(samples, length, hop)[40:200].sum() == (20 if length > 9 else 160)


def test_command_after_a_quiet_room_keeps_its_words_and_times():
    recognizer = Recognizer(STORED / "app.dmb")
    speech = read_audio(STORED / "synthetic.flac", 16000)
    frame_seconds, hop = recognizer.blob.front_end.frame_seconds, recognizer.blob.front_end.hop
    noise = np.random.default_rng(0).normal(0, 10, 300 * hop + len(speech))
    expected = recognizer.decode(round_to_int16(speech + noise[-len(speech) :])).words
    actual = recognizer.decode(round_to_int16(np.r_[np.zeros(300 * hop), speech] + noise)).words
    assert len(expected) > 3
    assert [word.word for word in actual] == [word.word for word in expected]
    starts = [word.start - 300 * frame_seconds for word in actual]
    assert starts == pytest.approx([word.start for word in expected], abs=0.05)
