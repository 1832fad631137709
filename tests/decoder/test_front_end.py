"""The integer front end against NumPy and the float reference."""

from dataclasses import replace

import numpy as np
import pytest

from dmhmm.decoder.compiler import I16, I32, U8, enable_checks, kernel
from dmhmm.decoder.frontend import stream
from dmhmm.decoder.frontend.batch import pack_validated_section
from dmhmm.decoder.frontend.fft import BIN_INDICES, compute_spectrum
from dmhmm.decoder.frontend.section import front_end_is_valid, get_subvector_count
from dmhmm.formats.blob import front_end as fixed
from dmhmm.formats.errors import InputError
from dmhmm.trainer.frontend import (
    CEPSTRA_SCALE,
    Analysis,
    compute_float_features,
    compute_leaves,
    compute_raw_cepstra,
    detect_active_frames,
    float_cepstra,
    normalize_cepstra,
    normalize_float_cepstra,
    quantize_front_end,
    splice_frames,
)
from tests.decoder.front_ends import make_random_front_end_parts, round_to_int16, synthesize_speech

RNG = np.random.default_rng(0)
ANALYSES = [Analysis(), Analysis(8000, hop_ms=20), Analysis(window_ms=32, mel_bands=40, cepstra=20)]
SIGNALS = {
    "ordinary": lambda waveform: 8000 * waveform,
    "full scale": lambda waveform: 32767 * waveform,
    "clipped": lambda waveform: 500_000 * waveform,
    "DC-shifted": lambda waveform: 2000 * waveform - 30000,
    "near-silent": lambda waveform: 4 * waveform,
    "digital silence": lambda waveform: 0 * waveform,
    "full-scale noise": lambda waveform: np.random.default_rng(0).choice(
        [-32768, 32767], len(waveform)
    ),
}
EXTREMES = round_to_int16(
    np.concatenate(
        [
            np.resize([32767, -32768], 900),
            np.zeros(900),
            np.eye(1, 900, 450)[0] * 32767,
            np.resize([32767, 32767, -32768, -32768], 900),
            RNG.choice([-32768, 32767], 900),
        ]
    )
)


@kernel
def run_stream(section: U8, memory: U8, samples: I16, chunks: I32, count: int, output: U8) -> int:
    frames = 0
    stream.reset_front_end(section, memory)
    for chunk in range(count + 1):
        flushing = chunk == count
        remaining = 0 if flushing else chunks[chunk]
        while remaining or flushing:
            consumed = stream.push_samples(section, memory, samples, remaining)
            samples, remaining = samples + consumed, remaining - consumed
            if stream.advance_frame(section, memory, flushing, False) != stream.NO_FRAME:
                stream.compute_frame_leaves(
                    section, memory, 0, output + frames * get_subvector_count(section)
                )
                frames += 1
            elif flushing:
                break
    return frames


def compute_streaming_leaves(section, samples, chunks):
    width = len(fixed.unpack_front_end(section).leaf_counts)
    memory = RNG.integers(0, 256, stream.get_state_size(section), np.uint8)
    output = np.zeros((len(samples) + 1, width), np.uint8)
    return output[: run_stream(section, memory, samples, np.int32(chunks), len(chunks), output)]


def compute_batch_leaves(front_end, samples):
    raw = compute_raw_cepstra(front_end, samples)
    return compute_leaves(front_end, normalize_cepstra(front_end, raw, [len(raw)]), [len(raw)])


def compute_half_bin_spectrum(values):
    return np.abs(np.fft.rfft(values, 2 * fixed.FFT_SIZE)[..., 1::2])


@pytest.mark.parametrize(
    "shape",
    [RNG.standard_normal(512), np.eye(512)[77], np.ones(512), np.cos(np.arange(512) * 1.2345)],
)
def test_magnitude_spectrum_matches_numpy_at_max_input(shape):
    values = np.int32(shape / np.abs(shape).sum() * 2**19 * 31 / 32)
    expected = compute_half_bin_spectrum(values)
    with enable_checks():
        compute_spectrum(values)
    noise = np.sqrt(np.mean(expected**2)) / 1000
    assert np.allclose(values[BIN_INDICES], expected, rtol=0.013, atol=noise)


@pytest.mark.parametrize("analysis", ANALYSES)
def test_float_cepstra_match_direct_computation(analysis):
    samples = round_to_int16(8000 * synthesize_speech(1, analysis.sample_rate))
    actual = float_cepstra(analysis, samples)
    for frame in (0, 17, len(actual) - 1):
        differences = np.diff(samples[frame * analysis.hop :] * 1.0)[: len(analysis.window)]
        bands = analysis.filters @ compute_half_bin_spectrum(differences * analysis.window)
        expected = analysis.dct @ np.log2((bands + analysis.floors) / 2**15)
        assert np.allclose(actual[frame], expected, atol=1e-3)


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("signal", SIGNALS)
def test_cepstra_match_float_reference(analysis, signal):
    """The tolerances are relative to a spread of about 3 for speech cepstra."""
    samples = round_to_int16(SIGNALS[signal](synthesize_speech(rate=analysis.sample_rate)))
    with enable_checks():
        raw = compute_raw_cepstra(quantize_front_end(analysis), samples)
    error = raw / CEPSTRA_SCALE - float_cepstra(analysis, samples)
    assert np.sqrt(np.mean(error**2)) < 0.05
    assert np.abs(error).max() < 0.5


