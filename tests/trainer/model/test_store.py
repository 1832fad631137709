import hashlib
import shutil
from collections import Counter
from dataclasses import replace

import h5py
import numpy as np
import pytest

from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.errors import InputError
from dmhmm.formats.phrases import build_word_loop
from dmhmm.trainer.confidence.classifier import get_default_weights
from dmhmm.trainer.evaluation.forced_alignment import ForcedAligner
from dmhmm.trainer.export import export
from dmhmm.trainer.frontend import Layer, Network, NetworkLayer, Transform
from dmhmm.trainer.model import ConfidenceModel
from dmhmm.trainer.model.archive import write_arrays
from dmhmm.trainer.model.schema import encode_model
from dmhmm.trainer.store import compute_model_digest, load_model, save_model
from dmhmm.trainer.trees import Trees
from tests.trainer.export.random_model import build_random_model


@pytest.fixture(scope="module")
def model():
    """Every part of format 2 is present, including a tree question and a phone loop."""
    plain = build_random_model()
    roots = plain.trees.roots.copy()
    roots[-1] = 0, ~30
    answers = (np.arange(15) % 2).astype(np.uint8)[None]
    trees = Trees(roots, np.array([2], np.int32), answers, np.array([[~28, ~29]], np.int32))
    states = np.r_[0:30, 29]
    weights = plain.gaussians.log_weights[states]
    layer = Layer(2, 2, np.eye(16, 26, dtype=np.float32), np.ones(16, np.float32))
    return replace(
        plain,
        transform=Transform(1, np.eye(6, 16, dtype=np.float32), plain.transform.bias, (layer,)),
        trees=trees,
        genones=plain.genones[states],
        self_loop_probs=plain.self_loop_probs[states],
        garbage=np.arange(30, dtype=np.int32).reshape(15, 2),
        gaussians=replace(plain.gaussians, log_weights=weights),
        discrete=replace(
            plain.discrete,
            log_weights=weights,
            occupancy=100 * np.exp(weights),
            export_bytes=100_000,
            best_epoch=2,
        ),
        lexicon=plain.lexicon | {"да": (("Y", "AA"), ("T", "AA"))},
        common_words=("no", "да"),
        excluded_ids=("a b/ü", "line\nbreak"),
    )


@pytest.fixture(scope="module")
def network_model(model):
    """`model` with the parts of format 3: a network in place of the layers, and a confidence."""
    ones, weights = np.ones(24, np.float32), np.eye(24, 52, dtype=np.int8)
    first = NetworkLayer(np.zeros((0, 52), np.float32), ones[:0], weights, ones, ones / 2, -1)
    second = NetworkLayer(np.eye(5, 24, dtype=np.float32), ones, weights[:, :24], ones, ones / 4, 1)
    network = Network(4, 0, (first, second))
    confidence = ConfidenceModel(
        get_default_weights().astype(np.float32), np.ones((15, 15), np.float32), ones[:4], ones[:3]
    )
    return replace(
        model,
        analysis=replace(model.analysis, peak_decay_db_per_second=2.0),
        transform=Transform(3, np.zeros((6, 0), np.float32), ones[:6], network=network),
        discrete=replace(model.discrete, confidence=confidence),
    )


@pytest.fixture
def path(model, tmp_path):
    save_model(model, tmp_path / "модель 1.h5")
    return tmp_path / "модель 1.h5"


def write_model_arrays(path, arrays, version=1):
    write_arrays(path, arrays, compress=False, format=np.bytes_("dmhmm model"), version=version)


@pytest.mark.parametrize("fixture_name", ["model", "network_model"])
def test_save_model_round_trips_to_identical_bytes(fixture_name, request, path, tmp_path):
    model = request.getfixturevalue(fixture_name)
    save_model(model, path)
    loaded = load_model(path)
    with np.printoptions(threshold=10**6, floatmode="unique"):
        assert repr(loaded) == repr(model)
    save_model(loaded, tmp_path / "again.h5")
    assert (tmp_path / "again.h5").read_bytes() == path.read_bytes()


def test_save_model_accepts_model_without_tables(model, path):
    save_model(replace(model, discrete=None), path)
    assert load_model(path).discrete is None


