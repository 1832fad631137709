"""Find the lines or cells of a phrase list, without its comments, headings and list markers."""

import re
import unicodedata
from itertools import compress, pairwise
from typing import NamedTuple

from dmhmm.formats.errors import raise_if_errors
from dmhmm.formats.table import Row, find_table, normalize_heading
from dmhmm.formats.text import normalize_word

#: Headings of a table's phrase columns. The first pattern that matches a column is used.
_PHRASE_HEADINGS = [
    re.compile(r"(?:spoken|voice|trigger|command|example)?phrases?\d*"),
    re.compile(r"(?:sample|example)?(?:utterance|sentence)s?\d*|(?:voice|spoken)commands?\d*"),
    re.compile(r"what(?:to|i|you|(?:the)?users?)says?|(?:you|users?)says?|commands?\d*"),
    re.compile(r"say|text|words|keywords?|triggers?|speech|transcript"),
]
_SYNONYM_HEADING = re.compile(r"(?:synonym|alternative|alternate|variant|variation|alias)e?s?\d*")
_INTENT_HEADINGS = [re.compile(r"intents?(?:name|id)?"), re.compile(r"(?:command|phrase)?ids?")]
#: Alone on the first line of a text file, these are headings. "text" or "say" is a phrase there.
_TITLE = re.compile(
    r"(?:my|listof)?(?:voice|spoken)?(?:phrase|command|utterance|sentence)(?:s|list)?"
)
_SPREADSHEET_ERROR = re.compile(r"#(?:NAME\?|REF!|VALUE!|ERROR!|N/A)")

_BLOCK_COMMENT = re.compile(r"(?s)(?<!\S)/\*.*?\*/|<!--.*?-->")
_COMMENT_LINE = re.compile(r'"?(?:#(?!\d)|//|;+ *\w|%+ )|-- .*[^-]$|```|sep=.$')
#: A # is a key's name after a verb or a determiner, or before "key" or a number.
_HASH_KEY = re.compile(
    r"(?i)\b(?:press|push|hit|tap|dial|enter|type|say|key|the|an?|then|and|or) #(?: |$)"
    r"|\S #(?:$| \d| (?:keys?|button|sign|symbol|one|two|three|four|five|six|seven|eight|nine)\b)"
)
_TRAILING_COMMENT = re.compile(r"\s(?://|#+(?=\s|$|[^\W\d]))")
_HEADING_LINE = re.compile(
    r"""[^\w:]*\w[^:]*:[*_"]*        # Kitchen:
    | \[[^\[\]|]*\]                  # [Kitchen]
    | ([-=*~])\1+[ ].*[ ]\1\1+       # ** Kitchen **
    | ([=-])\2+\w.*\2\2              # ==Kitchen==""",
    re.VERBOSE,
)
_UNDERLINE = re.compile(r"([-=~])\1{2,}")
_MARKER = re.compile(
    r"""(?: [-*+>–—]\s+ | o\t | -(?=[^\W\d])
    | [•◦▪■●○‣·→➢✓✔☐\uf0b7\uf0a7]\s*        # the last two are Word's bullets
    | \[[ xX]\]\s+                          # a check box
    | (?:\d+\.)*\d+[.)](?:\s+|(?=[^\W\d]))  # 1. or 1.2)
    | \d+(?:\.\d+)*(?::\s+|\s+[-–]\s+|\t\s*)
    | [(\[]\d+[)\]]\s* | \#\d+[.:)]?\s+ )+""",
    re.VERBOSE,
)
_LETTER_MARKER = re.compile(r"\(?([a-zA-Z]|[ivx]+|[IVX]+)[.)]\s+")


class PhraseLine(NamedTuple):
    """The text of one line or cell."""

    line: int
    text: str
    intent: str | None = None
    #: Whether a heading or quotes show that `text` is one cell, so that a comma is no delimiter.
    is_cell: bool = False


class PhraseLayout(NamedTuple):
    lines: list[PhraseLine]
    #: The lines that were read as titles and headings.
    headings: list[PhraseLine]


