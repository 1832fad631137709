"""End-to-end training, export and decoding on the bundled synthetic speech."""

import logging
from pathlib import Path

from dmhmm.formats.corpus import read_corpus
from dmhmm.formats.language.jsgf import read_jsgf
from dmhmm.tools.comparison import Comparison, compare
from dmhmm.tools.vocabulary import save_blob
from dmhmm.trainer.store import save_model
from dmhmm.trainer.train import train

_log = logging.getLogger("dmhmm")

#: Holds train/, test/, lexicon.txt, commands.gram and recipe.toml.
CORPUS = Path(__file__).parent / "data" / "demo"


def run_demo(
    output: Path | None = None, *, recipe: str | Path | None = None, jobs: int | None = None
) -> Comparison:
    """Train, export, and decode unseen voices. `output` gets model.h5 and app.dmb."""
    _log.info("Training on the synthetic voices in %s", CORPUS / "train")
    recipe = recipe or CORPUS / "recipe.toml"
    model = train([CORPUS / "train"], lexicon=CORPUS / "lexicon.txt", recipe=recipe, jobs=jobs)
    _log.info("Exporting commands.gram, and decoding other voices")
    utterances = read_corpus(CORPUS / "test").utterances
    comparison = compare(model, utterances, read_jsgf(CORPUS / "commands.gram"), jobs=jobs)
    if output:
        save_model(model, output / "model.h5")
        save_blob(comparison.blob, output / "app.dmb")
        _log.info("Wrote model.h5 and app.dmb in %s", output)
    return comparison
