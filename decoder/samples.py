"""Conversion of caller-supplied samples to native int16 bytes, with no guess at their format."""

import re

import numpy as np
from numpy.typing import ArrayLike

from dmhmm.formats.errors import InputError

#: WAV, AIFF, FLAC, Ogg, MP3 with a tag, SPHERE, AU, CAF and Wave64. Each is too long to occur in
#: samples by chance.
_FILE_SIGNATURE = re.compile(
    rb"(?:RIFF|RIFX|RF64)....WAVE|FORM....AIF|fLaC.\0\0\x22|OggS\0\x02|ID3[\x02-\x04]\0|NIST_1A\n"
    rb"|\.snd\0\0|caff\0\x01|riff\x2e\x91",
    re.DOTALL,
)
_INT16 = np.dtype(np.int16)
_READ_HINT = "Read files with dmhmm.formats.audio.read_audio"


def convert_to_pcm(chunk: ArrayLike) -> bytes:
    """Return the bytes of `chunk`: a buffer of raw 16-bit samples, or one channel of integers."""
    if type(chunk) is np.ndarray and chunk.dtype == _INT16 and chunk.ndim == 1:
        return chunk.tobytes()
    if isinstance(chunk, bytes):
        return _check_raw_samples(chunk)
    if isinstance(chunk, bytearray) or (isinstance(chunk, memoryview) and chunk.itemsize == 1):
        return _check_raw_samples(bytes(chunk))
    array = np.asarray(chunk)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.size and array.dtype.kind in "iu" and array.itemsize == 1:
        raise InputError(
            f"Expected one channel of int16 samples, got {array.dtype}. Use .view(np.int16) if it "
            "holds the bytes of 16-bit samples, or scale 8-bit samples to the int16 range."
        )
    is_integer = array.dtype.kind in "iu" and array.ndim == 1
    is_int16 = is_integer and (
        array.dtype == _INT16 or np.array_equal(array.astype(np.int16), array)
    )
    if array.size and not is_int16:
        raise InputError(
            f"Expected one channel of int16 samples, got {array.dtype} of shape {array.shape}. "
            f"{_READ_HINT}, or scale floats by 32767 and round."
        )
    return array.astype(np.int16).tobytes()


def _check_raw_samples(data: bytes) -> bytes:
    if _FILE_SIGNATURE.match(data):
        raise InputError(
            f"Expected raw int16 samples, got the bytes of an audio file. {_READ_HINT}."
        )
    if len(data) % 2:
        raise InputError(
            f"Expected one channel of int16 samples, got an odd count of {len(data)} bytes."
        )
    return data
