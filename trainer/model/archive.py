"""HDF5 files of numeric arrays with a digest, used for models and cached features."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from dmhmm.formats.files import atomic_write
from dmhmm.trainer.hashing import compute_digest

#: The exceptions that reading a corrupt or foreign HDF5 file can raise.
READ_ERRORS = (OSError, LookupError, TypeError, ValueError, RuntimeError, OverflowError)

_MIN_COMPRESSED_BYTES = 4096


def write_arrays(
    path: str | Path, arrays: Mapping[str, np.ndarray], *, compress: bool, **attributes: object
) -> None:
    """Write `arrays` by HDF5 path, atomically. HDF5 1.10 checksums its own metadata."""
    # Write to memory first: a full disk would leave HDF5's file handle partly closed.
    image = io.BytesIO()
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        for name, array in arrays.items():
            large = compress and array.nbytes >= _MIN_COMPRESSED_BYTES
            options = {"compression": "gzip", "shuffle": True} if large else {}
            file.create_dataset(name, data=array, track_times=False, **options)
        file.attrs.update(attributes, digest=np.bytes_(compute_digest(*arrays.values())))
    with atomic_write(path) as temporary:
        temporary.write_bytes(image.getbuffer())


def check_digest(file: h5py.File, arrays: Sequence[np.ndarray]) -> None:
    """Raise ValueError unless `arrays`, in order, match the digest attribute of `file`."""
    if file.attrs["digest"] != compute_digest(*arrays).encode():
        raise ValueError("the datasets do not match the digest attribute")
