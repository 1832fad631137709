"""Exhaustive path enumeration: the reference for forward-backward."""

import numpy as np
from scipy.special import logsumexp


def get_arcs(graphs, node):
    arcs = slice(graphs.first_arcs[node], graphs.first_arcs[node + 1])
    return zip(graphs.targets[arcs].tolist(), graphs.probs[arcs].tolist(), strict=True)


def get_start_nodes(graphs, graph):
    return [n for n in range(*graphs.first_nodes[graph : graph + 2]) if graphs.starts[n] > 0]


def enumerate_paths(graphs, graph, states, self_loop_probs, scores, scale=1.0):
    """Return the log-likelihood, and the (frame, node) occupation and self-loop posteriors."""
    self_loop_probs = self_loop_probs.astype(float)
    paths = [([n], [], np.log(float(graphs.starts[n]))) for n in get_start_nodes(graphs, graph)]
    for _ in range(len(scores) - 1):
        extended = []
        for nodes, self_loops, nats in paths:
            self_loop_prob = self_loop_probs[states[nodes[-1]]]
            extended.append(
                ([*nodes, nodes[-1]], [*self_loops, True], nats + scale * np.log(self_loop_prob))
            )
            for target, prob in get_arcs(graphs, nodes[-1]):
                step = scale * np.log(1 - self_loop_prob) + np.log(prob)
                extended.append(([*nodes, target], [*self_loops, False], nats + step))
        paths = extended
    paths = [path for path in paths if graphs.remaining[path[0][-1]] == 0]
    frames = np.arange(len(scores))
    totals = np.array([n + scale * scores[frames, states[nodes]].sum() for nodes, _, n in paths])
    total = logsumexp(totals) if paths else -np.inf
    weights, self_loop_weights = np.zeros((2, len(scores), len(states)))
    for (nodes, self_loops, _), posterior in zip(paths, np.exp(totals - total), strict=True):
        weights[frames, nodes] += posterior
        self_loop_weights[frames, nodes] += posterior * np.array([*self_loops, False])
    return total, weights, self_loop_weights