def test_model_documentation_lists_datasets_in_digest_order(
    model, network_model, path, pytestconfig
):
    page = (pytestconfig.rootpath / "docs" / "model.md").read_text(encoding="utf-8")
    rows = [line.split("|")[1] for line in page.splitlines() if line.startswith("| `/")]
    listed = [name for row in rows for name in row.split("`")[1::2]]

    def get_sort_key(name):
        group, _, last = f"/{name}".rpartition("/")
        parent, _, number = group.rpartition("/")
        if not number.isdigit():
            return listed.index(f"/{name}"), 0, 0
        first = next(i for i, entry in enumerate(listed) if entry.startswith(parent))
        return first, int(number), listed.index(f"{parent}/N/{last}")

    seen = []
    for variant in (model, network_model):
        save_model(variant, path)
        hasher, names = hashlib.sha256(), []
        with h5py.File(path) as file:
            file.visit(names.append)
            for name in sorted((n for n in names if hasattr(file[n], "dtype")), key=get_sort_key):
                data = file[name][()].tobytes()
                hasher.update(len(data).to_bytes(8, "little") + data)
                seen.append(get_sort_key(name)[2] or get_sort_key(name)[0])
            assert hasher.hexdigest()[:32].encode() == file.attrs["digest"]
    assert set(seen) == set(range(len(listed)))


def test_load_model_rejects_foreign_files(model, tmp_path):
    (tmp_path / "text").write_text("hello")
    (tmp_path / "empty").touch()
    h5py.File(tmp_path / "foreign", "w").close()
    write_model_arrays(tmp_path / "future", encode_model(model), version=4)
    reasons = {"text": "not a model", "empty": "not a model", "foreign": "format attribute"}
    for name, reason in (reasons | {"future": "needs a newer", "gone": "no such model"}).items():
        with pytest.raises(InputError, match=f"{name}: .*{reason}"):
            load_model(tmp_path / name)


@pytest.mark.parametrize(
    "storage", ["external link", "external storage", "huge", "plug-in", "text"]
)
def test_load_model_rejects_unsupported_storage(model, path, tmp_path, storage):
    shutil.copy(path, tmp_path / "other.h5")
    model.self_loop_probs.tofile(tmp_path / "raw")
    with h5py.File(path, "r+") as file:
        del file["stay"]
        if storage == "external link":
            file["stay"] = h5py.ExternalLink(tmp_path / "other.h5", "stay")
        elif storage == "external storage":
            file.create_dataset(
                "stay", model.self_loop_probs.shape, "f4", external=tmp_path / "raw"
            )
        elif storage == "huge":
            file.create_dataset("stay", (10**12,), "f4", chunks=(1000,))
        elif storage == "plug-in":
            file.create_dataset("stay", data=model.self_loop_probs, compression="lzf")
        else:
            file["stay"] = "text"
    with pytest.raises(InputError, match=r"corrupt: .*stay"):
        load_model(path)


def test_load_model_detects_corrupt_bytes(model, path):
    rng, original, rejected_count = np.random.default_rng(0), path.read_bytes(), 0
    for iteration in range(100):
        data = np.frombuffer(original, np.uint8).copy()
        data[rng.integers(len(data), size=1 + iteration % 3)] = rng.integers(256)
        path.write_bytes(data[: rng.integers(len(data))] if iteration % 10 == 0 else data)
        try:
            assert compute_model_digest(load_model(path)) == compute_model_digest(model)
        except InputError:
            rejected_count += 1
    assert rejected_count > 50


def mutate_array(array, rng):
    kind = rng.integers(8)
    array = array if array.size else np.zeros(1, array.dtype)
    if kind == 0:
        shapes = [array.ravel()[:0], array.ravel()[1:], array[None], array.T, array.ravel()[0]]
        return np.array(shapes[rng.integers(len(shapes))])
    if kind == 1:
        return array.astype(rng.choice(["i1", "u8", "f2", ">f8", "?"]))
    floats = [np.nan, np.inf, -np.inf, 0, 1, -1, 1e-20, 1e11, -1e11, 1e30, 200]
    integers = [0, 1, 2, 9, 29, 31, 255, -1, -2, -31, 2**31 - 1]
    array = array.copy()
    where = slice(None) if kind == 2 else rng.integers(array.size)
    array.reshape(-1)[where] = rng.choice(
        floats if array.dtype.kind == "f" else integers, 1
    ).astype(array.dtype)[0]
    return array


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_load_model_rejects_or_tolerates_corruption_with_valid_digest(model, path):
    rng, arrays, outcomes = np.random.default_rng(0), encode_model(model), Counter()
    samples = rng.normal(0, 2000, 6000).astype(np.int16)
    for name in list(arrays) * 2:
        write_model_arrays(path, arrays | {name: mutate_array(arrays[name], rng)})
        try:
            loaded = load_model(path)
            ForcedAligner(loaded, ["yes"]).align(samples, ["yes"])
            Recognizer(pack_blob(export(loaded, build_word_loop(["yes", "no"])))).decode(samples)
        except InputError:
            outcomes["rejected"] += 1
        except Exception as error:
            raise AssertionError(f"{name} was corrupted") from error
        else:
            outcomes["used"] += 1
    assert min(outcomes["rejected"], outcomes["used"]) > 20
