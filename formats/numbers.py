"""English number names, from the Unicode CLDR rules in the MIT-licensed unicode-rbnf."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

#: Lowercase words in spoken order.
Reading = tuple[str, ...]

#: The largest magnitude that has a name here: 999 trillion and so on.
MAX_SPELLED_NUMBER = 10**15 - 1


def spell_number(value: int, ordinal: bool = False) -> list[Reading]:
    """Return the usual readings of `value`, the plainest first.

    105 gives "one hundred five", "one hundred and five", and both with "a hundred". 1500 also gives
    "fifteen hundred". A negative `value` starts with "minus" or "negative".
    """
    if abs(value) > MAX_SPELLED_NUMBER:
        raise ValueError(f"value {value} exceeds MAX_SPELLED_NUMBER ({MAX_SPELLED_NUMBER})")
    if value < 0:
        magnitudes = spell_number(-value, ordinal)
        return [(sign, *words) for sign in ("minus", "negative") for words in magnitudes]
    ruleset = "spellout-ordinal" if ordinal else "spellout-cardinal"
    readings = [_format_number(value, ruleset), _format_number(value, f"{ruleset}-verbose")]
    for first, *rest in list(readings):
        if first == "one" and rest:
            readings.append(("a", *rest))
            if ordinal and len(rest) == 1:
                readings.append(tuple(rest))  # "the hundredth"
    hundreds, remainder = divmod(value, 100)
    if 10 < hundreds < 100 and hundreds % 10:
        count = _format_number(hundreds, "spellout-cardinal")
        for name in (ruleset, f"{ruleset}-verbose"):
            readings.append(count + _format_number(100 + remainder, name)[1:])
    return list(dict.fromkeys(readings))


def spell_digits(digits: str) -> list[Reading]:
    """Return `digits` read one at a time, with 0 as "zero" and as "oh"."""
    names = tuple(spell_number(int(digit))[0][0] for digit in digits)
    return list(dict.fromkeys([names, tuple("oh" if name == "zero" else name for name in names)]))


@lru_cache(maxsize=4096)
def _format_number(value: int, ruleset: str) -> Reading:
    text = _load_engine().format_number(value, ruleset_names=[ruleset]).text
    return tuple(text.replace("-", " ").replace(",", " ").split())


@cache
def _load_engine() -> "RbnfEngine":
    from unicode_rbnf import RbnfEngine  # deferred: most vocabularies have no digits

    return RbnfEngine.for_language("en")
