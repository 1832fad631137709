"""Strong components, reachability and shortest paths in directed graphs with integer nodes.

SciPy is imported only for a graph with a cycle, because the import takes longer than most exports.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Edges = Sequence[tuple[int, int]]


def label_strong_components(node_count: int, edges: Edges) -> list[int]:
    """Return the label of each node's strongly connected component."""
    if _is_acyclic(edges):
        return list(range(node_count))
    from scipy.sparse import csgraph, csr_matrix

    sources, targets = np.array(edges, np.int32).T
    matrix = csr_matrix((np.ones(len(edges)), (sources, targets)), shape=(node_count, node_count))
    return csgraph.connected_components(matrix, connection="strong")[1].tolist()


def find_reachable_nodes(edges: Edges, start: int) -> set[int]:
    successors, reached, pending = _list_successors(edges), {start}, [start]
    while pending:
        for node in successors[pending.pop()]:
            if node not in reached:
                reached.add(node)
                pending.append(node)
    return reached


def compute_shortest_distances(costs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return all-pairs distances from (source, target) `costs`, infinite for absent edges."""
    from scipy.sparse import csgraph

    return csgraph.shortest_path(csgraph.csgraph_from_dense(costs, null_value=np.inf))


def _list_successors(edges: Edges) -> defaultdict[int, list[int]]:
    successors = defaultdict(list)
    for source, target in edges:
        successors[source].append(target)
    return successors


def _is_acyclic(edges: Edges) -> bool:
    successors, in_degrees = _list_successors(edges), Counter(target for _, target in edges)
    ready = [node for node in successors if node not in in_degrees]
    while ready:
        for node in successors[ready.pop()]:
            in_degrees[node] -= 1
            if not in_degrees[node]:
                ready.append(node)
    return not in_degrees.total()
