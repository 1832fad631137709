"""Training and decoding helpers for the cross-validation scripts."""

import os
import sys
from pathlib import Path

from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import pack_blob
from dmhmm.trainer.export import build_blob, search_graph
from dmhmm.trainer.recipes.loading import load_recipe
from dmhmm.trainer.reference import gaussian_decoder
from dmhmm.trainer.train import open_training

CORPORA = Path(os.environ.get("DMHMM_CORPORA") or sys.exit("set DMHMM_CORPORA to the corpora"))


def train_variant(utterances, recipe, overrides, lexicon=None):
    """Return the model of a built-in recipe with `overrides` applied."""
    recipe = load_recipe(recipe, overrides)
    with open_training(utterances, recipe, lexicon=lexicon) as training:
        return training.run_steps(recipe.steps)


def transcribe_utterances(model, acceptor, utterances, lexicon=None, **settings):
    """Return each utterance's text, and the recogniser's bytes. Nothing is rejected.

    A model with tables is decoded with integers, and any other with its float Gaussians.
    """
    graph = search_graph(model, acceptor, lexicon=lexicon)
    if model.discrete:
        blob = pack_blob(build_blob(model, graph))
        decoder = search = Recognizer(blob)
        size = len(blob)
    else:
        decoder = gaussian_decoder(model, graph)
        search, size = decoder.recognizer, decoder.size_bytes
    search.adjust(min_confidence=0, **settings)
    return [decoder.decode(u.read(decoder.sample_rate)).text for u in utterances], size
