"""The model file's schema: HDF5 names and dtypes, in the order of the digest."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import h5py
import numpy as np

from dmhmm.formats.blob.front_end import MAX_SUBVECTORS
from dmhmm.formats.lexicon import Lexicon
from dmhmm.trainer.frontend import Analysis, Codebook, Layer, Network, NetworkLayer, Transform
from dmhmm.trainer.model import (
    ConfidenceModel,
    DiscreteMixtures,
    Gaussians,
    Model,
    SearchSettings,
    Table,
)
from dmhmm.trainer.trees import Trees

#: Limit on the total size of the datasets. No model within the blob's limits is larger.
_MAX_BYTES = 2 << 30


class Dataset(NamedTuple):
    """Conversions between a Python value and its stored array."""

    encode: Callable[[Any], np.ndarray]
    decode: Callable[[np.ndarray], Any]


class Field(NamedTuple):
    """An HDF5 `name` and the Python `attribute` that it stores, if that is named differently."""

    name: str
    node: "Dataset | Group"
    attribute: str = ""
    optional: bool = False
    #: A tuple, stored as the subgroups 0, 1, ...
    repeated: bool = False


class Group(NamedTuple):
    """An HDF5 group that stores one instance of `record_type`."""

    record_type: type
    fields: list[Field]


def _define_array(dtype: str) -> Dataset:
    return Dataset(
        lambda value: np.asarray(value, dtype),
        lambda array: array.astype(dtype, casting="same_kind", copy=False),
    )


def _encode_lexicon(lexicon: Lexicon) -> np.ndarray:
    return _LINES.encode("\t".join([word, *map(" ".join, lexicon[word])]) for word in lexicon)


def _decode_lexicon(array: np.ndarray) -> Lexicon:
    entries = (line.split("\t") for line in _LINES.decode(array))
    return {word: tuple(tuple(phones.split(" ")) for phones in rest) for word, *rest in entries}


def _define_fields(node: Dataset, *names: str) -> list[Field]:
    return [Field(name, node) for name in names]


_F32, _I32, _U8 = map(_define_array, ("<f4", "<i4", "u1"))
_INT = Dataset(lambda value: np.asarray(value, "<i8"), lambda array: int(array.item()))
_FLOAT = Dataset(lambda value: np.asarray(value, "<f8"), lambda array: float(array.item()))
_TEXT = Dataset(lambda text: np.frombuffer(text.encode(), "u1"), lambda x: x.tobytes().decode())
_LINES = Dataset(
    lambda lines: _TEXT.encode("".join(f"{line}\0" for line in lines)),
    lambda array: tuple(_TEXT.decode(array).split("\0")[:-1]),
)
_ANALYSIS = [
    Field("sample_rate", _INT),
    *_define_fields(_FLOAT, "hop_ms", "window_ms"),
    *_define_fields(_INT, "mel_bands", "cepstra"),
    *_define_fields(_FLOAT, "low_hz", "high_hz", "floor_steps"),
    *_define_fields(_FLOAT, "gate_db", "noise_start_db", "noise_rise_db_per_second"),
    *_define_fields(_INT, "prior_energy_frames", "prior_frames", "mean_frames"),
    Field("prior_mean", _F32),
    Field("peak_decay_db_per_second", _FLOAT, optional=True),
]
_AFFINE = _define_fields(_F32, "matrix", "bias")
_LAYER = Group(Layer, [*_define_fields(_INT, "taps", "spacing"), *_AFFINE])
_NETWORK_LAYER = [
    *_define_fields(_F32, "filters", "filter_bias"),
    Field("weights", _define_array("i1")),
    *_define_fields(_F32, "scales", "bias"),
    Field("residual_delay", _INT),
]
_NETWORK = [
    *_define_fields(_INT, "stride", "lookahead"),
    Field("layers", Group(NetworkLayer, _NETWORK_LAYER), repeated=True),
]
_TRANSFORM = [
    Field("context", _INT),
    *_AFFINE,
    Field("layers", _LAYER, optional=True, repeated=True),
    Field("network", Group(Network, _NETWORK), optional=True),
]
_TREES = [*_define_fields(_I32, "roots", "columns"), Field("answers", _U8), Field("children", _I32)]
_SEARCH = [
    *_define_fields(_FLOAT, "language_weight", "word_penalty", "beam"),
    Field("max_active", _INT),
    *_define_fields(_FLOAT, "garbage_penalty", "min_confidence"),
]
_GAUSSIANS = [
    *_define_fields(_F32, "means", "variances", "log_weights"),
    Field("search", Group(SearchSettings, _SEARCH)),
    Field("shared_dims", _INT),
]
_CODEBOOK = [Field("dims", _I32), *_define_fields(_F32, "normals", "offsets", "centroids")]
_TABLE = [Field("log_probs", _F32), Field("rows", _I32), Field("columns", _U8)]
_CONFIDENCE = [
    *_define_fields(_F32, "weights", "bigram_costs", "false_alarm_weights", "detection_weights"),
    *_define_fields(_FLOAT, "score_scale", "speech_penalty", "entry_beam"),
    Field("max_active", _INT),
]
_DISCRETE = [
    Field("codebooks", Group(Codebook, _CODEBOOK), repeated=True),
    Field("tables", Group(Table, _TABLE), repeated=True),
    *_define_fields(_F32, "log_weights", "occupancy"),
    Field("search", Group(SearchSettings, _SEARCH)),
    Field("export_rows", _INT),
    Field("export_bytes", _INT, optional=True),
    Field("kept_epochs", _INT, "best_epoch", optional=True),
    Field("confidence", Group(ConfidenceModel, _CONFIDENCE), optional=True),
]
_MODEL = [
    Field("analysis", Group(Analysis, _ANALYSIS)),
    Field("transform", Group(Transform, _TRANSFORM)),
    Field("phones", _LINES),
    Field("lexicon", Dataset(_encode_lexicon, _decode_lexicon)),
    Field("spelling", _TEXT),
    Field("trees", Group(Trees, _TREES)),
    Field("genones", _I32),
    Field("stay", _F32, "self_loop_probs"),
    Field("garbage", _I32),
    Field("gaussians", Group(Gaussians, _GAUSSIANS)),
    Field("discrete", Group(DiscreteMixtures, _DISCRETE), optional=True),
    Field("common_words", _LINES),
    Field("left_out", _LINES, "excluded_ids"),
]


def encode_model(model: Model) -> dict[str, np.ndarray]:
    """Return the model's datasets by HDF5 path, in the order of the digest."""
    return dict(_encode_node(Group(Model, _MODEL), model, ""))


