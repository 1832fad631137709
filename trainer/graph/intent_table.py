"""Minimizes a parser and encodes it as the blob's intents section."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

from dmhmm.formats.blob import intents as encoding
from dmhmm.formats.blob.intents import NO_INTENT, Array, IntentNames, Opcode, compute_starts
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import Assignment, Effect, JsonValue
from dmhmm.trainer.graph import openfst
from dmhmm.trainer.graph.automaton import STOP, Automaton, check_size
from dmhmm.trainer.graph.parser import Action, Parser

#: A longer phrase list has no intents unless it names them: the names would double its size.
MAX_IMPLICIT_INTENTS = 256
MAX_DECIMALS = 6
_MAX_NUMBER = (1 << 31) - 1
#: In the minimized automaton, the label of the arc that carries a state's intent.
_INTENT_LABEL = -1

_Operation = tuple[int, int, int]


def encode_intent_table(parser: Parser) -> bytes:
    """Return the intents section of `parser`, or b"" for over MAX_IMPLICIT_INTENTS phrases."""
    transducer = parser.transducer
    intents = _number_items(outcome.intent for outcome in transducer.finals.values())
    if transducer.implicit and len(intents) > MAX_IMPLICIT_INTENTS:
        return b""
    check_size(len(intents), encoding.MAX_INTENTS, "intents")
    encoder = _TableEncoder(parser)
    states, arcs = _minimize_parser(parser, intents, encoder)
    check_size(len(arcs), encoding.FIRST_ARC_MASK, "arcs to resolve intents")
    operations = [operations for _, operations in encoder.actions]
    for indexed in states, encoder.item_lists, encoder.action_lists, operations:
        check_size(len(indexed), encoding.MAX_INDEX, "states or actions to resolve intents")
    check_size(sum(map(len, operations)), encoding.MAX_INDEX, "assignments of slot values")
    output_labels = [*(label for label, _ in encoder.actions), 0]
    return encoding.pack_intent_table(
        encoder.get_names(tuple(intents)),
        {
            Array.STATES: states,
            Array.ARCS: arcs,
            Array.ITEM_STARTS: compute_starts(list(encoder.item_lists)),
            Array.ITEMS: list(chain(*encoder.item_lists)),
            Array.ACTION_STARTS: compute_starts(list(encoder.action_lists)),
            Array.ACTION_INDICES: list(chain(*encoder.action_lists)),
            Array.ACTIONS: np.c_[output_labels, compute_starts(operations)],
            Array.OPERATIONS: np.array(list(chain(*operations)), encoding.OPERATION_DTYPE),
        },
    )


def _number_items(items: Iterable[Hashable]) -> dict[Any, int]:
    return {item: index for index, item in enumerate(dict.fromkeys(items))}


class _TableEncoder:
    """Numbers the slots, values, actions and lists of a parser."""

    def __init__(self, parser: Parser) -> None:
        labels = (label for arcs in parser.transducer.arcs.values() for _, label in arcs)
        assignments = list(dict.fromkeys(a for a in labels if isinstance(a, Assignment)))
        self._slots = _number_items(assignment.slot for assignment in assignments)
        self._scales = _select_scales(assignments)
        listed = [self._convert_operand(assignment) for assignment in assignments]
        strings = [value for value in listed if isinstance(value, str)]
        self._values = _number_items([*strings, *(v for v in listed if isinstance(v, JsonValue))])
        self._action_ids: dict[Action, int] = {}
        self.actions: dict[tuple[int, tuple[_Operation, ...]], int] = {}
        self.item_lists: dict[tuple[int, ...], int] = {}
        self.action_lists: dict[tuple[int, ...], int] = {}

    def get_names(self, intents: tuple[str, ...]) -> IntentNames:
        values = [
            value if isinstance(value, str) else json.loads(value[0]) for value in self._values
        ]
        scales = [self._scales[slot] for slot in self._slots]
        if invalid := [s for s in (*intents, *self._slots, *values) if "\0" in str(s)]:
            raise InputError(f"a name or value contains NUL: {invalid[0]!r}; remove it")
        return IntentNames(intents, tuple(self._slots), tuple(scales), tuple(values))

    def encode_lists(self, items: Sequence[int], actions: Sequence[Action]) -> tuple[int, int]:
        """Return the indices of an arc's item list and action list."""
        action_ids = [self._encode_action(action) for action in actions]
        return _intern_list(self.item_lists, items), _intern_list(self.action_lists, action_ids)

    def _encode_action(self, action: Action) -> int:
        if action not in self._action_ids:
            operations: list[_Operation] = []
            for slot, opcode, operand in map(self._encode_assignment, action[1]):
                last_slot, last_opcode, last_operand = operations[-1] if operations else (-1, 0, 0)
                is_number = last_opcode in (Opcode.SET_NUMBER, Opcode.ADD_NUMBER)
                if opcode == Opcode.ADD_NUMBER and slot == last_slot and is_number:
                    operations[-1] = slot, last_opcode, last_operand + operand
                else:
                    operations.append((slot, opcode, operand))
            key = action[0], tuple(operations)
            self._action_ids[action] = self.actions.setdefault(key, len(self.actions))
        return self._action_ids[action]

    def _encode_assignment(self, assignment: Assignment) -> _Operation:
        slot, operand = self._slots[assignment.slot], self._convert_operand(assignment)
        is_spoken = assignment.effect is Effect.SET_SPOKEN
        if operand is None:
            return slot, Opcode.APPEND_TEXT if is_spoken else Opcode.SET_TEXT, 0
        if isinstance(operand, int):
            is_sum = assignment.effect is Effect.ADD
            return slot, Opcode.ADD_NUMBER if is_sum else Opcode.SET_NUMBER, operand
        return slot, Opcode.SET_SPOKEN if is_spoken else Opcode.SET_LISTED, self._values[operand]

    def _convert_operand(self, assignment: Assignment) -> int | str | JsonValue | None:
        """Scale a number to an int32. A constant that does not fit becomes a listed value."""
        slot, effect, operand = assignment
        if not isinstance(operand, Decimal):
            return operand
        scaled = operand * self._scales[slot]
        if scaled == int(scaled) and abs(scaled) <= _MAX_NUMBER:
            return int(scaled)
        if effect is Effect.SET:
            return JsonValue(str(operand))
        raise InputError(
            f"the numbers of slot {slot!r} need more than {MAX_DECIMALS} decimals or 31 bits; "
            "round the multiplier, or use a smaller range"
        )


