"""Export a model and a word acceptor to a blob."""

from dmhmm.trainer.export.assemble import (
    build_blob,
    export,
    get_discrete_mixtures,
    search_graph,
    select_model,
)
from dmhmm.trainer.export.quantization import quantize_tables

__all__ = [
    "build_blob",
    "export",
    "get_discrete_mixtures",
    "quantize_tables",
    "search_graph",
    "select_model",
]
