"""Stage 5: moves symbols from arcs to nodes, which hold the search's tokens."""

from dataclasses import dataclass

import numpy as np

from dmhmm.formats.blob.graph import FINAL, JUNCTION
from dmhmm.trainer.graph.automaton import STOP, Automaton, Ints, join_indices
from dmhmm.trainer.graph.triphones import FIRST_STATE


@dataclass(frozen=True)
class Network:
    """Nodes and the arcs between them. The search starts at node 0."""

    #: The label and state of each node, in the bit layout of a cell.
    nodes: Ints
    sources: Ints
    targets: Ints
    costs: Ints


def build_node_network(automaton: Automaton) -> Network:
    """Create a node for each (symbol, target state) pair; states become junction nodes."""
    count = automaton.state_count
    contents = np.where(automaton.symbols == STOP, FINAL, automaton.symbols - FIRST_STATE)
    named = contents != JUNCTION
    kinds, kind = np.unique(automaton.targets[named] << 32 | contents[named], return_inverse=True)
    targets = automaton.targets.copy()
    targets[named] = count + kind
    network = Network(
        nodes=np.r_[np.full(count, JUNCTION), kinds & 0xFFFFFFFF],
        sources=np.r_[automaton.sources, count + np.arange(len(kinds))],
        targets=np.r_[targets, kinds >> 32],
        costs=np.r_[automaton.costs.astype(np.int64), np.zeros_like(kinds)],
    )
    return _remove_redundant_junctions(network)


def _remove_redundant_junctions(network: Network) -> Network:
    """Replace each junction with direct arcs if (in-degree - 1) * (out-degree - 1) <= 2."""
    while True:
        count = len(network.nodes)
        in_degrees = np.bincount(network.targets, minlength=count)
        out_degrees = np.bincount(network.sources, minlength=count)
        redundant = (network.nodes == JUNCTION) & ((in_degrees - 1) * (out_degrees - 1) <= 2)
        redundant[0] = False
        # Of two adjacent junctions, defer the predecessor to the next iteration.
        redundant[network.sources[redundant[network.targets]]] = False
        if not redundant.any():
            return _remove_parallel_arcs(network)
        into = np.flatnonzero(redundant[network.targets])
        out_of = np.flatnonzero(redundant[network.sources])
        i, j = join_indices(network.targets[into], network.sources[out_of])
        first, second = into[i], out_of[j]
        kept = ~redundant[network.sources] & ~redundant[network.targets]
        numbers = np.cumsum(~redundant) - 1
        network = Network(
            nodes=network.nodes[~redundant],
            sources=numbers[np.r_[network.sources[kept], network.sources[first]]],
            targets=numbers[np.r_[network.targets[kept], network.targets[second]]],
            costs=np.r_[network.costs[kept], network.costs[first] + network.costs[second]],
        )


def _remove_parallel_arcs(network: Network) -> Network:
    """Keep the minimum-cost arc between each pair of nodes, and sort the arcs by source."""
    pairs = network.sources << 32 | network.targets
    order = np.lexsort((network.costs, pairs))
    kept = order[np.diff(pairs[order], prepend=-1) != 0]
    return Network(network.nodes, network.sources[kept], network.targets[kept], network.costs[kept])
