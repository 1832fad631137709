"""Front-end stages over whole utterances, for training. They release the GIL.

Arrays hold the concatenated frames of several utterances, whose frame counts are `lengths`.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder.compiler import I16, I32, U8, allocate_stack, cast_pointer, kernel
from dmhmm.decoder.frontend import stream
from dmhmm.decoder.frontend.cepstra import compute_frame_cepstra
from dmhmm.decoder.frontend.normalizer import MeanNormalizer, normalize_frame, reset_normalizer
from dmhmm.decoder.frontend.section import FrontEndHeader, front_end_is_valid
from dmhmm.formats.blob.front_end import FFT_SIZE, FrontEnd, pack_front_end

Cepstra = NDArray[np.int16]
Lengths = NDArray[np.int32]


def compute_raw_cepstra(front_end: FrontEnd, samples: NDArray[np.int16]) -> Cepstra:
    """Return the unnormalized Q6 cepstra of one utterance, shape (frames, cepstra)."""
    if samples.ndim != 1:
        raise ValueError(f"samples: expected one dimension, got shape {samples.shape}")
    cepstra = np.empty((front_end.count_frames(len(samples)), len(front_end.prior_mean)), np.int16)
    samples = np.ascontiguousarray(samples)
    _analyze_frames(pack_validated_section(front_end), samples, len(cepstra), cepstra)
    return cepstra


def normalize_cepstra(front_end: FrontEnd, raw: Cepstra, lengths: Lengths) -> Cepstra:
    """Subtract the running mean, reset for each utterance, from (frames, cepstra) `raw`."""
    return _run_normalizer(front_end, raw, lengths)[0]


def detect_active_frames(front_end: FrontEnd, raw: Cepstra, lengths: Lengths) -> NDArray[np.bool_]:
    """Return a (frames,) mask of the frames above the noise gate, which update the mean."""
    return _run_normalizer(front_end, raw, lengths)[1]


def compute_leaves(front_end: FrontEnd, normalized: Cepstra, lengths: Lengths) -> NDArray[np.uint8]:
    """Return the leaves before redirection, shape (frames, subvectors)."""
    lengths = _validate_lengths(front_end, normalized, lengths)
    leaves = np.empty((len(normalized), len(front_end.leaf_counts)), np.uint8)
    section, normalized = pack_validated_section(front_end), np.ascontiguousarray(normalized)
    memory = np.empty(stream.get_state_size(section), np.uint8)
    _quantize_batch(section, memory, normalized, lengths, len(lengths), leaves)
    return leaves


@lru_cache(maxsize=8)
def pack_validated_section(front_end: FrontEnd) -> NDArray[np.uint8]:
    """Return `front_end` as a packed and validated blob section."""
    section = np.frombuffer(pack_front_end(front_end), np.uint8)
    if not front_end_is_valid(section, len(section)):
        raise ValueError("front_end exceeds the limits of the blob format")
    return section


def _run_normalizer(
    front_end: FrontEnd, raw: Cepstra, lengths: Lengths
) -> tuple[Cepstra, NDArray[np.bool_]]:
    lengths = _validate_lengths(front_end, raw, lengths)
    cepstra, is_active = raw.copy(), np.empty(len(raw), np.bool_)
    _normalize_batch(pack_validated_section(front_end), cepstra, lengths, len(lengths), is_active)
    return cepstra, is_active


def _validate_lengths(front_end: FrontEnd, cepstra: Cepstra, lengths: Lengths) -> Lengths:
    lengths = np.ascontiguousarray(lengths, np.int32)
    expected = (int(lengths.sum()), len(front_end.prior_mean))
    if cepstra.shape != expected or (lengths < 0).any():
        raise ValueError(f"expected cepstra of shape {expected}, got {cepstra.shape}")
    return lengths


@kernel
def _analyze_frames(header: FrontEndHeader, samples: I16, frame_count: int, cepstra: I16) -> None:
    workspace = allocate_stack(I32, FFT_SIZE)
    for _ in range(frame_count):
        compute_frame_cepstra(header, samples, workspace, cepstra)
        samples += header.hop
        cepstra += header.prior_mean.length


@kernel
def _normalize_batch(
    header: FrontEndHeader, cepstra: I16, lengths: I32, count: int, is_active: U8
) -> None:
    state = allocate_stack(MeanNormalizer, 1)
    for utterance in range(count):
        reset_normalizer(header, state)
        for _ in range(lengths[utterance]):
            is_active[0] = normalize_frame(header, state, cepstra)
            cepstra += header.prior_mean.length
            is_active += 1


@kernel
def _quantize_batch(
    section: U8, memory: U8, cepstra: I16, lengths: I32, count: int, leaves: U8
) -> None:
    header = cast_pointer(section, FrontEndHeader)
    state = cast_pointer(memory, stream.FrontEndState)
    for utterance in range(count):
        stream.reset_front_end(section, memory)
        for frame in range(lengths[utterance] + header.context if lengths[utterance] else 0):
            if frame < lengths[utterance]:
                for i in range(header.prior_mean.length):
                    state.newest_frame[i] = cepstra[i]
                cepstra += header.prior_mean.length
            if stream.splice_newest_frame(header, state, False):
                stream.compute_frame_leaves(section, memory, 0, leaves)
                leaves += header.shapes.length >> 1
