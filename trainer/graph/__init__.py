"""Compiles a word acceptor, a lexicon and decision trees into the decoding graph."""

from dmhmm.trainer.graph.compiler import Graph, compile_graph

__all__ = ["Graph", "compile_graph"]
