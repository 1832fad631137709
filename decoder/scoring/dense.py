"""Host scorer: computes all state costs from tables expanded to one row per (subvector, column).

A row has one byte per (component, genone), with genones sorted by descending state count. A block
holds the n-th state of each of SIMD_WIDTH consecutive genones, so mixing needs no gather.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from dmhmm.decoder.compiler import (
    I16,
    I32,
    U8,
    U16,
    Record,
    allocate_stack,
    cast_pointer,
    kernel,
    size_of,
)
from dmhmm.decoder.scoring.log_add import MAX_GAP, NO_COMPONENT, UNLISTED, get_log_add_correction
from dmhmm.formats.blob.contents import AcousticTables
from dmhmm.formats.blob.front_end import MAX_SUBVECTORS

SIMD_WIDTH = 32
CACHE_LINE = 64
_ROWS_PER_PASS = 4
_MAX_ROWS = MAX_SUBVECTORS + _ROWS_PER_PASS


class DenseTablesHeader(Record):
    """Dimensions of the dense tables, and byte offsets of the arrays that follow the header."""

    subvectors: int
    components: int
    width: int
    blocks: int
    states: int
    #: The row offset of each (subvector, leaf), after redirection.
    rows: int
    #: A row of zeros that pads the last pass.
    zeros: int
    #: For each leaf of subvector 0, the offset of a row of flags that mark unlisted components.
    unlisted: int
    #: The position of each block's first genone in a row.
    block_starts: int
    #: Shape (component, block, SIMD_WIDTH).
    weights: int
    #: The index of each state in the concatenated blocks.
    state_indices: int
    #: Whether state n is the single component at position n, so mixing and reordering are skipped.
    is_identity: int
    leaf_starts: Annotated[I32, MAX_SUBVECTORS]


class DenseScorer:
    """Computes the costs of all states of an acoustic model. Thread-safe."""

    def __init__(self, acoustics: AcousticTables) -> None:
        self.states = len(acoustics.genones)
        self.tables = _expand_tables(acoustics)
        self._leaf_counts = np.array([len(redirect) for redirect in acoustics.redirects])

    def score_frames(self, leaves: NDArray[np.uint8]) -> NDArray[np.int16]:
        """Return the (frames, states) costs in Q4 nats of (frames, subvectors) `leaves`."""
        if leaves.shape[1:] != self._leaf_counts.shape or (leaves >= self._leaf_counts).any():
            raise ValueError(f"expected rows of leaves below {self._leaf_counts.tolist()}")
        scores = np.empty((len(leaves), self.states), np.int16)
        frames = np.ascontiguousarray(leaves, np.uint8)
        _score_frames(self.tables, frames, len(frames), self.allocate_workspace(), scores)
        return scores

    def allocate_workspace(self) -> NDArray[np.int16]:
        """Return a workspace for one caller of `score_all_states`."""
        header = self.tables[: size_of(DenseTablesHeader)].view(DenseTablesHeader.dtype)[0]
        length = header["components"] * header["width"] + header["blocks"] * SIMD_WIDTH
        return allocate_aligned(2 * length).view(np.int16)


def get_expanded_size(acoustics: AcousticTables) -> int:
    """Return the size in bytes of the rows of a `DenseScorer` for `acoustics`."""
    width = -(-acoustics.genone_count // SIMD_WIDTH) * SIMD_WIDTH
    return sum(map(len, acoustics.tables)) * acoustics.weights.shape[1] * width


def allocate_aligned(size: int) -> NDArray[np.uint8]:
    """Return `size` zeroed bytes aligned to CACHE_LINE."""
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size]


def _expand_tables(acoustics: AcousticTables) -> NDArray[np.uint8]:
    states, components = acoustics.weights.shape
    genones = acoustics.genones.astype(np.intp)
    order = np.argsort(-np.bincount(genones, minlength=acoustics.genone_count), kind="stable")
    genone_order = np.pad(order, (0, -len(order) % SIMD_WIDTH))
    state_ranks = np.argsort(order)[genones]
    depths = np.arange(states) - np.searchsorted(genones, genones)
    block_keys = depths * len(genone_order) + state_ranks // SIMD_WIDTH * SIMD_WIDTH
    blocks, state_blocks = np.unique(block_keys, return_inverse=True)
    state_indices = state_blocks * SIMD_WIDTH + state_ranks % SIMD_WIDTH
    weights = np.zeros((components, len(blocks) * SIMD_WIDTH), np.uint8)
    weights[:, state_indices] = acoustics.weights.T

    component_ids = (genone_order * components + np.arange(components)[:, None]).ravel()
    parts: list[np.ndarray] = [np.zeros(1, DenseTablesHeader.dtype)]
    offsets = [0]

    def append_part(part: np.ndarray) -> int:
        offsets.append(offsets[-1] + parts[-1].nbytes + -parts[-1].nbytes % CACHE_LINE)
        parts.append(np.ascontiguousarray(part))
        return offsets[-1]

    def append_rows(table: NDArray, row_indices: NDArray, subvector: int) -> NDArray[np.int32]:
        columns = acoustics.redirects[subvector].astype(np.int32)
        return append_part(table.take(row_indices, axis=1)) + columns * len(component_ids)

    index, lists = acoustics.pool_index, acoustics.mixture_lists
    rows = [
        append_rows(table, component_ids if index is None else index[component_ids, i], i)
        for i, table in enumerate(acoustics.tables)
    ]
    header = parts[0][0]
    header["subvectors"], header["components"], header["states"] = len(rows), components, states
    header["width"], header["blocks"] = len(genone_order), len(blocks)
    header["leaf_starts"][1 : len(rows)] = np.cumsum([len(row) for row in rows[:-1]])
    header["rows"] = append_part(np.concatenate(rows))
    header["zeros"] = append_part(np.zeros(len(component_ids), np.uint8))
    header["block_starts"] = append_part((blocks % len(genone_order)).astype(np.int32))
    header["weights"] = append_part(weights)
    header["state_indices"] = append_part(state_indices.astype(np.int32))
    header["is_identity"] = components == 1 and np.array_equal(state_ranks, np.arange(states))
    if lists is not None:
        flag_rows = append_rows(~lists.reshape(len(lists), -1), component_ids, 0)
        header["unlisted"] = append_part(flag_rows)
    tables = allocate_aligned(offsets[-1] + parts[-1].nbytes)
    for offset, part in zip(offsets, parts, strict=True):
        tables[offset : offset + part.nbytes] = part.reshape(-1).view(np.uint8)
    return tables


@kernel
def _score_frames(tables: U8, leaves: U8, frames: int, workspace: I16, scores: I16) -> None:
    header = cast_pointer(tables, DenseTablesHeader)
    for _ in range(frames):
        score_all_states(tables, leaves, workspace, scores)
        leaves += header.subvectors
        scores += header.states


@kernel(inline=False)
def score_all_states(tables: U8, leaves: U8, workspace: I16, scores: I16) -> None:
    """Write every state's cost for one frame of `leaves`. A component sum is at most 40 * 255."""
    header = cast_pointer(tables, DenseTablesHeader)
    width = header.components * header.width
    rows = allocate_stack(I32, _MAX_ROWS)
    for subvector in range(header.subvectors):
        leaf = header.leaf_starts[subvector] + leaves[subvector]
        rows[subvector] = cast_pointer(tables + header.rows, I32)[leaf]
    for padding in range(_ROWS_PER_PASS):
        rows[header.subvectors + padding] = header.zeros
    _sum_rows(workspace, tables, rows, header.subvectors, width)
    if header.unlisted:
        flags = tables + cast_pointer(tables + header.unlisted, I32)[leaves[0]]
        _mask_unlisted(workspace, flags, width)

    mixtures, blocks = workspace + width, header.blocks
    block_starts, weights = cast_pointer(tables + header.block_starts, I32), tables + header.weights
    if header.is_identity:
        _add_weights(scores, workspace, weights, header.states)
        return
    for index in range(blocks * SIMD_WIDTH):
        mixtures[index] = NO_COMPONENT
    for first in range(0, width, header.width):
        for block in range(blocks):
            sums = workspace + first + block_starts[block]
            _log_add_block(mixtures + block * SIMD_WIDTH, sums, weights)
            weights += SIMD_WIDTH
    state_indices = cast_pointer(tables + header.state_indices, I32)
    _gather_scores(scores, mixtures, state_indices, header.states)