def _select_scales(assignments: Iterable[Assignment]) -> dict[str, int]:
    """Return the least power of ten that makes each slot's numbers integers."""
    scales: dict[str, int] = defaultdict(lambda: 1)
    for slot, _, operand in assignments:
        if isinstance(operand, Decimal):
            decimals = -int(operand.normalize().as_tuple().exponent)
            if 0 < decimals <= MAX_DECIMALS:
                scales[slot] = max(scales[slot], 10**decimals)
    return scales


def _intern_list(lists: dict[tuple[int, ...], int], entries: Sequence[int]) -> int:
    """Return the index of `entries` in `lists`, without the repeats of the last entry."""
    length = len(entries)
    while length > 1 and entries[length - 2] == entries[-1]:
        length -= 1
    return lists.setdefault(tuple(entries[:length]), len(lists))


def _find_state_intents(parser: Parser, intents: dict[str, int]) -> list[int]:
    """Return each state's own intent if it is final, or else the only one that it can reach."""
    sources = defaultdict(list)
    for source, arcs in enumerate(parser.arcs):
        for arc in arcs.values():
            sources[arc.target].append(source)
    own = {state: intents[final.outcome.intent] for state, final in parser.finals.items()}
    reachable, pending = dict(own), list(own)
    while pending:
        state = pending.pop()
        for source in sources[state]:
            if reachable.get(source) not in (reachable[state], NO_INTENT):
                reachable[source] = NO_INTENT if source in reachable else reachable[state]
                pending.append(source)
    reachable |= own
    return [reachable.get(state, NO_INTENT) for state in range(len(parser.arcs))]


def _minimize_parser(
    parser: Parser, intents: dict[str, int], encoder: _TableEncoder
) -> tuple[list[int], list[tuple[int, ...]]]:
    """Return the STATES and ARCS arrays, after merging the states that behave alike."""
    symbols: dict[tuple[int, int, int], int] = {}
    sink = len(parser.arcs)
    rows = [(sink, sink + 1, STOP)]

    def add_row(source: int, target: int, key: tuple[int, int, int]) -> None:
        rows.append((source, target, STOP + 1 + symbols.setdefault(key, len(symbols))))

    for state, intent in enumerate(_find_state_intents(parser, intents)):
        add_row(state, sink, (_INTENT_LABEL, intent, 0))
        for label, arc in parser.arcs[state].items():
            add_row(state, arc.target, (label, *encoder.encode_lists(arc.items, arc.actions)))
        if final := parser.finals.get(state):
            lists = encoder.encode_lists([final.item], [(0, final.assignments)])
            add_row(state, sink, (encoding.FINAL_LABEL, *lists))
    if (
        len(intents) == 1
        and list(encoder.actions) == [(0, ())]
        and not parser.transducer.has_decoys
    ):
        return [0], []

    sources, targets, row_symbols = np.array(rows).T
    minimal = openfst.minimize_automaton(
        Automaton(sources, targets, row_symbols, np.zeros(len(rows)))
    )
    minimal = minimal.select_arcs(minimal.symbols != STOP)
    keys = list(symbols)
    numbers = _number_items(np.unique(minimal.sources).tolist())
    states: list[int] = []
    arcs: list[tuple[int, ...]] = []
    for _, (label, first, second), target in sorted(
        (source, keys[symbol - STOP - 1], target)
        for source, target, symbol in np.c_[
            minimal.sources, minimal.targets, minimal.symbols
        ].tolist()
    ):
        if label == _INTENT_LABEL:
            states.append(first + 1 << encoding.INTENT_SHIFT | len(arcs))
        else:
            arcs.append((label, numbers.get(target, 0), first, second))
    return [*states, len(arcs)], arcs
