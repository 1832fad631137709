"""Compact subgraphs of spoken English numbers, whose arcs add up to the number's value."""

import math
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import Assignment, Effect, Symbol
from dmhmm.formats.language.builder import GrammarBuilder
from dmhmm.formats.numbers import spell_number

MAX_MAGNITUDE = 999_999_999
#: Numbers below this have irregular readings ("twelve hundred"), so each one is spelled.
_MIN_COMPOSED = 10_000
_MAX_PERIOD = 10
_SCALES = ((1_000_000, "million"), (1000, "thousand"))
_NEGATIVE_WORDS = ("minus", "negative")
#: (largest magnitude of a range, largest magnitude of its decoys), ascending.
_DECOY_LIMITS = ((9, 99), (900, 999), (900_000, 999_999), (MAX_MAGNITUDE, MAX_MAGNITUDE))

#: A state of a minimal acyclic automaton: (word, increment, target) arcs, and the final increment.
_Node = tuple[tuple[tuple[str, int, int], ...], int | None]


class NumberRange(NamedTuple):
    """The integers from `first` to `last` inclusive. A slot's value is `multiplier` times that."""

    first: int
    last: int
    step: int = 1
    ordinal: bool = False
    #: The digits that may follow "point".
    tenths: tuple[int, ...] = ()
    multiplier: Decimal = Decimal(1)

    @property
    def value_count(self) -> int:
        return (self.last - self.first) // self.step + 1

    def check_limits(self) -> None:
        """Raise InputError unless the range is nonempty, within MAX_MAGNITUDE and compact."""
        if not -MAX_MAGNITUDE <= self.first <= self.last <= MAX_MAGNITUDE or self.step < 1:
            raise InputError(
                f"the range from {self.first} to {self.last} in steps of {self.step} is invalid; "
                f"expected ascending numbers within ±{MAX_MAGNITUDE:,} and a positive step"
            )
        # The last three digits repeat after this many thousands, each of which needs a subgraph.
        period = self.step // math.gcd(self.step, 1000)
        if self.value_count > _MIN_COMPOSED and period > _MAX_PERIOD:
            raise InputError(
                f"the range in steps of {self.step} has {self.value_count:,} values, over the "
                f"limit of {_MIN_COMPOSED:,} for such a step; use a step that divides 1000"
            )


def add_number_range(
    builder: GrammarBuilder,
    source: int,
    numbers: NumberRange,
    slots: tuple[str, ...],
    value_slot: str | None,
) -> int:
    """Add the readings of `numbers` from `source`, and return the state after them.

    Their words fill `slots`, and `value_slot` gets the value. Numbers outside the range are added
    as decoys: without them, the search would map such a number to the nearest one in the range.
    """
    target = builder.add_state()
    if value_slot is not None:
        source = builder.extend_path(source, Assignment(value_slot, Effect.SET, Decimal(0)))
    _NumberWriter(builder, slots, value_slot, decoy=False).add_range(source, target, numbers)
    largest = max(numbers.last, -numbers.first)
    last = next(decoy_limit for limit, decoy_limit in _DECOY_LIMITS if largest <= limit)
    decoys = numbers._replace(first=0 if numbers.ordinal else -last, last=last, step=1)
    _NumberWriter(builder, (), None, decoy=True).add_range(source, target, decoys)
    return target


