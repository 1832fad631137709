"""Beam-pruned forward-backward, and the accumulation of posterior-weighted statistics."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dmhmm.trainer.hmm.graphs import Graphs
from dmhmm.trainer.hmm.mixtures import Mixtures, Terms
from dmhmm.trainer.hmm.simd import (
    SIMD_WIDTH,
    broadcast_scalar,
    exp_or_zero,
    load_vector,
    multiply_add,
    reduce_max,
    reduce_sum,
    store_vector,
)

Floats = NDArray[np.float32]
Ints = NDArray[np.int32]

_NO_SCORES = np.zeros((0, 0), np.float32)
_NO_TERMS = Terms(np.zeros((0, 0), np.int32), _NO_SCORES)
_NO_MIXTURES = Mixtures(np.zeros((0, 0, 0), np.float32), _NO_SCORES, np.zeros(0, np.int32))
#: These limits keep path probabilities from underflowing to 0, which marks an inactive node.
MAX_BEAM = 300.0
_MIN_TRANSITION_PROB = 1e-30


class Posteriors(NamedTuple):
    """Sparse occupation posteriors: one entry for each (frame, node) above a threshold."""

    frames: Ints
    nodes: Ints
    states: Ints
    weights: Floats
    #: The part of each weight that takes the node's self-loop.
    self_loop_weights: Floats
    #: (span,) -inf for a span that is too short for its graph.
    log_likelihoods: NDArray[np.float64]


def make_spans(lengths: Ints, graph: int | None = None) -> Ints:
    """Return (first frame, length, graph) rows for concatenated utterances.

    Utterance i uses graph i, unless `graph` gives one for all.
    """
    graphs = np.arange(len(lengths)) if graph is None else np.full(len(lengths), graph)
    return np.column_stack([np.cumsum(lengths) - lengths, lengths, graphs]).astype(np.int32)


def forward_backward(
    graphs: Graphs,
    states: Ints,
    self_loop_probs: Floats,
    spans: Ints,
    emissions: tuple[Mixtures, Terms] | Floats,
    *,
    scale: float = 1.0,
    beam: float = 60.0,
    min_posterior: float = 1e-3,
) -> Posteriors:
    """Align each of `spans` with its graph, whose nodes have the tied `states`.

    `emissions` are mixtures to score on demand, or (frame, state) log-likelihoods. They and the
    self-loop and exit probabilities are raised to the power `scale`; the graph's arcs are not.
    Paths more than `beam` nats behind are pruned, as are entries below `min_posterior`.
    """
    if isinstance(emissions, tuple):
        (mixtures, terms), scores = emissions, _NO_SCORES
    else:
        mixtures, terms, scores = _NO_MIXTURES, _NO_TERMS, emissions
    transitions = np.column_stack([self_loop_probs, 1 - self_loop_probs]).astype(float)
    transitions = np.maximum(transitions**scale, _MIN_TRANSITION_PROB)
    settings = float(scale), float(min(beam, MAX_BEAM)), float(min_posterior)
    arrays = _forward_backward(
        graphs, states, transitions, spans, mixtures, terms, scores, *settings
    )
    return Posteriors(*arrays)


@njit(cache=True, nogil=True, inline="always")
def _add_term(total: Any, coefficients: Floats, index: int, value: np.float32) -> Any:
    return multiply_add(load_vector(coefficients, index), broadcast_scalar(value), total)


@njit(cache=True, nogil=True, inline="always")
def _score_genone(
    coefficients: Floats, genone: int, indices: Ints, values: Floats, t: int, out: Floats, row: int
) -> np.float32:
    """Write component likelihoods relative to their maximum to `out[row]`; return its log."""
    _, terms, width = coefficients.shape
    count = indices.shape[1]
    i, v = np.uint32(min(t, len(indices) - 1)), np.uint32(min(t, len(values) - 1))
    best, one = np.float32(-np.inf), broadcast_scalar(1.0)
    for offset in range(0, width, SIMD_WIDTH):
        base = genone * terms * width + offset
        a = b = c = d = broadcast_scalar(0.0)
        unrolled_count = 0
        if count == terms:  # every term is present, in order
            unrolled_count = count // 4 * 4
            for j in range(0, unrolled_count, 4):
                address = base + j * width
                a = _add_term(a, coefficients, address, values[v, np.uint32(j)])
                b = _add_term(b, coefficients, address + width, values[v, np.uint32(j + 1)])
                c = _add_term(c, coefficients, address + 2 * width, values[v, np.uint32(j + 2)])
                d = _add_term(d, coefficients, address + 3 * width, values[v, np.uint32(j + 3)])
        for j in range(np.uint32(unrolled_count), np.uint32(count)):
            a, b = b, _add_term(a, coefficients, base + indices[i, j] * width, values[v, j])
        total = multiply_add(multiply_add(a, one, b), one, multiply_add(c, one, d))
        store_vector(out, row * width + offset, total)
        best = max(best, reduce_max(total))
    for address in range(row * width, (row + 1) * width, SIMD_WIDTH):
        shifted = multiply_add(load_vector(out, address), one, broadcast_scalar(-best))
        store_vector(out, address, exp_or_zero(shifted))
    return best


@njit(cache=True, nogil=True, inline="always")
def _compute_mixture_likelihood(
    weights: Floats, state: int, likelihoods: Floats, row: int
) -> np.float32:
    """Return the sum of `likelihoods[row]` under the weights of `state`, floored above 0."""
    width, total = weights.shape[1], broadcast_scalar(0.0)
    for offset in range(0, width, SIMD_WIDTH):
        weight = load_vector(weights, state * width + offset)
        total = multiply_add(weight, load_vector(likelihoods, row * width + offset), total)
    return reduce_sum(total) + np.float32(1e-30)


@njit(cache=True, nogil=True)
def _grow_array(array: NDArray, size: int) -> NDArray:
    out = np.empty((2 * size, *array.shape[1:]), array.dtype)
    out[: len(array)] = array
    return out


@njit(cache=True, nogil=True, error_model="numpy")
def _run_forward_pass(
    graphs: Graphs,
    states: Ints,
    transitions: NDArray[np.float64],
    span: Ints,
    mixtures: Mixtures,
    terms: Terms,
    scores: Floats,
    scale: float,
    beam: float,
    trellis: tuple[Ints, NDArray[np.float64], NDArray[np.int64]],
) -> tuple[float, bool]:
    """Fill `trellis`: active nodes, their scaled (alpha, emission), and each frame's offset.

    Returns the log-likelihood, and whether the trellis had enough capacity.
    """
    nodes, values, frame_offsets = trellis
    start, length, graph = span[0], span[1], span[2]
    first_node, end_node = graphs.first_nodes[graph], graphs.first_nodes[graph + 1]
    first_arcs, targets, probs = graphs.first_arcs, graphs.targets, graphs.probs
    remaining = graphs.remaining
    coefficients, weights, genones = mixtures
    indices, term_values = terms
    components = np.empty((len(coefficients), weights.shape[1]), np.float32)
    max_scores = np.empty(len(coefficients), np.float32)
    scored_at = np.full(len(coefficients), -1, np.int32)
    mass = np.zeros(end_node - first_node)
    reached = np.empty(end_node - first_node + 1, np.int32)
    count = 0
    for node in range(first_node, end_node):
        if graphs.starts[node] > 0:
            mass[node - first_node] = graphs.starts[node]
            reached[count] = node
            count += 1
    total = 0.0
    frame_offsets[0] = 0
    for t in range(length):
        first = end = frame_offsets[t]
        if first + count > len(nodes):
            return 0.0, False
        best = -np.inf
        for node in reached[:count]:
            incoming, mass[node - first_node] = mass[node - first_node], 0.0
            if remaining[node] >= length - t:
                continue
            state = states[node]
            if len(scores):
                score = scores[start + t, state]
            else:
                g = genones[state]
                if scored_at[g] != t:
                    scored_at[g] = t
                    max_scores[g] = _score_genone(
                        coefficients, g, indices, term_values, start + t, components, g
                    )
                likelihood = _compute_mixture_likelihood(weights, state, components, g)
                score = max_scores[g] + math.log(likelihood)
            nodes[end], values[end, 0], values[end, 1] = node, incoming, scale * score
            best = max(best, scale * score)
            end += 1
        if end == first:
            return -np.inf, True
        norm = 0.0
        for i in range(first, end):
            values[i, 1] = math.exp(max(values[i, 1] - best, -400.0))
            values[i, 0] *= values[i, 1]
            norm += values[i, 0]
        total += best + math.log(norm)
        threshold, inverse = math.exp(-beam), 1 / norm
        kept, count = first, 0
        for i in range(first, end):
            node, alpha = nodes[i], values[i, 0] * inverse
            if alpha <= threshold:
                continue
            nodes[kept], values[kept, 0], values[kept, 1] = node, alpha, values[i, 1] * inverse
            kept += 1
            reached[count] = node
            count += mass[node - first_node] == 0
            mass[node - first_node] += alpha * transitions[states[node], 0]
            exit_prob = alpha * transitions[states[node], 1]
            for arc in range(np.uint32(first_arcs[node]), np.uint32(first_arcs[node + 1])):
                target = np.uint32(targets[arc] - first_node)
                reached[count] = targets[arc]
                count += mass[target] == 0
                mass[target] += exit_prob * probs[arc]
        frame_offsets[t + 1] = kept
    return (total if length else -np.inf), True


@njit(cache=True, nogil=True, error_model="numpy")
def _run_backward_pass(
    graphs: Graphs,
    states: Ints,
    transitions: NDArray[np.float64],
    span: Ints,
    trellis: tuple[Ints, NDArray[np.float64], NDArray[np.int64]],
) -> None:
    """Replace the values in `trellis` with (posterior, self-loop posterior)."""
    nodes, values, frame_offsets = trellis
    length, first_node = span[1], graphs.first_nodes[span[2]]
    first_arcs, targets, probs = graphs.first_arcs, graphs.targets, graphs.probs
    # Beta times the emission, double-buffered for this frame and the next.
    betas = np.zeros((2, graphs.first_nodes[span[2] + 1] - first_node))
    for t in range(length - 1, -1, -1):
        current, following = t & 1, 1 - (t & 1)
        for i in range(frame_offsets[t], frame_offsets[t + 1]):
            node = nodes[i]
            self_loop = transitions[states[node], 0] * betas[following, node - first_node]
            exit_prob = 0.0
            for arc in range(np.uint32(first_arcs[node]), np.uint32(first_arcs[node + 1])):
                exit_prob += probs[arc] * betas[following, np.uint32(targets[arc] - first_node)]
            beta = self_loop + transitions[states[node], 1] * exit_prob if t < length - 1 else 1.0
            betas[current, node - first_node] = beta * values[i, 1]
            values[i, 0], values[i, 1] = values[i, 0] * beta, values[i, 0] * self_loop
        if t < length - 1:
            for i in range(frame_offsets[t + 1], frame_offsets[t + 2]):
                betas[following, nodes[i] - first_node] = 0.0


@njit(cache=True, nogil=True)
def _forward_backward(
    graphs: Graphs,
    states: Ints,
    transitions: NDArray[np.float64],
    spans: Ints,
    mixtures: Mixtures,
    terms: Terms,
    scores: Floats,
    scale: float,
    beam: float,
    min_posterior: float,
) -> tuple[Ints, Ints, Ints, Floats, Floats, NDArray[np.float64]]:
    totals = np.empty(len(spans))
    max_length = 0
    for index in range(len(spans)):
        max_length = max(max_length, spans[index, 1])
    nodes, values = np.empty(256 * max_length, np.int32), np.empty((256 * max_length, 2))
    frame_offsets = np.empty(max_length + 1, np.int64)
    entries, weights = np.empty((0, 2), np.int32), np.empty((0, 2), np.float32)
    count = 0
    for index in range(len(spans)):
        span = spans[index]
        while True:
            trellis = (nodes, values, frame_offsets)
            totals[index], has_capacity = _run_forward_pass(
                graphs, states, transitions, span, mixtures, terms, scores, scale, beam, trellis
            )
            if has_capacity:
                break
            nodes, values = np.empty(4 * len(nodes), np.int32), np.empty((4 * len(nodes), 2))
        if totals[index] == -np.inf:
            continue
        _run_backward_pass(graphs, states, transitions, span, trellis)
        if count + frame_offsets[span[1]] > len(entries):
            size = count + frame_offsets[span[1]]
            entries = _grow_array(entries[:count], size)
            weights = _grow_array(weights[:count], size)
        for t in range(span[1]):
            for i in range(frame_offsets[t], frame_offsets[t + 1]):
                if values[i, 0] > min_posterior:
                    entries[count, 0], entries[count, 1] = span[0] + t, nodes[i]
                    weights[count, 0], weights[count, 1] = values[i, 0], values[i, 1]
                    count += 1
    frames, nodes = entries[:count, 0].copy(), entries[:count, 1].copy()
    return (
        frames,
        nodes,
        states[nodes],
        weights[:count, 0].copy(),
        weights[:count, 1].copy(),
        totals,
    )


@njit(cache=True, nogil=True, error_model="numpy")
def compute_component_posteriors(
    mixtures: Mixtures, terms: Terms, frames: Ints, states: Ints, weights: Floats
) -> Floats:
    """Split each entry's weight by its state's component posteriors. Returns (entry, K)."""
    coefficients, priors, genones = mixtures
    indices, values = terms
    width, zero = priors.shape[1], broadcast_scalar(0.0)
    posteriors = np.empty((len(frames), width), np.float32)
    for i in range(len(frames)):
        _score_genone(coefficients, genones[states[i]], indices, values, frames[i], posteriors, i)
        likelihood = _compute_mixture_likelihood(priors, states[i], posteriors, i)
        factor = weights[i] / likelihood
        for offset in range(0, width, SIMD_WIDTH):
            prior = _add_term(zero, priors, states[i] * width + offset, factor)
            address = i * width + offset
            product = multiply_add(prior, load_vector(posteriors, address), zero)
            store_vector(posteriors, address, product)
    return posteriors


@njit(cache=True, nogil=True)
def accumulate_terms(
    sums: Floats, terms: Terms, frames: Ints, genones: Ints, posteriors: Floats
) -> None:
    """Add each entry's `terms`, times its (entry, K) `posteriors`, to the (G, terms, K) `sums`."""
    _, size, width = sums.shape
    indices, values = terms
    for entry in range(len(frames)):
        i = np.uint32(min(frames[entry], len(indices) - 1))
        v = np.uint32(min(frames[entry], len(values) - 1))
        for offset in range(0, width, SIMD_WIDTH):
            posterior = load_vector(posteriors, entry * width + offset)
            base = genones[entry] * size * width + offset
            for j in range(indices.shape[1]):
                address = base + indices[i, j] * width
                value, total = broadcast_scalar(values[v, j]), load_vector(sums, address)
                store_vector(sums, address, multiply_add(posterior, value, total))


@njit(cache=True, nogil=True)
def accumulate_rows(sums: NDArray[np.float64], rows: Ints, values: Floats) -> None:
    """Add `values[i]` to `sums[rows[i]]` for each i."""
    for entry in range(len(rows)):
        for k in range(sums.shape[1]):
            sums[rows[entry], k] += values[entry, k]
