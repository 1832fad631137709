"""How an English speaker reads a written token with digits, symbols, units or capitals.

A letter read by its name is the word "a." to "z.", as in the CMU dictionary.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice, product
from typing import TypeVar

from dmhmm.formats.abbreviations import ABBREVIATIONS, CURRENCIES, SYMBOLS, UNITS_AFTER_NUMBER
from dmhmm.formats.numbers import MAX_SPELLED_NUMBER, Reading, spell_digits, spell_number

_Item = TypeVar("_Item")

MAX_READINGS = 48
_MAX_TOKEN_LENGTH = 100
#: A longer word in capitals is read only as a word.
_MAX_INITIALISM_LETTERS = 5
_CHARACTER_MAP = str.maketrans("’‘ʼʻ`´‐‑–º˚", "''''''---°°", "™®©")
_LATIN_LETTERS = str.maketrans(
    {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "th", "þ": "th", "ı": "i"}
)
_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)*|(?<!\w)\.\d+"
_COMPOUND_UNITS = "|".join(re.escape(key) for key in ABBREVIATIONS if re.search("[^a-z]", key))
_LETTER_UNITS = "|".join(filter(str.isalpha, ABBREVIATIONS))
_PIECE = re.compile(
    rf"""(?P<unit>(?i:{_COMPOUND_UNITS})(?![^\W_]))
    | (?P<time>(?:[01]?\d|2[0-4]):[0-5]\d(?!\d))
    | (?P<money>[{"".join(CURRENCIES)}](?:{_NUMBER}))
    | (?P<ordinal>\d{{1,15}}(?i:st|nd|rd|th)(?![a-z]))
    | (?P<decade>(?:\d\d)?[1-9]0'?s$)
    | (?P<fraction>\d{{1,3}}⁄\d\d?|(?<![\d/])\d\d?/\d\d?(?![\d/]))
    | (?P<number>{_NUMBER})
    | (?P<initials>(?<![^\W\d])(?:[A-Za-z]\.)+[A-Za-z](?![A-Za-z]))
    | (?P<word>(?<![A-Za-z])(?i:{_LETTER_UNITS})(?![A-Za-z'])  # kWh is not split at its capital
        | [A-Z]{{2,}}s(?![a-z])
        | (?:[A-Z]?[a-z]+|[A-Z]+(?![a-z]))(?:'[A-Za-z]+)*)
    | (?P<symbol>.)""",
    re.VERBOSE,
)
_MONTH = re.compile(
    r"(?i)jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?"
)
_QUANTITY = re.compile(r".*[\d°½¼¾]")
_ROMAN_NUMERALS = {"II": 2, "III": 3, "IV": 4, "VI": 6, "VII": 7, "VIII": 8, "IX": 9}


def list_readings(token: str, previous: str = "") -> list[Reading]:
    """Return up to MAX_READINGS readings of `token`, the most usual first.

    The token before it, `previous`, makes "m" a unit and "5" a day of the month. A character
    with no English reading, such as an emoji or a Cyrillic letter, gives [].
    """
    if len(token) > _MAX_TOKEN_LENGTH:
        return []
    text = _fold_characters(token)
    pieces = [(match.lastgroup or "", match[0]) for match in _PIECE.finditer(text)]
    alternatives = []
    for index, (kind, piece) in enumerate(pieces):
        before = pieces[index - 1][1] if index else previous
        if kind == "symbol":
            after = pieces[index + 1][1] if index + 1 < len(pieces) else ""
            alternatives.append(_read_symbol(piece, before if index else "", after))
        elif kind == "word":
            is_code = any(other not in ("word", "symbol") for other, _ in pieces)
            alternatives.append(_read_word(piece, before, index > 0, is_code, len(pieces) > 1))
        else:
            alternatives.append(_READERS[kind](piece))
    readings = concatenate_alternatives(alternatives, MAX_READINGS)
    if _MONTH.fullmatch(previous) and re.fullmatch(r"[1-9]|[12]\d|3[01]", text):
        readings += spell_number(int(text), ordinal=True)
    return [reading for reading in readings if reading]


def get_reading_context(word: str) -> str:
    """Return the canonical word that has the effect of `word` as `previous`, or "" for none."""
    return "1" if _QUANTITY.fullmatch(word) else "May" if _MONTH.fullmatch(word) else ""


def concatenate_alternatives(
    parts: Sequence[Sequence[tuple[_Item, ...]]], max_count: int
) -> list[tuple[_Item, ...]]:
    """Return the distinct concatenations of one alternative per part, at most `max_count`.

    Above `max_count`, the part with the most alternatives loses its last one, repeatedly.
    """
    counts = [min(len(part), max_count) for part in parts]
    while math.prod(counts) > max_count:
        counts[counts.index(max(counts))] -= 1
    choices = product(*(islice(part, count) for part, count in zip(parts, counts, strict=True)))
    return list(dict.fromkeys(tuple(x for items in choice for x in items) for choice in choices))


def _concatenate(*parts: Sequence[Reading]) -> list[Reading]:
    return concatenate_alternatives(parts, MAX_READINGS)


def _fold_characters(token: str) -> str:
    """Remove accents and compatibility forms from `token`, preserving its case."""
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", "&", token.translate(_CHARACTER_MAP))
    # NFKD would turn the superscripts into ordinary characters.
    text = "".join(c if c in "²³" else unicodedata.normalize("NFKD", c) for c in text)
    letters = (c for c in text if unicodedata.category(c) not in ("Mn", "Cf"))
    return "".join(c if c.isascii() else c.lower().translate(_LATIN_LETTERS) for c in letters)


def _spell_letters(letters: Iterable[str]) -> Reading:
    return tuple(f"{letter.lower()}." for letter in letters if letter.isalpha())


def _read_word(
    text: str, before: str, is_attached: bool, is_code: bool, is_part: bool
) -> list[Reading]:
    """Read a run of letters. `is_part`: the token has other pieces. `is_code`: one has digits."""
    word = text.lower()
    stem, suffix = text, ""
    if match := re.fullmatch(r"([A-Z]{2,})(?:'?s|'S)", text):
        stem, suffix = match[1], "'s"
    letters = _spell_letters(stem)
    letters = (*letters[:-1], letters[-1] + suffix)
    units = list(ABBREVIATIONS.get(word, ()))
    # Apart from the number, "in" and a lowercase "a" are nearly always the ordinary words.
    if _QUANTITY.fullmatch(before) and (is_attached or text not in ("in", "a", "IN", "In")):
        units += UNITS_AFTER_NUMBER.get(word, ())
    if text in _ROMAN_NUMERALS:
        units += spell_number(_ROMAN_NUMERALS[text])
    if len(text) == 1:
        as_word = [(word,)] if not is_part or (word == "a" and not is_code and text != "A") else []
        return [*units, *as_word, *([letters] if is_part else [])]
    if "'" in stem:
        return [(word,)]
    if not re.search("[aeiouy]", word):
        return [*units, letters]
    if (stem.isupper() and len(stem) <= _MAX_INITIALISM_LETTERS) or (is_code and len(word) <= 2):
        return [*units, letters, (stem.lower() + suffix,)]
    return [*units, (stem.lower() + suffix,)]


def _read_symbol(symbol: str, before: str, after: str) -> list[Reading]:
    """Read `symbol`, which stands between the pieces `before` and `after` of one token."""
    between_numbers = before[-1:].isdigit() and after[:1].isdigit()
    if symbol in "-−" and not before and re.match(r"[\d.$€£]|$", after):
        return [("minus",), ("negative",)]
    if symbol == "-" and between_numbers:
        return [(), ("to",)]
    if symbol == "." and len(before) > 1 and len(after) > 1:
        return [("dot",), ()]
    if symbol == "#" and after[:1].isdigit():
        return [("number",), ("hash",), ("pound",)]
    if symbol == "," and between_numbers:
        return [(), ("point",)]
    if symbol == "/" and before.lower() in ABBREVIATIONS | UNITS_AFTER_NUMBER and len(after) > 1:
        return [("per",), ()]
    return [()] if symbol in "-_./:,'·!? " else SYMBOLS.get(symbol, [])


def _read_integer(digits: str) -> list[Reading]:
    """Read `digits` as a quantity, then as a year or a room number, then one at a time."""
    plain = digits.replace(",", "")
    if len(plain) > len(str(MAX_SPELLED_NUMBER)):
        return spell_digits(plain)
    value = int(plain)
    if len(plain) > 1 and int(plain[0]) == 0:
        return spell_digits(plain) + (spell_number(value) if len(plain) == 2 else [])
    readings = spell_number(value)
    if plain == digits and len(plain) >= 3 and value % 100:
        if len(plain) <= 4:
            readings += _concatenate(spell_number(value // 100), _read_two_digits(plain[-2:]))
        readings = spell_digits(plain) + readings if len(plain) > 6 else readings
    if plain == digits and len(plain) >= 3:
        readings += spell_digits(plain)
    return readings


def _read_two_digits(digits: str) -> list[Reading]:
    return spell_number(int(digits)) if int(digits) >= 10 else spell_digits(digits)[-1:]


def _read_number(text: str) -> list[Reading]:
    whole, *decimals = text.split(".")
    if not decimals:
        return _read_integer(whole)
    plain = whole.replace(",", "")
    if not plain.strip("0"):
        parts: list[list[Reading]] = [[("zero",), (), ("oh",)]]
    else:
        parts = [spell_number(int(plain)) if len(plain) <= 15 else spell_digits(plain)]
    for digits in decimals:
        as_pair = _read_two_digits(digits) if len(digits) == 2 else []
        parts += [[("point",)] if len(decimals) == 1 else [("point",), ("dot",)]]
        parts += [spell_digits(digits) + as_pair]
    readings = _concatenate(*parts)
    if decimals == ["5"] and plain.strip("0"):
        readings += _concatenate(parts[0], [("and", "a", "half")])
    return readings


def _read_time(text: str) -> list[Reading]:
    hour, minute = text.split(":")
    hours = spell_number(int(hour)) + (spell_digits(hour)[-1:] if int(hour[0]) == 0 else [])
    if int(minute):
        return _concatenate(hours, _read_two_digits(minute))
    return _concatenate(hours, [("o'clock",), (), ("hundred",)])


def _read_money(text: str) -> list[Reading]:
    unit, hundredth = CURRENCIES[text[0]]
    whole, _, cents = text[1:].partition(".")
    units = SYMBOLS[text[0]][:1] if whole != "1" else [(unit,)]
    if len(cents) != 2 or not cents.isdigit():
        return _concatenate(_read_number(text[1:]), SYMBOLS[text[0]][:1] if cents else units)
    amounts = _read_integer(whole or "0")
    if not int(cents):
        return _concatenate(amounts, units)
    plural = "s" if hundredth == "cent" and int(cents) > 1 else ""
    change = _concatenate(spell_number(int(cents)), [(hundredth + plural,)])
    if not whole.strip("0"):
        return change
    return [
        *_concatenate(amounts, units, [("and",), ()], change),
        *_concatenate(amounts, [*units, ()], _read_two_digits(cents)),
    ]


def _read_decade(text: str) -> list[Reading]:
    """Read "80s" as "eighties", and as "eighty seconds"."""
    digits = text.rstrip("'s")
    *century, tens = (spell_number(int(pair))[0] for pair in re.findall("..", digits))
    plural = re.sub("y$", "ie", tens[0]) + "s"
    seconds = [] if "'" in text or century else [(*tens, "seconds")]
    return [(*(word for words in century for word in words), plural), *seconds]


def _read_fraction(text: str) -> list[Reading]:
    top, bottom = re.split("[/⁄]", text)
    if "⁄" in text and len(top) > 1 and int(top) > int(bottom):  # NFKC makes 1½ into 11⁄2
        return _concatenate(
            _read_integer(top[:-1]), [("and",)], _read_fraction(text[len(top) - 1 :])
        )
    numerators, denominators = spell_number(int(top)), spell_number(int(bottom))
    literal = _concatenate(numerators, [(), ("over",)], denominators) if "/" in text else []
    if not 0 < int(top) < int(bottom):
        return literal or _concatenate(numerators, [("over",)], denominators)
    names = [("half",)] if int(bottom) == 2 else spell_number(int(bottom), ordinal=True)
    names = [("quarter",), *names] if int(bottom) == 4 else names
    if int(top) == 1:
        return _concatenate([("one",), ("a",), ()], names) + literal
    return _concatenate(numerators, [(*name[:-1], f"{name[-1]}s") for name in names]) + literal


_READERS = {
    "unit": lambda text: ABBREVIATIONS[text.casefold()],
    "time": _read_time,
    "money": _read_money,
    "ordinal": lambda text: spell_number(int(text[:-2]), ordinal=True),
    "decade": _read_decade,
    "fraction": _read_fraction,
    "number": _read_number,
    "initials": lambda text: [_spell_letters(text)],
}
