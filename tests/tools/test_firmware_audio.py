"""Sample conversion, the ring buffer, and the estimates of clock rate and buffer size."""

import shutil

import numpy as np
import pytest
from scipy.signal import lfilter

from dmhmm.tools.firmware.package import render_header
from dmhmm.tools.firmware.real_time import FrameCost, estimate_real_time
from dmhmm.tools.firmware.targets import DATA_DIRECTORY
from tests.tools.toolchains import STRICT, TEST_DATA, run_command


@pytest.fixture(scope="module")
def run_check(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs cc")
    directory = tmp_path_factory.mktemp("audio")
    (directory / "dmhmm.h").write_text(render_header())
    shutil.copy(DATA_DIRECTORY / "dmhmm_audio.h", directory)
    flags = ["-std=c99", "-O2", "-fsanitize=undefined", "-fno-sanitize-recover", "-pthread", "-I."]
    run_command(directory, "cc", *flags, *STRICT, TEST_DATA / "audio_check.c", "-o", "check")
    return lambda *arguments, feed=b"": run_command(directory, "./check", *arguments, feed=feed)


def convert_words(run_check, words, word_bits, gain_q4):
    output = run_check(str(word_bits), str(gain_q4), feed=words.astype("<i4").tobytes())
    *samples, clipped_count = map(int, output.split())
    return np.array(samples), clipped_count


@pytest.mark.parametrize(("word_bits", "gain_q4"), [(32, 16), (32, 128), (24, 128), (16, 5)])
def test_converter_matches_float_high_pass_filter(run_check, word_bits, gain_q4):
    noise = np.random.default_rng(0).uniform(-0.05, 0.05, 8000)
    offset = np.where(np.arange(8000) < 2000, -0.3, -0.25)  # would clip at a gain of 8
    words = np.round((noise + offset) * 2 ** (word_bits - 1)).astype(np.int64)
    signal = (words - words[0]) * 2.0 ** (16 - word_bits) * gain_q4 / 16
    expected = lfilter([1, -1], [1, -255 / 256], signal)
    samples, clipped_count = convert_words(run_check, words % 2**word_bits, word_bits, gain_q4)
    assert np.abs(samples - expected).max() < 0.55
    assert clipped_count == 0


@pytest.mark.parametrize("gain_q4", [17, 4096])
def test_converter_saturates_at_full_scale(run_check, gain_q4):
    words = np.repeat([2**31 - 1, -(2**31), 2**31 - 1], [5, 6000, 5])
    samples, clipped_count = convert_words(run_check, words, 32, gain_q4)
    assert samples[[4, 5, 6004, 6005]].tolist() == [0, -32767, 0, 32767]
    assert clipped_count == np.sum(np.abs(samples) == 32767)


@pytest.mark.parametrize("arguments", ["7 16", "33 16", "32 0", "32 4097"])
def test_converter_init_rejects_out_of_range_settings(run_check, arguments):
    assert run_check(*arguments.split()) == "invalid\n"


def test_ring_buffer_preserves_order_and_counts_lost_samples(run_check):
    assert run_check() == "passed\n"


def test_estimate_real_time_matches_worked_example():
    idle, decoding = FrameCost(10_000, 100, 0), FrameCost(20_000, 100, 2)
    stream = [idle, FrameCost(90_000, 100, 2), decoding, decoding, decoding, idle]
    estimate = estimate_real_time([stream, [idle]], 10_000)
    rates = {"idle": 1_000_000, "waiting": None, "decoding": 3_750_000}
    assert estimate.cycles_per_audio_second == rates
    assert (estimate.worst_frame_cycles, estimate.min_clock_hz) == (90_000, 4_000_000)
    assert estimate.buffer_samples == 100 + 225  # the worst frame, and what arrives during it
    # At 1 MHz the backlog grows until the last frame, which starts at sample 500 and ends at 1800.
    assert estimate_real_time([stream], 10_000, 1_000_000).buffer_samples == 1300
