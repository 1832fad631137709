from itertools import product

import numpy as np
import pytest

from dmhmm.formats.errors import InputError
from dmhmm.trainer.compress.codebooks import allocate_bits, design_codebooks


def sample_labelled_features(between, frames=6000):
    rng = np.random.default_rng(0)
    classes = rng.integers(60, size=frames).astype(np.int32)
    means = rng.standard_normal((60, len(between))) * np.sqrt(between)
    return (means[classes] + rng.standard_normal((frames, len(between)))).astype(
        np.float32
    ), classes


def test_design_codebooks_uses_all_dimensions_and_bits_deterministically():
    features, classes = sample_labelled_features(np.geomspace(0.05, 5, 11))
    first, second = (design_codebooks(features, classes, subvectors=4, bits=15) for _ in range(2))
    assert sorted(np.concatenate([codebook.dims for codebook in first])) == list(range(11))
    assert np.prod([len(codebook.centroids) for codebook in first]) == 2**15
    assert all(np.array_equal(a.normals, b.normals) for a, b in zip(first, second, strict=True))
    for codebook in first:
        leaves = codebook.find_leaves(features)
        means = [features[leaves == leaf].mean(axis=0) for leaf in range(len(codebook.centroids))]
        assert codebook.centroids == pytest.approx(np.array(means)[:, codebook.dims], abs=0.02)


def test_design_codebooks_allocates_up_to_six_bits_by_class_separation():
    features, classes = sample_labelled_features([0.1, 300, 0.1, 0.1])
    codebooks = design_codebooks(
        features * np.float32([20, 0.1, 1, 1]), classes, subvectors=4, bits=14
    )
    assert (codebooks[0].dims.tolist(), len(codebooks[0].centroids)) == ([1], 64)


def test_design_codebooks_groups_dependent_dimensions():
    features, classes = sample_labelled_features([1] * 6)
    noise = np.random.default_rng(1).standard_normal((len(features), 3)).astype(np.float32)
    codebooks = design_codebooks(
        features + noise[:, [0, 1, 2, 2, 0, 1]], classes, subvectors=3, bits=9
    )
    assert sorted(sorted(codebook.dims) for codebook in codebooks) == [[0, 4], [1, 5], [2, 3]]


def test_design_codebooks_outperforms_scalar_quantizers():
    training, unseen = np.random.default_rng(0).standard_normal((2, 20_000, 2)).astype(np.float32)
    (codebook,) = design_codebooks(training, np.zeros(20_000, np.int32), subvectors=1, bits=3)
    error = (
        (unseen[:, codebook.dims] - codebook.centroids[codebook.find_leaves(unseen)]) ** 2
    ).mean()
    assert error < 0.95 * (0.1175 + 0.3634) / 2  # Lloyd-Max with 2 bits and with 1


def test_allocate_bits_is_optimal_for_decreasing_gains():
    errors = np.random.default_rng(0).uniform(0.1, 9, (3, 1)) * [[0.3], [0.5], [0.6]] ** np.arange(
        6
    )
    splits = [split for split in product(range(1, 6), repeat=3) if sum(split) == 10]
    best = min(splits, key=lambda split: errors[[0, 1, 2], split].sum())
    assert tuple(allocate_bits(errors, 10)) == best


@pytest.mark.parametrize("features", [np.zeros((50, 3)), np.eye(3), np.ones((1, 3))])
def test_design_codebooks_is_finite_for_degenerate_features(features):
    classes = np.arange(len(features), dtype=np.int32) % 2
    for codebook in design_codebooks(features.astype(np.float32), classes, subvectors=2, bits=8):
        assert np.linalg.norm(codebook.normals, axis=1) == pytest.approx(1)
        assert np.isfinite(codebook.offsets).all() and np.isfinite(codebook.centroids).all()


@pytest.mark.parametrize(
    ("subvectors", "bits", "hint"),
    [(2, 8, "3 to 9 subv"), (10, 30, "3 to 9 subv"), (3, 2, "3 to 24"), (3, 25, "3 to 24")],
)
def test_design_codebooks_reports_valid_size_range(subvectors, bits, hint):
    with pytest.raises(InputError, match=hint):
        design_codebooks(*sample_labelled_features([1] * 9, 10), subvectors=subvectors, bits=bits)
