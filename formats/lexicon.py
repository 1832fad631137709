"""Pronunciation lexicons in CMU, Sphinx, Kaldi, Montreal Forced Aligner or spreadsheet format."""

import re
import unicodedata
from pathlib import Path

from dmhmm.formats.errors import InputError, raise_if_errors
from dmhmm.formats.files import enumerate_lines, read_text
from dmhmm.formats.table import Row, find_table, normalize_heading, split_rows
from dmhmm.formats.text import normalize_word

#: Maps each normalized word to its pronunciations, in file order.
Lexicon = dict[str, tuple[tuple[str, ...], ...]]

_WORD_HEADINGS = {"word", "words", "grapheme", "spelling"}
_PHONE_HEADINGS = {"pronunciation", "pronunciations", "pron", "phones", "phonemes"}
_COMMENT = re.compile(r"^;;;.*|^#+(?: .*)?$|\s#.*")
#: A file with no header uses a delimiter if every line matches that delimiter's pattern.
_FIRST_CELL_PATTERNS = {"\t": r".*\t", ",": r"\S*,", ";": r"\S*;"}
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_DECIMAL = re.compile(r"\d*[.,]\d+(?:[eE][-+]?\d+)?|\d+[eE]-\d+")
_VOWEL = "(?:A[AEHOWXY]|AXR|E[HRY]|I[HXY]|O[WY]|U[HWX])"
_STRESSED = re.compile(f"{_VOWEL}[012]", re.IGNORECASE)
_ARPABET = re.compile(f"{_VOWEL}[012]?|[CDHJSTZ]H|NG|[BDFGKLMNPRSTVWYZ]")
_NUKTA, _VIRAMA, _FIRST_ACCENT = 7, 9, 200  # Unicode combining classes


def read_lexicon(path: str | Path) -> Lexicon:
    """Read a lexicon file. Probabilities and ARPAbet stress digits are dropped."""
    lexicon = parse_lexicon(read_text(path), str(path))
    if not lexicon:
        raise InputError(f"{path}: contains no words; write a word and its phones on each line")
    return lexicon


def parse_lexicon(text: str, source: str) -> Lexicon:
    """Parse lexicon `text`. `source` is the name used in error messages."""
    rows = _split_entries(text, source)
    weighted = all(len(cells) > 2 and _is_probability(cells[1]) for _, cells in rows)
    weighted &= not all(cells[0].startswith("1") for _, cells in rows)  # 12, spelled as 1 2
    normalized = _normalize_phones({phone for _, cells in rows for phone in cells[1:]})
    lexicon: Lexicon = {}
    errors = []
    for line, (spelling, *fields) in rows:
        word = normalize_word(_VARIANT.sub("", spelling) if spelling.endswith(")") else spelling)
        first_phone = _count_probability_fields(fields, weighted)
        phones = tuple([normalized[phone] for phone in fields[first_phone:]])
        if not word or len(spelling.split()) > 1:
            errors.append(f"{source}:{line}: '{spelling}' is not one word; give each word a line")
        elif not phones:
            errors.append(f"{source}:{line}: '{spelling}' has no phones; write them after it")
        elif phones not in (known := lexicon.get(word, ())):
            lexicon[word] = (*known, phones)
    raise_if_errors(f"{source}: invalid lines; expected a word and its phones:", errors)
    # Tokenization strips a word's final period, so "mr" must match the entry "mr.".
    for word in [word for word in lexicon if word.endswith(".") and word.rstrip(".")]:
        lexicon.setdefault(word.rstrip("."), lexicon[word])
    return lexicon


def format_lexicon(lexicon: Lexicon) -> str:
    """Serialize `lexicon` for parse_lexicon, one pronunciation per line."""
    return "".join(
        f"{word}\t{' '.join(phones)}\n" for word, variants in lexicon.items() for phones in variants
    )


def split_graphemes(word: str) -> tuple[str, ...]:
    """Return a word's graphemes, the units for training without a lexicon.

    Accents stay on their letter, vowel signs are units, and Hangul is split into jamo.
    A word with no letter or digit, such as "&", maps to its code points.
    """
    units: list[str] = []
    for character in normalize_word(word):
        combining = unicodedata.combining(character)
        if "가" <= character <= "힣":
            units.extend(unicodedata.normalize("NFD", character))
        elif units and (combining == _NUKTA or combining >= _FIRST_ACCENT):
            units[-1] += character
        elif unicodedata.category(character)[0] in "LMN" and combining != _VIRAMA:
            units.append(character)
    return tuple(units or (f"U+{ord(character):04X}" for character in normalize_word(word)))


def _split_entries(text: str, source: str) -> list[Row]:
    """Split the text into rows of a word and the fields after it."""
    text = "\n".join(_COMMENT.sub("", line.strip()) for line in text.split("\n"))
    if table := find_table(text, source, _is_header):
        first = [normalize_heading(cell) in _WORD_HEADINGS for cell in table[0].cells].index(True)
        second = [normalize_heading(cell) in _PHONE_HEADINGS for cell in table[0].cells].index(True)
        return [
            Row(line, ["".join(cells[first : first + 1]), *"".join(cells[second:][:1]).split()])
            for line, cells in table[1:]
        ]
    lines = list(enumerate_lines(text))
    for delimiter, first_cell in _FIRST_CELL_PATTERNS.items():
        if all(re.match(first_cell, line) for _, line in lines):
            return [
                Row(line, [*_split_word_cell(cells[0]), *" ".join(cells[1:]).split()])
                for line, cells in split_rows(text, delimiter, source)
            ]
    rows = [Row(line_number, line.split()) for line_number, line in lines]
    return rows[1:] if len(rows[0].cells) == 2 and _is_header(rows[0].cells) else rows


def _split_word_cell(cell: str) -> list[str]:
    """Separate a word from probabilities or phones that follow it after a space: `yes 1.0`."""
    word, *fields = cell.split() or [""]
    is_weighted = fields and _is_probability(fields[0])
    # One phone could be a word, as in "plan B".
    is_arpabet = len(fields) > 1 and all(map(_ARPABET.fullmatch, fields))
    return [word, *fields] if is_weighted or is_arpabet else [cell]


def _is_number(field: str) -> bool:
    return field.isdigit() or bool(_DECIMAL.fullmatch(field))


def _is_header(cells: list[str]) -> bool:
    keys = {normalize_heading(cell) for cell in cells}
    return bool(keys & _WORD_HEADINGS and keys & _PHONE_HEADINGS)


def _is_probability(field: str) -> bool:
    return field == "1" or bool(_DECIMAL.fullmatch(field))


def _count_probability_fields(fields: list[str], weighted: bool) -> int:
    """Count the probabilities before the phones. A bare digit may be a phone, as in SAMPA."""
    if not fields or not _is_probability(fields[0]):
        return 0
    is_numeric = all(map(_is_number, fields[:4]))
    if len(fields) > 4 and is_numeric and (weighted or not "".join(fields[:4]).isdigit()):
        return 4
    return int(weighted or fields[0] != "1")


def _normalize_phones(phones: set[str]) -> dict[str, str]:
    """Map each phone to NFC without stress digits. If a digit exceeds 2, all are kept as tones."""
    tonal = any(re.fullmatch(r"[^\W\d]+[3-9]", phone) for phone in phones)
    return {
        phone: phone[:-1]
        if _STRESSED.fullmatch(phone) and not tonal
        else unicodedata.normalize("NFC", phone)
        for phone in phones
    }