def decode_model(file: h5py.File) -> tuple[Model, list[np.ndarray]]:
    """Return the model in `file`, and its arrays as stored, in the order of the digest."""
    arrays: list[np.ndarray] = []
    with np.errstate(over="ignore"):  # validation rejects the infinity of an overflowing cast
        return _read_field(file, Field("/", Group(Model, _MODEL)), arrays), arrays


def _encode_node(node: Dataset | Group, value: Any, path: str) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(node, Dataset):
        yield path, node.encode(value)
        return
    for field in node.fields:
        child = getattr(value, field.attribute or field.name)
        if field.repeated:
            for index, item in enumerate(child or ()):
                yield from _encode_node(field.node, item, f"{path}/{field.name}/{index}")
        elif child is not None:
            yield from _encode_node(field.node, child, f"{path}/{field.name}")


def _read_field(parent: h5py.Group, field: Field, arrays: list[np.ndarray]) -> Any:
    """Read `field` from `parent`, appending each dataset to `arrays`."""
    if field.name != "/":
        link = parent.get(field.name, getlink=True)
        if link is None and field.optional:
            return None
        if not isinstance(link, h5py.HardLink):
            raise ValueError(f"{parent.name}: {field.name} is missing or is not a hard link")
    stored, node = parent[field.name], field.node
    if isinstance(node, Dataset):
        arrays.append(_read_array(stored, _MAX_BYTES - sum(array.nbytes for array in arrays)))
        return node.decode(arrays[-1])
    if not isinstance(stored, h5py.Group):
        raise ValueError(f"{stored.name} is not a group")
    if not field.repeated:
        values = {f.attribute or f.name: _read_field(stored, f, arrays) for f in node.fields}
        return node.record_type(**values)
    if (count := len(stored)) > MAX_SUBVECTORS:
        raise ValueError(f"{stored.name}: count {count} exceeds MAX_SUBVECTORS ({MAX_SUBVECTORS})")
    return tuple(_read_field(stored, Field(str(index), node), arrays) for index in range(count))


def _read_array(node: Any, max_bytes: int) -> np.ndarray:
    """Read a numeric dataset that is stored in this file and needs no filter plug-in.

    A model has hundreds of small datasets, so this avoids the overhead of `h5py.Dataset`.
    """
    dtype = node.id.dtype if isinstance(node, h5py.Dataset) else None
    if dtype is None or dtype.kind not in "biuf" or (shape := node.id.shape) is None:
        raise ValueError(f"{node.name} is not a numeric dataset")
    layout = node.id.get_create_plist()
    filters = {layout.get_filter(index)[0] for index in range(layout.get_nfilters())}
    unsupported = filters - {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE}
    if layout.get_layout() == h5py.h5d.VIRTUAL or layout.get_external_count() or unsupported:
        raise ValueError(f"{node.name} uses external storage or an unsupported filter")
    if math.prod(shape) * dtype.itemsize > max_bytes:
        raise ValueError(f"{node.name} brings the datasets to more than {_MAX_BYTES} bytes")
    array = np.zeros(shape, dtype)
    node.id.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
    return array
