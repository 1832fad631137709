"""Opposites are rejected by the bundled model, in synthetic speech."""

import shutil
import subprocess

import pytest

from dmhmm.decoder import Recognizer
from dmhmm.formats.audio import read_audio
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.phrases import phrase_acceptor
from dmhmm.trainer.export import export, search_graph
from dmhmm.trainer.export.decoys import find_decoys
from dmhmm.trainer.pronunciation.lookup import look_up_pronunciations
from dmhmm.trainer.reference import gaussian_decoder
from dmhmm.trainer.store import load_model

OPPOSITES = {
    "start the motor": "stop the motor",
    "switch off the oven": "switch on the oven",
    "lock the garage": "unlock the garage",
    "disarm the sensor": "arm the sensor",
    "raise the pressure": "lower the pressure",
}


@pytest.fixture(scope="module")
def model():
    return load_model("english")


def test_decoys_are_found_by_pronunciation(model):
    decoys = find_decoys(model, look_up_pronunciations(model, ["19", "mute", "lamp"]))
    assert decoys == {
        "19": (("N", "AY", "N", "T", "IY"),),
        "mute": (("AH", "N", "M", "Y", "UW", "T"),),
    }


def test_gaussian_decoder_opens_a_graph_with_decoys(model):
    graph = search_graph(model, phrase_acceptor(OPPOSITES))
    search = gaussian_decoder(model, graph).recognizer.blob.search
    assert len(search.graph) == len(graph.cells)
    assert (search.unmark_decoys() == search.graph).all()


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_listed_commands_are_accepted_and_their_opposites_rejected(model, tmp_path):
    recognizer = Recognizer(pack_blob(export(model, phrase_acceptor(OPPOSITES))))

    def recognize_text(text):
        subprocess.run(["espeak-ng", "-v", "en-us+f2", "-w", tmp_path / "a.wav", text], check=True)
        return recognizer.decode(read_audio(tmp_path / "a.wav", 16_000)).text

    assert [recognize_text(text) for text in OPPOSITES] == list(OPPOSITES)
    assert [recognize_text(text) for text in OPPOSITES.values()] == [""] * len(OPPOSITES)
