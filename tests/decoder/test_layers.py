"""Front-end layers against NumPy integer arithmetic and the float reference."""

from dataclasses import replace

import numpy as np
import pytest

from dmhmm.decoder.compiler import I16, I32, U8, cast_pointer, enable_checks, kernel
from dmhmm.decoder.frontend import stream
from dmhmm.decoder.frontend.batch import pack_validated_section
from dmhmm.decoder.frontend.layers import get_activation_cache_length, run_layers
from dmhmm.decoder.frontend.matrix_vector import multiply_scalar, multiply_simd
from dmhmm.decoder.frontend.section import (
    FrontEndHeader,
    Layer,
    front_end_is_valid,
    get_subvector_count,
)
from dmhmm.formats.blob import front_end as fixed
from dmhmm.formats.blob import pack_blob, unpack_blob
from dmhmm.trainer.frontend import (
    Analysis,
    compute_float_features,
    quantize_front_end,
    splice_frames,
)
from tests.decoder.blobs import make_front_end, make_random_blob, make_speech_samples
from tests.decoder.front_ends import LAYERS, make_random_front_end_parts
from tests.decoder.test_front_end import EXTREMES, compute_batch_leaves, compute_streaming_leaves


@kernel
def compute_features(
    section: U8, spliced: I16, cache: I16, sums: I32, is_consecutive: bool, output: I16
) -> None:
    features = run_layers(
        cast_pointer(section, FrontEndHeader), spliced, cache, sums, is_consecutive
    )
    for i in range(fixed.UNIT_GROUP):
        output[i] = features[i]


@kernel
def compute_leaves_by_age(
    section: U8, memory: U8, samples: I16, count: int, ages: I32, output: U8
) -> int:
    """After emitting frame i, compute the leaves at age `ages[i]`, unless it is -1."""
    frames = 0
    stream.reset_front_end(section, memory)
    while count:
        consumed = stream.push_samples(section, memory, samples, count)
        samples, count = samples + consumed, count - consumed
        if stream.advance_frame(section, memory, False, False) != stream.NO_FRAME:
            if ages[frames] >= 0:
                destination = output + frames * get_subvector_count(section)
                stream.compute_frame_leaves(section, memory, ages[frames], destination)
            frames += 1
    return frames


def documented_features(tables, cepstra):
    values, weights, biases = (
        cepstra.astype(np.int64),
        tables.weights - np.int64(128),
        tables.biases,
    )
    layers = tables.layers.reshape(-1, 4)
    for number, (taps, spacing, units, shift) in enumerate(layers, 1):
        frames = np.arange(len(values) - (taps - 1) * spacing)[:, None] + spacing * np.arange(taps)
        inputs = values[frames].reshape(len(frames), -1)
        matrix, weights = np.split(weights, [inputs.shape[1] * units])
        bias, biases = np.split(biases, [units])
        sums = inputs @ matrix.reshape(-1, units) + bias
        values = (sums >> shift).clip(-32767 if number == len(layers) else 0, 32767)
    return values


@pytest.mark.parametrize("spread", [200, 30_000])
def test_run_layers_matches_reference_with_and_without_cache(spread):
    tables, rng = make_front_end(layered=True), np.random.default_rng(0)
    section, cepstra = (
        pack_validated_section(tables),
        rng.integers(-spread, spread, (40, 13), np.int16),
    )
    windows = splice_frames(cepstra, np.int32([len(cepstra)]), 6)[6:-6]
    cache, sums = (
        np.full(get_activation_cache_length(section), 77, np.int16),
        np.zeros(fixed.MAX_UNITS, np.int32),
    )
    actual = np.zeros((len(windows), fixed.UNIT_GROUP), np.int16)
    with enable_checks():
        for frame, window in enumerate(windows):
            compute_features(section, window, cache, sums, frame % 20 > 0, actual[frame])
    assert np.array_equal(actual, documented_features(tables, cepstra))


