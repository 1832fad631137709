"""JSGF 1.0 grammars, with public rules as intents and tags as slots."""

from pathlib import Path

from dmhmm.formats.language.acceptor import WordAcceptor
from dmhmm.formats.language.jsgf.expand import expand_grammar
from dmhmm.formats.language.jsgf.link import link_grammar

__all__ = ["read_jsgf"]


def read_jsgf(path: str | Path) -> WordAcceptor:
    """Read a grammar and its imports as the union of the root file's public rules.

    The acceptor has no dead states and no epsilon cycles.
    """
    return expand_grammar(link_grammar(Path(path)))
