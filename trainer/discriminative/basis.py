"""The subspace in which gradient training moves a discrete model.

A small corpus gives single table cells too few counts. Moving a row along quadratic functions of
its cells' centroids, like a Gaussian's mean and variance, lets every frame update all its cells.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth
from scipy.special import logit

from dmhmm.trainer.compress.cluster import sum_by_label
from dmhmm.trainer.frontend import Codebook
from dmhmm.trainer.hmm.forward_backward import Floats
from dmhmm.trainer.model import DiscreteMixtures, Table


class Basis:
    """Maps one flat offset vector to tables, mixture weights and self-loop logits.

    A unit offset moves a row by `quadratic_scale` along a quadratic, or one cell by `cell_scale`.
    """

    def __init__(
        self,
        discrete: DiscreteMixtures,
        self_loop_probs: Floats,
        *,
        quadratic_scale: float,
        cell_scale: float,
    ) -> None:
        tables = [table.log_probs for table in discrete.tables]
        self._origins = [*tables, discrete.log_weights, logit(self_loop_probs)[:, None]]
        self._directions = [
            _compute_directions(table, codebook, quadratic_scale, cell_scale)
            for table, codebook in zip(discrete.tables, discrete.codebooks, strict=True)
        ]
        self._directions += [np.eye(o.shape[1], dtype=np.float32) for o in self._origins[-2:]]
        sizes = [len(o) * len(d) for o, d in zip(self._origins, self._directions, strict=True)]
        self._boundaries = np.cumsum(sizes)
        self.size = sum(sizes)

    def apply_offsets(self, offsets: Floats) -> list[Floats]:
        """Return each table's rows, then the log weights, then the logits as a column."""
        steps = np.split(offsets, self._boundaries[:-1])
        triples = zip(self._origins, steps, self._directions, strict=True)
        return [origin + step.reshape(len(origin), -1) @ rows for origin, step, rows in triples]

    def project_gradients(self, gradients: Sequence[NDArray[np.floating]]) -> Floats:
        """Convert `gradients` of the outputs of `apply_offsets` to the gradient of its input."""
        pairs = zip(gradients, self._directions, strict=True)
        return np.concatenate(
            [(array @ directions.T).ravel() for array, directions in pairs], dtype=np.float32
        )


def _compute_directions(
    table: Table, codebook: Codebook, quadratic_scale: float, cell_scale: float
) -> Floats:
    columns = table.columns.astype(np.int32)
    centroids = sum_by_label(columns, codebook.centroids) / np.bincount(columns)[:, None]
    polynomials = orth(np.c_[np.ones(len(centroids)), centroids, centroids**2]).T
    size = len(centroids)
    families = [(quadratic_scale, polynomials * np.sqrt(size)), (cell_scale, np.eye(size))]
    return np.concatenate([scale * rows for scale, rows in families if scale], dtype=np.float32)
