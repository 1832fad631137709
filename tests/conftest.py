import os
from pathlib import Path

import pytest

# The fixtures import what they need, so that a test of the formats does not load the trainer.


@pytest.fixture(scope="session")
def corpora():
    """The directory of real corpora that DMHMM_CORPORA names."""
    directory = os.environ.get("DMHMM_CORPORA")
    if not directory:
        pytest.skip("needs real speech: set DMHMM_CORPORA to the directory of corpora")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def demo_corpus():
    """The bundled synthetic speech: train/, test/, lexicon.txt and commands.gram."""
    from dmhmm.tools.demo import CORPUS

    return CORPUS


@pytest.fixture(scope="session")
def tiny_model(demo_corpus):
    """A model of the demo corpus, trained once for all tests."""
    from dmhmm.trainer.train import train

    return train([demo_corpus / "train"], lexicon=demo_corpus / "lexicon.txt", recipe="quick")


@pytest.fixture(scope="session")
def tiny_model_path(tiny_model, tmp_path_factory):
    from dmhmm.trainer.store import save_model

    path = tmp_path_factory.mktemp("tiny") / "model.h5"
    save_model(tiny_model, path)
    return path


@pytest.fixture(scope="session")
def tiny_blob_path(tiny_model, demo_corpus, tmp_path_factory):
    """`tiny_model`, exported for the demo's grammar."""
    from dmhmm.tools.vocabulary import read_words, save_blob
    from dmhmm.trainer.export import export

    path = tmp_path_factory.mktemp("tiny") / "app.dmb"
    save_blob(export(tiny_model, read_words(grammar=demo_corpus / "commands.gram")), path)
    return path