class _NumberWriter(NamedTuple):
    builder: GrammarBuilder
    slots: tuple[str, ...]
    value_slot: str | None
    decoy: bool

    def add_range(self, source: int, target: int, numbers: NumberRange) -> None:
        values = range(numbers.first, numbers.last + 1, numbers.step)
        negative_count = len(range(numbers.first, min(numbers.last + 1, 0), numbers.step))
        positive, negative = values[negative_count:], values[:negative_count][::-1]
        magnitudes = range(-negative.start, -negative.stop, -negative.step)
        after_sign = self.builder.add_state()
        for word in _NEGATIVE_WORDS if negative else ():
            self._add_words(source, after_sign, (word,))
        # A fraction extends the number below it: -4.5 is in the range if -5 is.
        below = range(magnitudes.start - 1, magnitudes.stop - 1, magnitudes.step)
        for start, integers, fractional, unit in (
            (source, positive, positive[: -1 if numbers.last in positive else None], 1),
            (after_sign, magnitudes, below, -1),
        ):
            if numbers.tenths and not numbers.ordinal:
                whole = self.builder.add_state()
                self._add_integers(start, whole, fractional, unit * numbers.multiplier)
                self._add_fractions(whole, target, numbers.tenths, unit * numbers.multiplier)
            self._add_integers(start, target, integers, unit * numbers.multiplier, numbers.ordinal)

    def _add_fractions(
        self, source: int, target: int, tenths: Sequence[int], unit: Decimal
    ) -> None:
        point = self.builder.add_state()
        self._add_words(source, point, ("point",))
        self._add_spelled(point, target, tuple(tenths), unit / 10)
        if 5 in tenths:
            self._add_words(source, target, ("and", "a", "half"), unit / 2)

    def _add_integers(
        self, source: int, target: int, values: range, unit: Decimal, ordinal: bool = False
    ) -> None:
        """Add non-negative `values`. Large ones are composed as HIGH million or thousand LOW."""
        for scale, word in _SCALES:
            min_composed = scale if self.decoy else max(scale, _MIN_COMPOSED)
            smaller, values = _split_range(values, min_composed)
            highs_by_lows = defaultdict(list)
            while values:
                high = values[0] // scale
                group, values = _split_range(values, (high + 1) * scale)
                lows = range(group.start - high * scale, group.stop - high * scale, group.step)
                highs_by_lows[lows].append(high)
            for lows, highs in highs_by_lows.items():
                after_high, after_scale, before_low = (self.builder.add_state() for _ in range(3))
                self._add_spelled(source, after_high, tuple(highs), unit * scale)
                if 1 in highs:
                    self._add_words(source, after_high, ("a",), unit * scale)
                self._add_words(after_high, after_scale, (word,))
                if 0 in lows:
                    self._add_words(after_high, target, (word + "th" * ordinal,))
                for conjunction in ("and",), ():
                    self._add_words(after_scale, before_low, conjunction)
                self._add_integers(before_low, target, _split_range(lows, 1)[1], unit, ordinal)
            values = smaller
        self._add_spelled(source, target, values, unit, ordinal)

    def _add_spelled(
        self, source: int, target: int, values: Sequence[int], unit: Decimal, ordinal: bool = False
    ) -> None:
        if not values:
            return
        nodes = _build_minimal_automaton(values, ordinal)
        states = [self.builder.add_state() for _ in nodes]
        self._add_words(source, states[-1], (), unit * values[0])
        for state, (arcs, final_increment) in zip(states, nodes, strict=True):
            for word, increment, node in arcs:
                self._add_words(state, states[node], (word,), unit * increment)
            if final_increment is not None:
                self._add_words(state, target, (), unit * final_increment)

    def _add_words(
        self, source: int, target: int, words: Sequence[str], increment: Decimal = Decimal(0)
    ) -> None:
        labels: list[Symbol | Assignment | None] = [Symbol(word, self.slots) for word in words]
        if increment and self.value_slot is not None:
            labels.append(Assignment(self.value_slot, Effect.ADD, increment))
        *leading, last = labels or [None]
        for label in leading:
            self.builder.add_arc(
                source, source := self.builder.add_state(), label, decoy=self.decoy
            )
        self.builder.add_arc(source, target, last, decoy=self.decoy)


def _split_range(values: range, limit: int) -> tuple[range, range]:
    """Return the ascending `values` below `limit`, and the rest."""
    count = len(range(values.start, min(values.stop, limit), values.step))
    return values[:count], values[count:]


@lru_cache(maxsize=64)
def _build_minimal_automaton(values: Sequence[int], ordinal: bool) -> list[_Node]:
    """Return the states, start last, that read ascending `values` as increments from the first."""
    node_ids: dict[_Node, int] = {}

    def add_node(readings: list[tuple[tuple[str, ...], int]]) -> int:
        base, final_increment, suffixes = readings[0][1], None, defaultdict(list)
        for words, value in readings:
            if words:
                suffixes[words[0]].append((words[1:], value))
            elif final_increment is None:
                final_increment = value - base
        arcs = tuple((word, rest[0][1] - base, add_node(rest)) for word, rest in suffixes.items())
        return node_ids.setdefault((arcs, final_increment), len(node_ids))

    add_node([(words, value) for value in values for words in spell_number(value, ordinal=ordinal)])
    return list(node_ids)
