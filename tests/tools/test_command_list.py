import pytest

from dmhmm.decoder import Recognizer
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.phrases import build_word_loop
from dmhmm.tools.firmware.command_list import list_commands
from dmhmm.tools.vocabulary import read_words
from dmhmm.trainer.export import export


@pytest.fixture
def list_grammar(tiny_model, tmp_path):
    def list_rule(rule):
        (tmp_path / "a.gram").write_text(f"public <a> = {rule};")
        blob = export(tiny_model, read_words(grammar=tmp_path / "a.gram"))
        kind, entries = list_commands(Recognizer(pack_blob(blob), expand=False))
        return kind, [text for text, _ in entries]

    return list_rule


def test_list_commands_enumerates_finite_grammar(list_grammar):
    assert list_grammar("[please] turn (on | off) {state} | call (four | fourteen) [four]") == (
        "complete",
        [
            *("call four", "call four four", "call fourteen", "call fourteen four"),
            *("please turn off", "please turn on", "turn off", "turn on"),
        ],
    )


def test_list_commands_gives_examples_of_every_word_in_loop(list_grammar):
    assert list_grammar("call (one | two)+ [please] | cancel") == (
        "examples",
        ["call one", "call one please", "call two", "cancel"],
    )


def test_list_commands_gives_vocabulary_of_open_language(tiny_model):
    blob = pack_blob(export(tiny_model, build_word_loop(["two", "one"])))
    assert list_commands(Recognizer(blob)) == ("vocabulary", [("one", None), ("two", None)])
