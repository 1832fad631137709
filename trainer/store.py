"""Save and load model files (HDF5). Loading executes nothing from the file."""

from pathlib import Path

import h5py
import numpy as np

from dmhmm.formats.errors import InputError
from dmhmm.trainer.bundled import BUNDLED_MODELS, ENGLISH
from dmhmm.trainer.hashing import compute_digest
from dmhmm.trainer.model import Model
from dmhmm.trainer.model.archive import READ_ERRORS, check_digest, write_arrays
from dmhmm.trainer.model.schema import decode_model, encode_model
from dmhmm.trainer.model.validation import validate_model

#: A file states the lowest version that can hold its model. Version 2 adds the transform's layers,
#: and 3 its network and the confidence.
FIRST_VERSION, FORMAT_VERSION = 1, 3

_FORMAT = "dmhmm model"


def save_model(model: Model, path: str | Path, *, compress: bool = True) -> None:
    """Write `model` to `path` atomically."""
    arrays = encode_model(model)
    version = 2 if model.transform.layers else FIRST_VERSION
    if model.transform.network or (model.discrete and model.discrete.confidence):
        version = FORMAT_VERSION
    write_arrays(path, arrays, compress=compress, format=np.bytes_(_FORMAT), version=version)


def load_model(source: str | Path) -> Model:
    """Read and validate the model at the path `source`, or the bundled model of that name."""
    path = BUNDLED_MODELS.get(str(source), Path(source))
    if not path.is_file():
        raise InputError(
            f"{source}: no such model file; pass the output of `dmhmm train`, or {ENGLISH}"
        )
    try:
        with h5py.File(path, locking=False) as file:
            if file.attrs.get("format") != _FORMAT.encode():
                raise ValueError("the format attribute is not 'dmhmm model'")
            if FIRST_VERSION <= (version := int(file.attrs["version"])) <= FORMAT_VERSION:
                model, stored = decode_model(file)
                check_digest(file, stored)
                validate_model(model)
                if str(source) in BUNDLED_MODELS:
                    object.__setattr__(model, "bundled_name", str(source))
                return model
    except READ_ERRORS as error:
        raise InputError(f"{source}: not a model file, or corrupt: {error}") from None
    raise InputError(f"{source}: format version {version} needs a newer dmhmm")


def compute_model_digest(model: Model) -> str:
    """Return the digest of the model's datasets."""
    return compute_digest(*encode_model(model).values())
