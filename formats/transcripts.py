"""Writers for NIST trn and ctm, and Praat TextGrid."""

import re
from collections.abc import Iterable, Mapping

#: A word or a phone, with its start and end in seconds.
Interval = tuple[str, float, float]


def format_trn(utterance_id: str, words: Iterable[str]) -> str:
    """Return the line `words (id)`."""
    return " ".join([*words, f"({_escape_field(utterance_id)})"]) + "\n"


def format_ctm(recording: str, words: Iterable[Interval], confidence: float | None = None) -> str:
    """Return a line `file channel start duration word [confidence]` per word."""
    tail = "" if confidence is None else f" {confidence:.3f}"
    return "".join(
        f"{_escape_field(recording)} 1 {start:.3f} {end - start:.3f} {_escape_field(word)}{tail}\n"
        for word, start, end in words
    )


def format_textgrid(tiers: Mapping[str, Iterable[Interval]], seconds: float) -> str:
    """Return a TextGrid in Praat's long text format, with an interval tier for each name."""
    tier_items = {name: list(items) for name, items in tiers.items()}
    end_times = (end for items in tier_items.values() for _, _, end in items)
    seconds = round(max([seconds, *end_times]), 6)
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0"]
    lines += [f"xmax = {seconds}", "tiers? <exists>", f"size = {len(tier_items)}", "item []:"]
    for tier, (name, items) in enumerate(tier_items.items(), 1):
        intervals = _fill_gaps(items, seconds)
        lines += [
            f"    item [{tier}]:",
            '        class = "IntervalTier"',
            f"        name = {_quote_string(name)}",
            "        xmin = 0",
            f"        xmax = {seconds}",
            f"        intervals: size = {len(intervals)}",
        ]
        for index, (label, start, end) in enumerate(intervals, 1):
            lines += [
                f"        intervals [{index}]:",
                f"            xmin = {start}",
                f"            xmax = {end}",
                f"            text = {_quote_string(label)}",
            ]
    return "\n".join(lines) + "\n"


def _escape_field(text: str) -> str:
    """Replace field separators, parentheses and a leading comment marker with "_"."""
    return re.sub(r"[\s()]|^;", "_", text) or "_"


def _quote_string(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _fill_gaps(items: list[Interval], seconds: float) -> list[Interval]:
    """Return non-empty intervals that tile 0 to `seconds`, as Praat requires."""
    intervals = []
    position = 0.0
    for label, start, end in items:
        for text, boundary in (("", round(start, 6)), (label, round(end, 6))):
            if boundary > position:
                intervals.append((text, position, boundary))
                position = boundary
    if position < seconds or not intervals:
        intervals.append(("", position, seconds))
    return intervals
