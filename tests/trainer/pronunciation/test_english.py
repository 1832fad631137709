import pytest

from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import Arc, Symbol, WordAcceptor
from dmhmm.formats.lexicon import parse_lexicon
from dmhmm.formats.phrases import phrase_acceptor
from dmhmm.formats.text import normalize_word
from dmhmm.trainer.pronunciation.lookup import look_up_pronunciations
from dmhmm.trainer.pronunciation.transcripts import build_training_lexicons
from dmhmm.trainer.store import load_model
from tests.trainer.export.random_model import build_random_model


@pytest.fixture(scope="module")
def english():
    return load_model("english")


def look_up(model, words, **options):
    words = words.split() if isinstance(words, str) else words
    lexicon = look_up_pronunciations(model, words, **options)
    return {word: set(map(" ".join, variants)) for word, variants in lexicon.items()}


def test_lookup_pronounces_written_forms_without_guessing(english, caplog):
    expected = {
        "50%": "F IH F T IY P ER S EH N T",
        "A/C": "EY S IY",
        "A.C.": "EY S IY",
        "PM2.5": "P IY EH M T UW P OY N T F AY V",
        "R&B": "AA R AE N D B IY",
        "-4°": "M AY N AH S F AO R D IH G R IY Z",
        "Maya’s": "M AY AH Z",
        "fridgeʻs": "F R IH JH IH Z",
        "thermostat's": "TH ER M AH S T AE T S",
        "Hawaiʻi": "HH AH W AY IY",
        "café": "K AE F EY",
        "LEDs": "EH L IY D IY Z",
        "kg": "K IH L AH G R AE M Z",
    }
    found = look_up(english, list(expected))
    assert [w for w, phones in expected.items() if phones not in found[normalize_word(w)]] == []
    assert caplog.messages == []


def test_lookup_reads_capitals_as_letters_and_as_a_word(english):
    found = look_up(english, "turn ON the LED UPS HDMI")
    assert found["led"] == {"L EH D", "EH L IY D IY"}
    assert found["ups"] == {"AH P S", "Y UW P IY EH S"}
    assert found["hdmi"] == {"EY CH D IY EH M AY"}
    assert found["on"] == {"AA N", "AO N"}
    assert look_up(english, "he led")["led"] == {"L EH D"}


def test_lookup_spells_few_words_of_text_in_capitals(english):
    found = look_up(english, "DIM LED LAMP")
    assert "EH L IY D IY" in found["led"]
    assert found["lamp"] == {"L AE M P"}
    assert look_up(english, "HE LED", skip_unknown=True)["led"] == {"L EH D"}


def test_lookup_reads_a_letter_as_a_unit_only_after_a_number(english):
    arcs = [(0, 1, "5"), (1, 2, None), (2, 3, "m"), (0, 4, "plan"), (4, 3, "c")]
    arcs = [Arc(source, target, word and Symbol(word), 0.0) for source, target, word in arcs]
    found = look_up(english, WordAcceptor(arcs, {3: 0.0}, closed=True))
    assert {"EH M", "M IY T ER Z"} <= found["m"]
    assert found["c"] == {"S IY"}


def test_lookup_separates_spoken_words_only_for_an_acceptor(english):
    assert look_up(english, phrase_acceptor(["4%"])) == {"4%": {"F AO R <sil> P ER S EH N T"}}
    assert look_up(english, "4%") == {"4%": {"F AO R P ER S EH N T"}}


def test_lookup_logs_each_guess_as_a_lexicon_line(english, caplog):
    found = look_up_pronunciations(english, ["hey", "Blopteek", "Zorbix's"])
    (message,) = caplog.messages
    guesses = parse_lexicon(message.split("\n", 1)[1], "message")
    assert list(guesses) == ["blopteek", "zorbix"]
    assert found["blopteek"] == guesses["blopteek"]
    assert found["zorbix's"][0] == ("Z", "AO", "R", "B", "IH", "K", "S", "IH", "Z")


def test_lookup_prefers_the_lexicon_to_guesses_and_readings(english, caplog):
    lexicon = parse_lexicon("zorbix Z UW\nled L IY D\n5% HH AY\nsix S IY S", "lexicon")
    assert look_up(english, "a Zorbix Zorbix's LED 5% 6", lexicon=lexicon) == {
        "a": {"AH", "EY"},
        "zorbix": {"Z UW"},
        "zorbix's": {"Z UW Z"},
        "led": {"L IY D"},
        "5%": {"HH AY"},
        "6": {"S IY S"},
    }
    assert caplog.messages == []


def test_lookup_rejects_tokens_with_no_english_reading(english):
    with pytest.raises(InputError, match="no pronunciation: свет, on💡"):
        look_up(english, "turn свет on💡")


def test_lookup_adds_no_english_reading_for_other_models():
    with pytest.raises(InputError, match="no pronunciation: 2, stop's"):
        look_up(build_random_model(), "YES 2 stop's")


def test_training_lexicon_guesses_only_on_request():
    transcripts = [("go", "2", "m"), ("zorbix",)]
    stored, complete = build_training_lexicons(transcripts, {}, "english")
    assert (stored, set(complete)) == ({}, {"go", "2", "m"})
    assert ("M", "IY", "T", "ER", "Z") in complete["m"]
    _, complete = build_training_lexicons(transcripts, {}, "english", use_g2p=True)
    assert complete["zorbix"][0] == ("Z", "AO", "R", "B", "IH", "K", "S")
    with pytest.raises(InputError, match="guess_words"):
        build_training_lexicons(transcripts, {}, "letters", use_g2p=True)


@pytest.mark.parametrize(
    ("text", "stored", "derived"),
    [
        ("room 12 mp3", {"12": "twelve", "mp3": "mpthree"}, ["room"]),
        ("0 7", {"0": "zero", "7": "seven"}, []),
        ("schalte lampe 12 ein 5km", {}, ["schalte", "lampe", "ein"]),
        ("ni3 hao3", {}, ["ni3", "hao3"]),
    ],
)
def test_training_lexicon_of_letters_has_no_number_as_a_unit(text, stored, derived):
    stored = {word: (tuple(letters),) for word, letters in stored.items()}
    assert build_training_lexicons([text.split()], {}, "letters") == (
        stored,
        stored | {word: (tuple(word),) for word in derived},
    )
