"""Pins the model file's HDF5 paths, dtypes and digest order. Stored files depend on all three."""

from dataclasses import fields, replace

import h5py
import pytest

from dmhmm.trainer.model import schema
from dmhmm.trainer.store import load_model, save_model

SEARCH = """language_weight:f8 word_penalty:f8 beam:f8 max_active:i8 garbage_penalty:f8
    min_confidence:f8"""
EXPECTED_DATASETS = [
    (
        "/analysis",
        """sample_rate:i8 hop_ms:f8 window_ms:f8 mel_bands:i8 cepstra:i8 low_hz:f8 high_hz:f8
        floor_steps:f8 gate_db:f8 noise_start_db:f8 noise_rise_db_per_second:f8
        prior_energy_frames:i8 prior_frames:i8 mean_frames:i8 prior_mean:f4""",
    ),
    ("/transform", "context:i8 matrix:f4 bias:f4"),
    ("/transform/layers/0", "taps:i8 spacing:i8 matrix:f4 bias:f4"),
    ("", "phones:u1 lexicon:u1 spelling:u1"),
    ("/trees", "roots:i4 columns:i4 answers:u1 children:i4"),
    ("", "genones:i4 stay:f4 garbage:i4"),
    ("/gaussians", "means:f4 variances:f4 log_weights:f4"),
    ("/gaussians/search", SEARCH),
    ("/gaussians", "shared_dims:i8"),
    ("/discrete/codebooks/0", "dims:i4 normals:f4 offsets:f4 centroids:f4"),
    ("/discrete/tables/0", "log_probs:f4 rows:i4 columns:u1"),
    ("/discrete", "log_weights:f4 occupancy:f4"),
    ("/discrete/search", SEARCH),
    ("/discrete", "export_rows:i8 export_bytes:i8 kept_epochs:i8"),
    ("", "common_words:u1 left_out:u1"),
]


@pytest.fixture
def stored_directory(pytestconfig):
    return pytestconfig.rootpath / "tests" / "stored"


def test_encode_model_pins_paths_dtypes_and_order(stored_directory):
    model = load_model(stored_directory / "version-2" / "model.h5")
    discrete = replace(
        model.discrete,
        codebooks=model.discrete.codebooks[:1],
        tables=model.discrete.tables[:1],
        export_bytes=1000,
        best_epoch=1,
    )
    transform = replace(model.transform, layers=model.transform.layers[:1])
    arrays = schema.encode_model(replace(model, discrete=discrete, transform=transform))
    expected = [f"{group}/{name}" for group, names in EXPECTED_DATASETS for name in names.split()]
    assert [f"{path}:{array.dtype.str[1:]}" for path, array in arrays.items()] == expected


def test_schema_covers_every_constructor_argument():
    pending = [schema.Group(schema.Model, schema._MODEL)]
    for group in pending:
        expected = {field.name for field in fields(group.record_type) if field.init}
        assert {field.attribute or field.name for field in group.fields} == expected
        pending += [field.node for field in group.fields if isinstance(field.node, schema.Group)]


@pytest.mark.parametrize("version", ["version-1", "version-2"])
def test_save_model_reproduces_stored_digest(stored_directory, version, tmp_path):
    source = stored_directory / version / "model.h5"
    save_model(load_model(source), tmp_path / "model.h5", compress=False)
    with h5py.File(source) as expected, h5py.File(tmp_path / "model.h5") as actual:
        assert dict(actual.attrs) == dict(expected.attrs)
