"""Causal normalization: a running cepstral mean, or for a network a decaying peak level."""

from typing import Annotated

from dmhmm.decoder.compiler import I16, I32, Record, kernel
from dmhmm.decoder.frontend.section import FrontEndHeader, get_network, get_table, has_network
from dmhmm.formats.blob.front_end import CEPSTRA_Q, MAX_CEPSTRA, MAX_CEPSTRUM, NOISE_Q

#: Fraction bits of the update rate, and extra fraction bits of the mean.
_RATE_Q = 15
_HALF = 1 << (_RATE_Q - 1)


class MeanNormalizer(Record):
    noise_floor: int
    active_frames: int
    peak_level: int
    mean: Annotated[I32, MAX_CEPSTRA]


@kernel
def reset_normalizer(header: FrontEndHeader, state: MeanNormalizer) -> None:
    state.noise_floor = header.noise_start
    state.active_frames, state.peak_level = 0, -MAX_CEPSTRUM << (NOISE_Q - CEPSTRA_Q)
    prior = get_table(header, header.prior_mean, I16)
    for i in range(header.prior_mean.length):
        state.mean[i] = (prior[i] << _RATE_Q) + _HALF


@kernel(disjoint=True)
def normalize_frame(header: FrontEndHeader, state: MeanNormalizer, cepstra: I16) -> bool:
    """Normalize `cepstra` in place, and return whether the frame is active.

    With a network the mean stays at its prior, and c0 is made relative to the peak level.
    Cepstra are below 2**14 and the mean stays within their range, so it is below 2**29, an update
    is below 2**30, and a difference fits int16.
    """
    level = cepstra[0] << (NOISE_Q - CEPSTRA_Q)
    state.noise_floor = min(state.noise_floor + header.noise_rise, level)
    is_active = level - state.noise_floor >= header.gate
    mean, count = state.mean, header.prior_mean.length
    if has_network(header):
        state.peak_level = max(state.peak_level - get_network(header).peak_decay, level)
        cepstra[0] = max((level - state.peak_level) >> (NOISE_Q - CEPSTRA_Q), -MAX_CEPSTRUM)
    elif is_active:
        state.active_frames = min(state.active_frames + 1, header.mean_frames)
        energy_rate = _get_update_rate(header, state.active_frames + header.prior_energy_frames)
        rate = _get_update_rate(header, state.active_frames + header.prior_frames)
        for i in range(count):
            mean[i] += (cepstra[i] - (mean[i] >> _RATE_Q)) * (rate if i else energy_rate)
    for i in range(count):
        cepstra[i] -= mean[i] >> _RATE_Q
    return is_active


@kernel
def _get_update_rate(header: FrontEndHeader, frames: int) -> int:
    frames = min(frames, header.mean_frames)
    return ((1 << _RATE_Q) + (frames >> 1)) // frames
