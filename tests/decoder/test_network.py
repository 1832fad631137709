"""The streaming feature network against integer arithmetic in NumPy, and its float reference."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from dmhmm.decoder.compiler import enable_checks
from dmhmm.decoder.frontend import stream
from dmhmm.decoder.frontend.batch import pack_validated_section
from dmhmm.decoder.frontend.network import NetworkWorkspace, get_history_words, run_network
from dmhmm.decoder.frontend.section import front_end_is_valid
from dmhmm.formats.blob import front_end as fixed
from dmhmm.trainer.frontend import (
    compute_float_features,
    compute_leaves,
    compute_raw_cepstra,
    float_cepstra,
    normalize_cepstra,
    normalize_float_cepstra,
    quantize_front_end,
)
from tests.decoder.blobs import make_speech_samples
from tests.decoder.front_ends import make_network_front_end_parts
from tests.decoder.test_front_end import compute_batch_leaves, compute_streaming_leaves
from tests.decoder.test_layers import compute_leaves_by_age


@cache
def make_tables(**sizes):
    return quantize_front_end(*make_network_front_end_parts(**sizes))


def compute_documented_outputs(table, steps):
    """Follow docs/front-end.md on (step, input) integers."""
    values, words = steps.astype(np.int64), table[4:]
    for index in range(table[2]):
        inputs, outputs, delay = words[:3]
        sizes = np.cumsum([3, 2 * inputs * (index > 0), outputs, inputs * outputs // 8])
        _, filters, scales, weights, words = np.split(words, sizes)
        past = [values[np.maximum(np.arange(len(values)) - age, 0)] for age in range(5)]
        if index:
            taps, bias = filters.view("i1").reshape(-1, 8), filters.view("<i2")[3::4]
            total = sum(past[age] * taps[:, (age - 1) % 5] for age in range(5)) + bias
            values = np.minimum(np.maximum(total, 0) >> taps[:, 5], 127)
        nibbles = weights[:, None] >> np.array([0, 16, 4, 20, 8, 24, 12, 28]) & 15
        nibbles = nibbles.reshape(inputs, outputs)
        multiplier, bias = scales.view("<i2").astype(np.int64).reshape(-1, 2).T
        values = (values @ (nibbles - 8) * multiplier + (bias << 10)) >> 14
        limit = 32767 if index == table[2] - 1 and delay < 0 else 127
        values = (values + (past[delay] if delay >= 0 else 0)).clip(-limit - 1, limit)
    return values


@pytest.mark.parametrize("channels", [24, 72])  # under and over one SIMD block
def test_run_network_matches_documented_arithmetic(channels):
    table = make_tables(channels=channels).network
    steps = np.random.default_rng(0).integers(-127, 128, (20, table[4]))
    expected = compute_documented_outputs(table, steps)
    workspace, history = (
        np.zeros(1, NetworkWorkspace.dtype),
        np.ones(get_history_words(table), "i4"),
    )
    for index, inputs in enumerate(steps):
        workspace["values"][0, : len(inputs)] = inputs
        with enable_checks():
            run_network(table, workspace, history, index == 0)
        assert np.array_equal(workspace["values"][0, : expected.shape[1]], expected[index])


@pytest.mark.parametrize(("stride", "lookahead"), [(3, 3), (2, 5), (1, 0)])
def test_leaves_match_float_reference_in_any_chunks(stride, lookahead):
    analysis, transform, codebooks = make_network_front_end_parts(
        stride=stride, lookahead=lookahead
    )
    tables, samples = quantize_front_end(analysis, transform, codebooks), make_speech_samples()
    features = compute_float_features(analysis, transform, samples)
    expected = np.column_stack([codebook.find_leaves(features) for codebook in codebooks])
    leaves = compute_batch_leaves(tables, samples)
    assert (leaves == expected).mean() > 0.85
    chunked = compute_streaming_leaves(
        pack_validated_section(tables), samples, [1, 997, len(samples) - 998]
    )
    assert np.array_equal(chunked, leaves)


def test_leaf_cache_serves_earlier_frames_and_restarts_after_a_gap():
    tables, samples = make_tables(), make_speech_samples(3)
    section, expected = pack_validated_section(tables), compute_batch_leaves(tables, samples)
    ages = np.zeros(len(expected), np.int32)
    ages[40:60:2], ages[70:74], ages[100:140], ages[140:] = np.arange(15, 25), -1, -1, 24
    leaves, memory = np.zeros_like(expected), np.ones(stream.get_state_size(section), np.uint8)
    with enable_checks():
        count = compute_leaves_by_age(section, memory, samples, len(samples), ages, leaves)
    frames = np.flatnonzero(ages[:100] >= 0)
    assert np.array_equal(leaves[frames], expected[frames - ages[frames]])
    # The restart is at frame 116, so from there on the steps have another phase.
    cepstra = compute_raw_cepstra(tables, samples)
    restarted = normalize_cepstra(tables, cepstra, [len(cepstra)])[116:]
    assert np.array_equal(
        leaves[140:count], compute_leaves(tables, restarted, [len(restarted)])[: count - 140]
    )


def test_normalization_forgets_a_loud_sound_within_a_second():
    analysis, tables = make_network_front_end_parts()[0], make_tables()
    speech = make_speech_samples() // 30
    alarm = np.int16(600 * np.random.default_rng(0).standard_normal(600 * analysis.hop))
    alone, after = (
        normalize_cepstra(tables, raw, [len(raw)])
        for raw in (compute_raw_cepstra(tables, x) for x in (speech, np.r_[alarm, speech]))
    )
    assert not np.array_equal(after[600:610], alone[:10])
    assert np.array_equal(after[-70:], alone[-70:])
    expected = normalize_float_cepstra(analysis, float_cepstra(analysis, speech))
    assert np.abs(alone / 64 - expected).max() < 0.5


def test_mutated_network_is_refused_or_runs_within_bounds():
    tables, rng = make_tables(), np.random.default_rng(0)
    samples, verdicts = make_speech_samples(0.4), []
    for trial in range(200):
        table = tables.network.copy()
        indices = rng.integers(len(table), size=300) if trial % 2 else rng.integers(7, size=1)
        table[indices] = rng.choice([-1, 0, 2, 8, 257, 2**31 - 1, -(2**31)], len(indices))
        section = np.frombuffer(fixed.pack_front_end(replace(tables, network=table)), np.uint8)
        with enable_checks():
            verdicts.append(front_end_is_valid(section, len(section)))
            if verdicts[-1]:
                compute_streaming_leaves(section, samples, [len(samples)])
    assert 10 < sum(verdicts) < 190