@kernel(disjoint=True, inline=False)
def _sum_rows(sums: I16, tables: U8, rows: I32, count: int, width: int) -> None:
    a, b, c, d = tables + rows[0], tables + rows[1], tables + rows[2], tables + rows[3]
    for i in range(width):
        sums[i] = a[i] + b[i] + c[i] + d[i]
    for first in range(_ROWS_PER_PASS, count, _ROWS_PER_PASS):
        rest = rows + first
        a, b, c, d = tables + rest[0], tables + rest[1], tables + rest[2], tables + rest[3]
        for i in range(width):
            sums[i] += a[i] + b[i] + c[i] + d[i]


@kernel(disjoint=True)
def _mask_unlisted(sums: I16, unlisted: U8, width: int) -> None:
    for i in range(width):
        sums[i] = max(sums[i], unlisted[i] * UNLISTED)


@kernel(disjoint=True)
def _add_weights(scores: I16, sums: I16, weights: U8, states: int) -> None:
    for state in range(states):
        scores[state] = min(sums[state] + weights[state], NO_COMPONENT)


@kernel(disjoint=True)
def _log_add_block(mixtures: I16, sums: I16, weights: U8) -> None:
    """Log-add one component to a block of `mixtures`.

    With one operation per loop, LLVM keeps the SIMD elements 16 bits wide and in registers.
    """
    costs, max_costs = allocate_stack(I16, SIMD_WIDTH), allocate_stack(I16, SIMD_WIDTH)
    gaps = allocate_stack(U16, SIMD_WIDTH)
    for i in range(SIMD_WIDTH):
        costs[i] = sums[i] + weights[i]
    for i in range(SIMD_WIDTH):
        max_costs[i] = max(costs[i], mixtures[i])
    for i in range(SIMD_WIDTH):
        mixtures[i] = min(costs[i], mixtures[i])
    for i in range(SIMD_WIDTH):
        gaps[i] = max_costs[i] - mixtures[i]
    for i in range(SIMD_WIDTH):
        gaps[i] = min(gaps[i], MAX_GAP)
    for i in range(SIMD_WIDTH):
        mixtures[i] -= get_log_add_correction(gaps[i])


@kernel(inline=False)
def _gather_scores(scores: I16, mixtures: I16, state_indices: I32, states: int) -> None:
    for state in range(states):
        scores[state] = mixtures[state_indices[state]]
