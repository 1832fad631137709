import pytest

from dmhmm.formats.numbers import MAX_SPELLED_NUMBER, spell_digits, spell_number

UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
TEENS = "fifteen sixteen seventeen eighteen nineteen"
TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
VALUES = (
    {word: value for value, word in enumerate(f"{UNITS} {TEENS}".split())}
    | {word: 20 + 10 * index for index, word in enumerate(TENS.split())}
    | {"a": 1, "and": 0}
)
SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}


def parse_number(words):
    if words[0] in ("minus", "negative"):
        return -parse_number(words[1:])
    total = group = 0
    for word in words:
        if word in SCALES:
            total, group = total + group * SCALES[word], 0
        else:
            group = group * 100 if word == "hundred" else group + VALUES[word]
    return total + group


def test_spell_number_round_trips_through_an_independent_parser():
    for value in [*range(-120, 2200), 9999, 100_001, 1_000_050, 2**31, MAX_SPELLED_NUMBER]:
        assert {parse_number(words) for words in spell_number(value)} == {value}


@pytest.mark.parametrize(
    ("value", "ordinal", "expected"),
    [
        (22, False, "twenty two"),
        (-3, False, "minus three|negative three"),
        (105, False, "one hundred five|one hundred and five|a hundred five|a hundred and five"),
        (1500, False, "one thousand five hundred|a thousand five hundred|fifteen hundred"),
        (12, True, "twelfth"),
        (31, True, "thirty first"),
        (100, True, "one hundredth|a hundredth|hundredth"),
    ],
)
def test_spell_number_lists_the_usual_variants(value, ordinal, expected):
    assert [" ".join(words) for words in spell_number(value, ordinal)] == expected.split("|")


def test_spell_number_rejects_values_without_a_name():
    with pytest.raises(ValueError, match="MAX_SPELLED_NUMBER"):
        spell_number(MAX_SPELLED_NUMBER + 1)


def test_spell_digits_reads_zero_both_ways():
    assert spell_digits("40") == [("four", "zero"), ("four", "oh")]
