"""The weighted word acceptor that grammars, phrase lists and n-gram models are parsed into."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple


class Symbol(NamedTuple):
    """A word in its source spelling, and the names of the slots that it fills on this arc."""

    word: str
    slots: tuple[str, ...] = ()


class Arc(NamedTuple):
    """A transition with cost -ln(p). An arc whose `symbol` is None is an epsilon arc."""

    source: int
    target: int
    symbol: Symbol | None
    cost: float


class Effect(Enum):
    """What an `Assignment` does to its slot."""

    #: Replace the value. An operand of None stands for the slot's spoken words.
    SET = auto()
    #: Add to the number.
    ADD = auto()
    #: Set the value to the slot's spoken words, given as the operand if they are known.
    #: It does not replace the value of another effect.
    SET_SPOKEN = auto()


class Assignment(NamedTuple):
    """An update of a slot's value. `operand` is a Decimal, a string, a `JsonValue` or None."""

    slot: str
    effect: Effect
    operand: Any = None


class JsonValue(NamedTuple):
    """A value that is neither a number nor a string, as JSON text."""

    text: str


#: The rank of a parse that ends in skip words. Such parses may have different intents.
FALLBACK_RANK = 1 << 30


class Outcome(NamedTuple):
    """A final state's intent. Of several parses of one sentence, the lowest `rank` is selected."""

    intent: str
    rank: int = 0


@dataclass(frozen=True)
class Transducer:
    """The meaning of each sentence. The start state is 0, and epsilon cycles are allowed."""

    #: Each state's (target, label) arcs in order of priority. A label of None is an epsilon.
    arcs: Mapping[int, list[tuple[int, Symbol | Assignment | None]]]
    #: In the order of the intents' indices.
    finals: Mapping[int, Outcome]
    #: Whether the intents are named after their phrases, and not by the user.
    implicit: bool = False
    #: The state after leading skip words. Only sentences from it can have conflicting intents.
    literal_start: int = 0
    #: Whether the acceptor has sentences that the transducer lacks.
    has_decoys: bool = False


@dataclass(frozen=True)
class WordAcceptor:
    """A weighted acceptor over words with start state 0. `finals` maps states to final costs."""

    arcs: list[Arc]
    finals: dict[int, float]
    #: True for grammars and phrase lists, which define a closed language. False for an n-gram
    #: model, whose epsilon arcs are backoff arcs.
    closed: bool
    #: The intents and values. An accepted sentence that it lacks is recognized, then rejected.
    transducer: Transducer | None = None
    #: The files that were read, including imported grammars.
    source_paths: tuple[Path, ...] = ()
    #: False if all costs are 0, and the words that can follow any prefix are equally probable.
    weighted: bool = True


def attach_intents(
    acceptor: WordAcceptor, intents: Mapping[int, str], *, implicit: bool = False
) -> WordAcceptor:
    """Return `acceptor` with an intent for each final state, numbered in the order of `intents`.

    `implicit` intents are named after their phrases, so that homophones are not an error.
    """
    arcs: dict[int, list[tuple[int, Symbol | Assignment | None]]] = {}
    for source, target, symbol, _ in acceptor.arcs:
        arcs.setdefault(source, []).append((target, symbol))
    finals = {state: Outcome(intent) for state, intent in intents.items()}
    return replace(acceptor, transducer=Transducer(arcs, finals, implicit))
