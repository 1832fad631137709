"""Quantize float tables and weights to 8-bit costs.

A cost common to all states changes no result, so each table column's minimum and one offset over
all weights are subtracted, to use the 8-bit range fully.
"""

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob.contents import STEPS_PER_NAT, AcousticTables
from dmhmm.trainer.model import DiscreteMixtures

_MAX_COST = 255
#: Weight costs are clamped to this distance from the best.
_MAX_SPREAD = 16 * _MAX_COST


def quantize_tables(
    discrete: DiscreteMixtures, genones: NDArray[np.int32], self_loop_probs: NDArray[np.float32]
) -> AcousticTables:
    """Quantize `discrete` and the (S,) `self_loop_probs`. States must be sorted by genone."""
    weights = -STEPS_PER_NAT * (discrete.log_weights - discrete.log_weights.max())
    weights = np.minimum(weights, _MAX_SPREAD)
    costs = [-STEPS_PER_NAT * table.log_probs for table in discrete.tables]
    rows = [table.rows for table in discrete.tables]

    pool_index = None
    if any(len(table) < len(rows[0]) for table in costs):
        pool_index = np.stack(rows, axis=1).astype(np.uint16)
    else:
        excess = _compute_common_excess(weights, genones, len(rows[0]))
        weights -= excess[genones]
        table_excess = excess.reshape(-1, 1) / np.float32(len(costs))
        costs = [table[row] + table_excess for table, row in zip(costs, rows, strict=True)]

    return AcousticTables(
        redirects=tuple(table.columns for table in discrete.tables),
        tables=tuple(_round_to_uint8((table - table.min(axis=0)).T) for table in costs),
        pool_index=pool_index,
        genones=genones.astype(np.uint16),
        weights=_round_to_uint8(weights - _find_clipping_offset(weights, discrete.occupancy)),
        transitions=quantize_transitions(self_loop_probs),
    )


def quantize_transitions(self_loop_probs: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Return the (S, 2) self-loop and exit costs, in Q4 nats."""
    with np.errstate(divide="ignore"):
        return _round_to_uint8(
            -STEPS_PER_NAT * np.log(np.stack([self_loop_probs, 1 - self_loop_probs], axis=1))
        )


def _round_to_uint8(costs: NDArray[np.floating]) -> NDArray[np.uint8]:
    return np.clip(np.rint(costs), 0, _MAX_COST).astype(np.uint8, order="C")


def _compute_common_excess(
    weights: NDArray[np.float32], genones: NDArray[np.int32], components: int
) -> NDArray[np.float32]:
    """Return, by (genone, component), the cost above 255 that all its states share."""
    excess = np.zeros((components // weights.shape[1], weights.shape[1]), np.float32)
    used, starts = np.unique(genones, return_index=True)
    min_cost, max_cost = np.minimum.reduceat(weights, starts), np.maximum.reduceat(weights, starts)
    excess[used] = np.clip(max_cost - _MAX_COST, 0, min_cost)
    return excess


def _find_clipping_offset(weights: NDArray[np.float32], occupancy: NDArray[np.float32]) -> int:
    """Return the cost to store as 0, minimizing the occupancy-weighted squared clipping error."""
    steps = np.rint(weights).astype(np.intp).ravel()
    frames = np.bincount(steps, occupancy.ravel(), minlength=steps.max() + _MAX_COST + 2)
    # The error is convex in the offset. These are its gradients from clipping at each end.
    below = frames.cumsum().cumsum()
    above = frames[::-1].cumsum().cumsum()[::-1][_MAX_COST + 1 :]
    return int(np.argmax(below[: len(above)] >= above))
