"""Intent files in YAML: Home Assistant's sentence templates and Rhino contexts."""

from pathlib import Path

from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import WordAcceptor
from dmhmm.formats.language.intents.document import YamlDocument
from dmhmm.formats.language.intents.expand import expand_templates
from dmhmm.formats.language.intents.home_assistant import parse_home_assistant
from dmhmm.formats.language.intents.rhino import parse_rhino_context

__all__ = ["read_intents"]


def read_intents(path: str | Path) -> WordAcceptor:
    """Read a file whose top level has `intents` (Home Assistant) or `context` (Rhino)."""
    document = YamlDocument(Path(path))
    if "intents" in document.keys:
        return expand_templates(parse_home_assistant(document), document)
    if "context" in document.keys:
        return expand_templates(parse_rhino_context(document), document)
    raise InputError(
        f"{path}: expected a top-level key `intents` (Home Assistant's sentence templates) "
        "or `context` (a Rhino context)"
    )
