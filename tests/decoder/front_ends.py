"""Synthetic speech and a random front end, for tests that need no trained model."""

import numpy as np
from scipy.signal import lfilter

from dmhmm.trainer.frontend import (
    Analysis,
    Codebook,
    Layer,
    Network,
    NetworkLayer,
    Transform,
    compute_float_features,
)


def synthesize_speech(seconds=2.0, rate=16_000, seed=0):
    """Return pulse-train bursts through random formant filters plus low-level noise, peak 1."""
    rng = np.random.default_rng(seed)
    bursts = []
    for burst in range(round(seconds * 10)):
        waveform = 0.03 * rng.standard_normal(rate // 10)
        waveform[:: round(rate / rng.uniform(90, 220))] += 1
        for hertz in rng.uniform([300, 900, 2200], [800, 2000, 3400]):
            waveform = lfilter([1], [1, -1.9 * np.cos(2 * np.pi * hertz / rate), 0.9025], waveform)
        bursts.append(
            waveform * np.hanning(len(waveform)) / np.abs(waveform).max() * (burst % 4 > 0)
        )
    signal = np.concatenate(bursts)
    signal += 1e-3 * rng.standard_normal(len(signal))
    return signal / np.abs(signal).max()


def round_to_int16(signal):
    return np.rint(signal).clip(-32768, 32767).astype(np.int16)


#: (taps, spacing, units). The layers span 10 frames, so at context 6 the matrix reads 3.
LAYERS = ((3, 1, 32), (2, 2, 112), (1, 1, 80), (3, 3, 48))


def make_random_front_end_parts(
    analysis=None, context=3, shapes=((1, 3), (2, 5), (3, 4), (4, 6), (3, 1)), layers=()
):
    """Return an analysis, a random transform and median-split trees for the synthetic speech."""
    analysis = analysis or Analysis()
    rng = np.random.default_rng(1)
    count, width, layer_list = sum(dims for dims, _ in shapes), analysis.cepstra, []

    def make_affine(outputs, inputs):
        matrix = rng.standard_normal((outputs, inputs)) / np.sqrt(inputs)
        return matrix.astype(np.float32), rng.standard_normal(outputs).astype(np.float32)

    for taps, spacing, units in layers:
        layer_list.append(Layer(taps, spacing, *make_affine(units, taps * width)))
        width = units
    frames = 2 * context + 1 - sum(layer.span for layer in layer_list)
    transform = Transform(context, *make_affine(count, frames * width), tuple(layer_list) or None)
    return analysis, transform, make_median_codebooks(analysis, transform, shapes, rng)


def make_network_front_end_parts(channels=72, stride=3, lookahead=3):
    """Return an analysis, a random feature network and median-split trees."""
    analysis, rng = Analysis(peak_decay_db_per_second=30.0), np.random.default_rng(2)
    width, layers = stride * analysis.cepstra, []
    delays = [-1, lookahead - lookahead // 2, lookahead // 2, -1]
    for index, (count, delay) in enumerate(zip([channels] * 3 + [8 * stride], delays, strict=True)):
        taps, scale = 5 * (index > 0), (0.4 if index else 0.1) / np.sqrt(width)
        filters, filter_bias = (
            rng.normal(0, 0.3, (taps, width)),
            rng.normal(0, 0.3, width * bool(taps)),
        )
        weights = rng.integers(-8, 8, (count, width), np.int8)
        scales, bias = scale * rng.uniform(0.5, 1, count), rng.normal(0, 0.3, count)
        floats = [np.float32(array) for array in (filters, filter_bias, scales, bias)]
        layers.append(NetworkLayer(*floats[:2], weights, *floats[2:], delay))
        width = count
    network, empty = Network(stride, lookahead, tuple(layers)), np.zeros((8, 0), np.float32)
    transform = Transform(network.context, empty, np.zeros(8, np.float32), network=network)
    shapes = (1, 2), (2, 3), (1, 3), (4, 2)
    return analysis, transform, make_median_codebooks(analysis, transform, shapes, rng)


def make_median_codebooks(analysis, transform, shapes, rng):
    """Return trees of (dimensions, bits) `shapes` that halve the synthetic speech at each node."""
    count = len(transform.bias)
    samples = round_to_int16(8000 * synthesize_speech(8, analysis.sample_rate))
    features = compute_float_features(analysis, transform, samples)
    groups = np.split(rng.permutation(count), np.cumsum([dims for dims, _ in shapes])[:-1])
    codebooks = []
    for dims, (_, bits) in zip(groups, shapes, strict=True):
        cells = [features[:, dims]]
        normals = rng.standard_normal((2**bits - 1, len(dims))).astype(np.float32)
        offsets = np.zeros(len(normals), np.float32)
        for node, normal in enumerate(normals):
            projections = cells[node] @ normal
            offsets[node] = np.median(projections)
            cells += [cells[node][(projections > offsets[node]) == side] for side in (False, True)]
        centroids = np.array([cell.mean(axis=0) for cell in cells[len(normals) :]])
        codebooks.append(Codebook(dims.astype(np.int32), normals, offsets, centroids))
    return tuple(codebooks)
