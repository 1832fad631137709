"""Select the states and genones that a graph uses."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dmhmm.trainer.compress.tables import remove_unused_rows
from dmhmm.trainer.graph import Graph
from dmhmm.trainer.model import DiscreteMixtures, Gaussians, Model


@dataclass(frozen=True)
class Selection:
    """The states that a search can reach, in the blob's order: by genone, with silence first."""

    #: The model's index of each selected state, and of each selected genone.
    model_states: NDArray[np.int64]
    model_genones: NDArray[np.int64]
    #: The remaining fields use the new indices.
    genones: NDArray[np.int32]
    graph: Graph
    garbage: NDArray[np.uint16]
    silence_states: int

    def subset_mixtures(self, discrete: DiscreteMixtures) -> DiscreteMixtures:
        components = discrete.log_weights.shape[1]
        tables = (
            replace(table, rows=table.rows.reshape(-1, components)[self.model_genones].ravel())
            for table in discrete.tables
        )
        return replace(
            discrete,
            tables=tuple(map(remove_unused_rows, tables)),
            log_weights=discrete.log_weights[self.model_states],
            occupancy=discrete.occupancy[self.model_states],
        )

    def subset_gaussians(self, gaussians: Gaussians) -> Gaussians:
        return replace(
            gaussians,
            means=gaussians.means[self.model_genones],
            variances=gaussians.variances[self.model_genones],
            log_weights=gaussians.log_weights[self.model_states],
        )


def select_states(model: Model, graph: Graph) -> Selection:
    """Select the graph's states and, for a closed graph, the phone loop's."""
    garbage = model.garbage if graph.closed else model.garbage[:0]
    used = np.union1d(graph.states, garbage).astype(np.int64)
    # Genones are ordered by their first states, which keeps silence first.
    _, starts, inverse = np.unique(model.genones[used], return_index=True, return_inverse=True)
    states = used[np.argsort(starts[inverse], kind="stable")]
    first_states, genones = np.unique(np.sort(starts[inverse]), return_inverse=True)
    new_indices = np.zeros(len(model.genones), np.int64)
    new_indices[states] = np.arange(len(states))
    return Selection(
        model_states=states,
        model_genones=model.genones[used[first_states]].astype(np.int64),
        genones=genones.astype(np.int32),
        graph=graph.renumber_states(new_indices),
        garbage=new_indices[garbage].astype(np.uint16),
        silence_states=model.trees.states_per_phone,
    )