def find_phrase_lines(text: str, source: str, *, is_spreadsheet: bool) -> PhraseLayout:
    """Return the phrase lines of a list, or the phrase cells of a table with a header row."""
    text = re.sub("[\v\f\x85\u2028\u2029]", "\n", text)  # word processors' line and page breaks
    text = _BLOCK_COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    raise_if_errors(
        f"{source}: the spreadsheet saved an error value in place of text; retype these cells:",
        [
            f"{source}:{number}: {match[0]}"
            for number, line in enumerate(text.split("\n"), 1)
            if (match := _SPREADSHEET_ERROR.search(line))
        ],
    )
    # A header row may start with #, the heading of a column of row numbers.
    rows = [
        "" if _COMMENT_LINE.match(row.strip()) and not re.match(r'"?#"?[,;\t]', row) else row
        for row in text.split("\n")
    ]
    lines = [PhraseLine(number, row.rstrip()) for number, row in enumerate(rows, 1) if row.strip()]
    table = find_table("\n".join(rows), source, _is_header)
    if len(table) > 1 or (table and is_spreadsheet):
        titles = [line for line in lines if line.line < table[0].line]
        return PhraseLayout(_select_cells(table, source), titles)
    title_count = _count_title_lines(lines, is_spreadsheet)
    titles, lines = lines[:title_count], lines[title_count:]
    lines = [line._replace(text=_strip_comment(line.text), is_cell=bool(titles)) for line in lines]
    underlined = {line.line - 1 for line in lines if _UNDERLINE.fullmatch(line.text)}
    layout = PhraseLayout([], titles)
    last_line = -1
    for line in lines:
        bare = line.text.strip().rstrip(",;")
        is_underlined = line.line in underlined and last_line < line.line - 1
        if _HEADING_LINE.fullmatch(bare) or is_underlined:
            layout.headings.append(line)
        elif not _UNDERLINE.fullmatch(bare):
            layout.lines.append(line)
        last_line = line.line
    unmarked = _strip_markers(layout.lines)
    raise_if_errors(
        f"{source}: these lines are ambiguous:",
        [f"{source}:{error}" for error in _find_ambiguous_layout(layout.lines, unmarked)],
    )
    return PhraseLayout(unmarked, layout.headings)


def _normalize_title(text: str) -> str:
    """Normalize a heading without its remark: "Phrase (English)" gives "phrase"."""
    return normalize_heading(re.sub(r"\([^()]*\)", "", text))


def _find_columns(headings: list[str], patterns: list[re.Pattern[str]]) -> list[int]:
    keys = [_normalize_title(heading) for heading in headings]
    matches = ([i for i, key in enumerate(keys) if pattern.fullmatch(key)] for pattern in patterns)
    return next(filter(None, matches), [])


def _is_header(cells: list[str]) -> bool:
    """Distinguish a header row from a phrase that has "phrase" or "text" next to a comma."""
    if len(cells) < 2 or not (columns := _find_columns(cells, _PHRASE_HEADINGS)):
        return False
    if not any(cell.strip() for cell in cells[1:]) or _find_columns(cells, _INTENT_HEADINGS):
        return True
    if not _find_columns(cells, _PHRASE_HEADINGS[:-1]):
        return not any(cell.startswith(" ") for cell in cells)
    return columns[0] == 0 or all(len(cell.split()) <= 2 or cell[0] != " " for cell in cells)


def _select_cells(table: list[Row], source: str) -> list[PhraseLine]:
    (_, headings), *rows = table
    columns = _find_columns(headings, _PHRASE_HEADINGS) + _find_columns(
        headings, [_SYNONYM_HEADING]
    )
    intent_columns = _find_columns(headings, _INTENT_HEADINGS)[:1]
    lines, errors = [], []
    for number, cells in rows:
        if any(cells[len(headings) :]):
            errors.append(
                f"{source}:{number}: {len(cells)} cells under {len(headings)} headings; "
                "put a cell that contains the delimiter in double quotes"
            )
        cells += [""] * len(headings)
        intent = unicodedata.normalize("NFC", cells[intent_columns[0]]) if intent_columns else None
        texts = [
            text
            for column in columns
            for row in cells[column].split("\n")
            if re.search(r"[^\s:-]", text := _strip_comment(row.strip()))
            and not _HEADING_LINE.fullmatch(text)
            and text != headings[column]
        ]
        lines += [PhraseLine(number, text, intent, is_cell=True) for text in texts]
    errors += [
        f"{source}:{row.line}: '{text}' may be a heading or a phrase: end a heading with a colon, "
        "and fill a phrase's other cells"
        for above, row, below in zip(table, rows, rows[1:], strict=False)
        if row.line > above.line + 1 and not intent_columns
        if (text := "".join(row.cells)) == row.cells[columns[0]] and text[-1] != ":"
        if "".join(below.cells) != below.cells[columns[0]] and text[0].isupper()
    ]
    if any(line.intent for line in lines):
        errors += [
            f"{source}:{line.line}: '{line.text}' has an empty intent: write the intent of the row "
            "above, or one of its own"
            for line in lines
            if not line.intent
        ]
    spellings: dict[str, str] = {}
    for line in lines:
        name = line.intent or ""
        if (first := spellings.setdefault(normalize_word(name).rstrip("."), name)) != name:
            errors.append(
                f"{source}:{line.line}: '{name}' may be the intent '{first}' or another: "
                "spell it the same, or rename it"
            )
    raise_if_errors(f"{source}: invalid rows:", errors)
    return _strip_markers([line._replace(intent=line.intent or None) for line in lines])


