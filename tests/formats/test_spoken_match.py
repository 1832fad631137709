import pytest

from dmhmm.formats.spoken_match import match_spoken_forms
from dmhmm.formats.text import normalize_transcript


@pytest.mark.parametrize(
    ("reference", "hypothesis"),
    [
        ("set it to fifty percent", "set it to 50%"),
        ("set it to 50%", "set it to fifty percent"),
        ("50 % of 5km", "50% of 5 km"),
        ("one hundred one", "100 one"),
        ("5 and 105", "five and a hundred and five"),
        ("twenty-two degrees", "22°"),
        ("the A/C", "the A.C."),
        ("Mayaʻs room", "Maya's room"),
        ("one " * 300 + "2 " + "go " * 20 + "three", "one " * 300 + "two " + "go " * 20 + "3"),
    ],
    ids=range(9),
)
def test_match_spoken_forms_equates_texts_with_a_common_reading(reference, hypothesis):
    words = normalize_transcript(reference)
    assert match_spoken_forms(words, normalize_transcript(hypothesis)) == words


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("to 15%", "to fifty percent", "to fifty percent"),
        ("set 5 then 6", "get six then six", "get six then 6"),
        ("-5", "five", "five"),
        ("lampe 5 an", "lampe fünf an", "lampe fünf an"),
        ("o led twenty-two", "oh l e d twenty two", "oh l e d twenty two"),
        ("5", "", ""),
        ("", "5", "5"),
    ],
)
def test_match_spoken_forms_keeps_errors(reference, hypothesis, expected):
    assert match_spoken_forms(reference.split(), hypothesis.split()) == tuple(expected.split())