@pytest.mark.parametrize("multiply", [multiply_simd, multiply_scalar])
@pytest.mark.parametrize("units", range(16, 193, 16))
def test_matrix_vector_product_matches_numpy(multiply, units):
    rng = np.random.default_rng(units)
    width = rng.choice([13, 64, 128])
    inputs = (rng.integers(-32768, 32768, (4, width)) * (rng.random((4, width)) < 0.4)).astype("i2")
    weights, sums = rng.integers(256, size=(2 * width, units), dtype=np.uint8), np.ones(units, "i4")
    with enable_checks():
        total = multiply(np.array([(2, 3, units, 0)], Layer.dtype), inputs, width, weights, sums)
    assert total == inputs[::3].sum()
    assert np.array_equal(sums, inputs[::3].ravel().astype(np.int64) @ weights)


def test_layered_leaves_mostly_match_float_reference():
    analysis, transform, codebooks = make_random_front_end_parts(context=6, layers=LAYERS)
    features = compute_float_features(analysis, transform, make_speech_samples(seed=5))
    expected = np.stack([codebook.find_leaves(features) for codebook in codebooks], axis=1)
    assert (
        compute_batch_leaves(make_front_end(layered=True), make_speech_samples(seed=5)) == expected
    ).mean(axis=0).min() > 0.8


@pytest.mark.parametrize("layered", [False, True])
def test_frame_leaves_are_independent_of_age(layered):
    tables, samples, rng = make_front_end(layered), make_speech_samples(3), np.random.default_rng(0)
    section, expected = pack_validated_section(tables), compute_batch_leaves(tables, samples)
    ages = np.repeat(rng.choice([-1, 0, 1, 2, 24, stream.BUFFERED_FRAMES - 1], 100), 3).astype(
        np.int32
    )
    ages = np.minimum(ages, np.arange(len(ages), dtype=np.int32))
    memory, output = (
        np.ones(stream.get_state_size(section), np.uint8),
        np.zeros_like(expected),
    )
    with enable_checks():
        frames = compute_leaves_by_age(section, memory, samples, len(samples), ages, output)
    requested = np.flatnonzero(ages[:frames] >= 0)
    assert np.array_equal(output[requested], expected[requested - ages[requested]])


@pytest.mark.parametrize("weight", [0, 255])
@pytest.mark.parametrize("bias", [-fixed.MAX_BIAS, fixed.MAX_BIAS])
def test_layers_do_not_overflow_at_format_limits(weight, bias):
    analysis = Analysis(window_ms=32, mel_bands=32, cepstra=32)
    tables = quantize_front_end(
        *make_random_front_end_parts(analysis, 4, layers=[(8, 1, 128), (2, 1, 192)])
    )
    layers = tables.layers * np.tile(np.int32([1, 1, 1, 0]), 3)
    weights, biases = np.full_like(tables.weights, weight), np.full_like(tables.biases, bias)
    worst = replace(tables, layers=layers, weights=weights, biases=biases)
    with enable_checks():
        assert (
            len(compute_streaming_leaves(pack_validated_section(worst), EXTREMES, [len(EXTREMES)]))
            == 25
        )


def test_valid_mutated_layers_pass_kernel_checks():
    intact = pack_validated_section(make_front_end(layered=True)).view(np.int32)
    shapes = intact[10 + 2 * fixed.TABLE_COUNTS[1]] // 4
    words = np.r_[0:36, shapes : shapes + 20]
    rng, accepted = np.random.default_rng(2), 0
    with enable_checks():
        assert not any(front_end_is_valid(intact[:n].view("u1"), 4 * n) for n in range(60))
        for _ in range(1500):
            section = intact.copy()
            index = rng.choice(words)
            section[index] = rng.choice([0, 1, 2, 3, 16, 120, 2**31 - 1, -1, section[index] + 4])
            if front_end_is_valid(section.view(np.uint8), section.nbytes):
                compute_streaming_leaves(section.view(np.uint8), EXTREMES[:2000], [2000])
                accepted += 1
    assert 100 < accepted < 1000


@pytest.mark.parametrize(
    ("changes", "version"), [({}, 1), ({"layered": True}, 2), ({"tables": {"components": 1}}, 2)]
)
def test_pack_blob_writes_lowest_sufficient_version(changes, version):
    data = pack_blob(make_random_blob(**changes))
    assert data[4] == version
    assert pack_blob(unpack_blob(data)) == data