def _count_title_lines(lines: list[PhraseLine], is_spreadsheet: bool) -> int:
    """Count the lines up to a one-column heading, which is first or follows a detached title."""
    for index, line in enumerate(lines[:2] if len(lines) > 1 else ()):
        is_heading = _TITLE.fullmatch(_normalize_title(line.text)) or (
            is_spreadsheet and _find_columns([line.text], _PHRASE_HEADINGS)
        )
        has_title = index == 0 and len(lines) > 2 and line.line < lines[1].line - 1
        if is_heading and has_title and _TITLE.fullmatch(_normalize_title(lines[1].text)):
            return 2
        if is_heading and (index == 0 or lines[0].line < line.line - 1):
            return index + 1
    return 0


def _strip_comment(text: str) -> str:
    key_ends = [match.span() for match in _HASH_KEY.finditer(text)] if "#" in text else []
    for comment in _TRAILING_COMMENT.finditer(text):
        if not any(start <= comment.start() < end - 1 for start, end in key_ends):
            return text[: comment.start()].rstrip()
    return text


def _strip_markers(lines: list[PhraseLine]) -> list[PhraseLine]:
    """Remove bullets, numbers and letters. "J. Smith" keeps its initial, outside a series."""
    texts = [line.text.strip() for line in lines]
    texts = [text[match.end() :] if (match := _MARKER.match(text)) else text for text in texts]
    matches = [_LETTER_MARKER.match(text) for text in texts]
    labels = {match[1] for match in matches if match}
    has_series = labels >= {"A", "B"} or labels >= {"I", "II"}
    return [
        line._replace(
            text=text[match.end() :]
            if match and (has_series or match[1].islower() or ")" in match[0])
            else text
        )
        for line, text, match in zip(lines, texts, matches, strict=True)
    ]


def _find_ambiguous_layout(lines: list[PhraseLine], unmarked: list[PhraseLine]) -> list[str]:
    """Describe what may be unpunctuated headings, unpunctuated list numbers or columns."""
    if not lines:
        return []
    errors = [
        f"{line.line}: '{line.text.strip()}' may be a heading or a phrase: end a heading with a "
        "colon, and write a phrase like the lines below it"
        for line in _find_possible_headings(lines, unmarked)
    ]
    fields = [line.text.split(maxsplit=1) for line in unmarked]
    is_counted = all(row[:1] == [str(number)] and row[1:] for number, row in enumerate(fields, 1))
    if is_counted and 1 < len({row[1].rstrip("s") for row in fields}) == len(fields):
        errors.append(
            f"{lines[0].line}: in '{unmarked[0].text}' and below, the number may be a list number "
            "or a word: write '1.' or 'one'"
        )
    if all(re.search(r"\t|   " if lines[1:] else r"\t", line.text) for line in unmarked):
        errors.append(
            f"{lines[0].line}: '{unmarked[0].text}' and the lines below may be columns or whole "
            "phrases: add the tab-separated headings 'phrase' and 'intent', or use single spaces"
        )
    return errors


def _find_possible_headings(
    lines: list[PhraseLine], unmarked: list[PhraseLine]
) -> list[PhraseLine]:
    """Return the lines of a style that always introduces lines of another style."""
    indents = [len(line.text.expandtabs()) - len(line.text.lstrip()) for line in lines]
    margin = min(indents)
    styles = [
        [indent < margin + 2 for indent in indents],
        [a.text.strip() == b.text for a, b in zip(lines, unmarked, strict=True)],
        [line.text.startswith("**") for line in lines],
    ]
    # Capitals count only at the start of paragraphs, if there are several.
    starts = [True, *(b.line > a.line + 1 for a, b in pairwise(lines))]
    for capitals in (
        [line.text.isupper() for line in lines],
        [line.text.lstrip()[:1].isupper() for line in lines],
    ):
        is_aligned = all(compress(starts, capitals)) and 2 * sum(capitals) <= len(lines)
        if is_aligned and (sum(capitals) > 1 or (len(lines) > 2 and starts[1])):
            styles.append(capitals)
    for flags in styles:
        is_nested = flags[0] and not flags[-1] and not any(map(all, pairwise(flags)))
        if is_nested:
            return [line for line, flag in zip(lines, flags, strict=True) if flag]
    return []
