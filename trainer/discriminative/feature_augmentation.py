"""Per-epoch augmentation of the cepstra, far cheaper than augmenting the audio."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.frontend import CEPSTRA_SCALE, Analysis
from dmhmm.trainer.hmm.forward_backward import Ints


class FeatureAugmentation(NamedTuple):
    """Standard deviations of per-utterance distortions. That of the cepstra is about 3."""

    #: A smooth frequency warp, in mel bands (vocal tract length perturbation).
    warp: float
    #: A constant cepstral offset, as from a mean normalizer that has not converged.
    offset: float

    def distort_cepstra(
        self,
        analysis: Analysis,
        cepstra: NDArray[np.int16],
        lengths: Ints,
        rng: np.random.Generator,
    ) -> NDArray[np.int16]:
        """Return distorted (frame, cepstrum) normalized `cepstra` of utterances with `lengths`."""
        bands = np.arange(analysis.mel_bands)
        modes = np.sin(np.pi * np.outer([1, 2, 3], bands) / bands[-1]) / [[1], [2], [3]]
        positions = bands + self.warp * rng.standard_normal((len(lengths), len(modes))) @ modes
        positions = np.clip(positions, 0, bands[-1])[..., None]
        interpolation = np.maximum(1 - np.abs(positions - bands), 0)
        warps = analysis.dct @ interpolation @ np.linalg.pinv(analysis.dct)
        offsets = rng.normal(0, self.offset * CEPSTRA_SCALE, (len(lengths), cepstra.shape[1]))
        out = np.empty(cepstra.shape, np.float32)
        ends = np.cumsum(lengths)
        for start, end, warp, offset in zip(ends - lengths, ends, warps, offsets, strict=True):
            out[start:end] = cepstra[start:end] @ warp.T + offset
        limit = max(np.abs(cepstra).max(), 1)
        return np.rint(np.clip(out, -limit, limit)).astype(np.int16)
