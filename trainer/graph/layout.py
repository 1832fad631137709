"""Stage 6: orders nodes to maximize fall-through arcs, and encodes them as cells."""

import numpy as np
from numpy.typing import NDArray

from dmhmm.formats.blob import graph
from dmhmm.trainer.graph.automaton import Ints, check_size
from dmhmm.trainer.graph.nodes import Network


def encode_network(network: Network) -> NDArray[np.uint32]:
    """Return the cells of a network whose arcs are sorted by source."""
    order = _order_nodes(network)
    ranks = np.argsort(order)
    sources, targets = ranks[network.sources], ranks[network.targets]
    falls_through = (targets == sources + 1) & (network.costs == 0)
    explicit_arcs = np.flatnonzero(~falls_through)
    explicit_arcs = explicit_arcs[np.lexsort((targets[explicit_arcs], sources[explicit_arcs]))]
    size = len(order) + len(explicit_arcs) + 1
    check_size(size, graph.TARGET_MASK + 1, "cells")

    nodes = np.r_[network.nodes[order], graph.JUNCTION] | 1 << graph.NODE_BIT
    nodes[sources[falls_through]] |= 1 << graph.FALLTHROUGH_BIT
    node_indices, arc_sources = np.arange(len(nodes)), sources[explicit_arcs]
    addresses = node_indices + np.searchsorted(arc_sources, node_indices)
    costs = np.minimum(network.costs[explicit_arcs], graph.COST_MASK)
    cells = np.empty(size, np.uint32)
    cells[addresses] = nodes
    arc_addresses = np.arange(len(explicit_arcs)) + arc_sources + 1
    cells[arc_addresses] = costs << graph.COST_SHIFT | addresses[targets[explicit_arcs]]
    return cells


def _order_nodes(network: Network) -> Ints:
    """Order nodes in chains, from a matching of nodes to their zero-cost successors."""
    count = len(network.nodes)
    sources, targets = network.sources, network.targets
    zero_cost = (network.costs == 0) & (sources != targets)
    followers = _match_successors(sources[zero_cost], targets[zero_cost], count)
    follows = np.zeros(count, np.bool_)
    follows[followers[followers >= 0]] = True

    non_emitting = network.nodes & graph.STATE_MASK >= graph.MAX_STATES
    forward = non_emitting[sources] & non_emitting[targets]
    first_arcs = np.searchsorted(sources[forward], np.arange(count + 1))
    in_degrees = np.bincount(targets[forward], minlength=count)
    heads = np.argsort(follows, kind="stable")
    arrays = heads, followers, first_arcs, targets[forward], in_degrees
    order = _sort_chains(*(array.tolist() for array in arrays))
    if len(order) < count:
        raise ValueError("the backoffs of an n-gram model must not form a loop")
    return np.array(order)


def _match_successors(sources: Ints, targets: Ints, count: int) -> Ints:
    """Return each node's matched target or -1, by the Karp-Sipser heuristic.

    An edge at a node of degree 1 belongs to some maximum matching, so such edges are taken first.
    SciPy's exact algorithm takes longer to import than a phrase list takes to export.
    """
    followers, is_followed = np.full(count, -1), np.zeros(count, np.bool_)
    while len(sources):
        _, source_ids, out_degrees = np.unique(sources, return_inverse=True, return_counts=True)
        _, target_ids, in_degrees = np.unique(targets, return_inverse=True, return_counts=True)
        degrees = np.minimum(out_degrees[source_ids], in_degrees[target_ids])
        edges = np.flatnonzero(degrees == degrees.min())
        edges = edges[np.unique(sources[edges], return_index=True)[1]]
        edges = edges[np.unique(targets[edges], return_index=True)[1]]
        followers[sources[edges]], is_followed[targets[edges]] = targets[edges], True
        is_open = (followers[sources] < 0) & ~is_followed[targets]
        sources, targets = sources[is_open], targets[is_open]
    return followers


def _sort_chains(
    heads: list[int],
    followers: list[int],
    first_arcs: list[int],
    successors: list[int],
    in_degrees: list[int],
) -> list[int]:
    """Concatenate the chains from `heads`, keeping non-emitting nodes in topological order."""
    order: list[int] = []
    visited, deferred = [False] * len(heads), [False] * len(heads)
    for head in heads:
        if visited[head]:
            continue
        ready = [head]
        while ready:
            node = ready.pop()
            while node >= 0 and not visited[node]:
                if in_degrees[node]:
                    deferred[node] = True
                    break
                visited[node] = True
                order.append(node)
                for successor in successors[first_arcs[node] : first_arcs[node + 1]]:
                    in_degrees[successor] -= 1
                    if deferred[successor] and not in_degrees[successor]:
                        ready.append(successor)
                node = followers[node]
    return order