def test_cepstra_are_invariant_to_dc_offset():
    front_end, samples = quantize_front_end(Analysis()), round_to_int16(2000 * synthesize_speech())
    assert np.array_equal(
        compute_raw_cepstra(front_end, samples), compute_raw_cepstra(front_end, samples + 30000)
    )


@pytest.mark.parametrize("gate_db", [0, 9])
def test_normalizer_matches_float_reference_and_resets(gate_db):
    analysis = Analysis(gate_db=gate_db, mean_frames=100, prior_mean=np.float32(np.arange(13) - 6))
    front_end = quantize_front_end(analysis)
    raw = compute_raw_cepstra(front_end, round_to_int16(8000 * synthesize_speech(4)))
    repeated = (
        normalize_cepstra(front_end, np.tile(raw, (2, 1)), [len(raw), 0, len(raw)]) / CEPSTRA_SCALE
    )
    expected = normalize_float_cepstra(analysis, np.float32(raw / CEPSTRA_SCALE))
    assert np.allclose(repeated, np.tile(expected, (2, 1)), atol=0.03)


def test_detect_active_frames_marks_only_speech():
    front_end = quantize_front_end(Analysis())
    raw = compute_raw_cepstra(front_end, round_to_int16(8000 * synthesize_speech(4)))
    is_active = detect_active_frames(front_end, raw, [len(raw)])
    assert not is_active[4::40].any()
    assert is_active[14::40].all()


def test_leaves_mostly_match_float_reference():
    analysis, transform, codebooks = make_random_front_end_parts()
    samples = round_to_int16(8000 * synthesize_speech(seed=5))
    features = compute_float_features(analysis, transform, samples)
    expected = np.stack([codebook.find_leaves(features) for codebook in codebooks], axis=1)
    matches = (
        compute_batch_leaves(quantize_front_end(analysis, transform, codebooks), samples)
        == expected
    )
    assert matches.mean(axis=0).min() > 0.9


def test_splicing_repeats_edge_frames():
    spliced = splice_frames(np.arange(4)[:, None], np.int32([3, 0, 1]), 1)
    assert spliced.tolist() == [[0, 0, 1], [0, 1, 2], [1, 2, 2], [3, 3, 3]]


@pytest.mark.parametrize("context", [0, 3])
@pytest.mark.parametrize("length", [0, 400, 401, 561, 1000, 9000])
def test_streaming_leaves_match_batch_for_any_chunking(context, length):
    front_end = quantize_front_end(*make_random_front_end_parts(context=context))
    samples = round_to_int16(8000 * synthesize_speech())[1600 : 1600 + length]
    cuts = np.sort(RNG.integers(0, length + 1, 40))
    for chunks in ([length], [1] * length, np.diff(cuts, prepend=0, append=length)):
        with enable_checks():
            actual = compute_streaming_leaves(pack_validated_section(front_end), samples, chunks)
        assert np.array_equal(actual, compute_batch_leaves(front_end, samples))


def test_front_end_does_not_overflow_at_format_limits():
    analysis = Analysis(window_ms=32, mel_bands=32, cepstra=32)
    front_end = quantize_front_end(
        *make_random_front_end_parts(analysis, context=4, shapes=[(4, 2)] * 40)
    )
    for sign in (1, -1):
        worst = replace(
            front_end,
            first_bin=0,
            gate=0,
            mean_frames=1 if sign > 0 else 2,
            window=np.full(512, 1 << fixed.WINDOW_Q, np.int16),
            mel_widths=np.uint8([fixed.MAX_MEL_WIDTH] * 4 + [0] * 29),
            mel_weights=np.full(4 * fixed.MAX_MEL_WIDTH, 1 << fixed.MEL_Q, np.uint8),
            floors=np.full(32, fixed.MAX_FLOOR * (sign > 0), np.int32),
            dct=np.full(32 * 32, sign * fixed.MAX_DCT_ROW // 32, np.int16),
            prior_mean=np.full(32, sign * fixed.MAX_CEPSTRUM, np.int16),
            matrix=np.full_like(front_end.matrix, -128),
            shifts=np.zeros_like(front_end.shifts),
            nodes=np.full_like(front_end.nodes, -0x7F80),
        )
        with enable_checks():
            assert (
                len(
                    compute_streaming_leaves(
                        pack_validated_section(worst), EXTREMES, [len(EXTREMES)]
                    )
                )
                == 25
            )


def test_valid_mutated_sections_pass_kernel_checks():
    intact = pack_validated_section(quantize_front_end(*make_random_front_end_parts()))
    rng, accepted = np.random.default_rng(2), 0
    with enable_checks():
        assert not any(
            front_end_is_valid(intact[:size], size) for size in range(0, len(intact) - 3, 7)
        )
        for _ in range(1500):
            section = intact.copy()
            section[rng.integers(0, rng.choice([120, len(section)]), 2)] = rng.choice(
                [0, 1, 64, 127, 128, 255], 2
            )
            if front_end_is_valid(section, len(section)):
                compute_streaming_leaves(section, EXTREMES, [len(EXTREMES)])
                accepted += 1
    assert 300 < accepted < 1200


def test_analysis_reports_all_invalid_settings():
    with pytest.raises(InputError, match=r"(?s)window_ms is 40.*cepstra is 30"):
        Analysis(window_ms=40, cepstra=30)
