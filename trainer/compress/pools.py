"""Vector clustering: components share the rows of each subvector's table."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.compress.tables import (
    ClusteringReport,
    cluster_subvectors,
    compute_component_occupancy,
    compute_row_counts,
    remove_unused_rows,
    tie_rows,
)
from dmhmm.trainer.model import DiscreteMixtures

Pools = Literal["single", "multiple", "related"]


def pool_rows(
    discrete: DiscreteMixtures,
    genones: NDArray[np.int32],
    *,
    pools: Pools = "single",
    classes: NDArray[np.integer] | None = None,
    ratio: float | None = None,
    info_lost: float | None = None,
    rows: int | None = None,
) -> tuple[DiscreteMixtures, ClusteringReport]:
    """Tie rows, stopping by one of `ratio` (fraction removed), `info_lost` or `rows` (rows left).

    Rows tie only within a pool, so each pool keeps one. A subvector has a "single" pool, "multiple"
    ones by position in the mixture, or "related" ones by `classes`, the phone class of each genone.
    A row that is already shared belongs to the pool of its first component.
    """
    frames = compute_component_occupancy(discrete, genones)
    pool_of = _assign_pools(pools, classes, frames.shape)
    tables = [remove_unused_rows(table) for table in discrete.tables]
    labels, report = cluster_subvectors(
        [compute_row_counts(table, frames) for table in tables],
        ratio=ratio,
        info_lost=info_lost,
        size=rows,
        groups=[pool_of[np.unique(table.rows, return_index=True)[1]] for table in tables],
    )
    tied = (tie_rows(table, frames, ties) for table, ties in zip(tables, labels, strict=True))
    return replace(discrete, tables=tuple(tied)), report


def _assign_pools(
    pools: Pools, classes: NDArray[np.integer] | None, shape: tuple[int, ...]
) -> NDArray[np.integer]:
    genone, position = np.indices(shape).reshape(2, -1)
    if pools == "single":
        return np.zeros_like(genone)
    if pools == "multiple":
        return position
    if pools != "related":
        raise ValueError(f"pools must be single, multiple or related, got {pools!r}")
    if classes is None or len(classes) != shape[0]:
        raise ValueError(f"related pools need a class for each of the {shape[0]} genones")
    return classes[genone]
