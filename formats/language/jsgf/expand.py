"""Expand linked JSGF rules into an acceptor, with each public rule as an intent."""

import math
import re

from dmhmm.formats.errors import InputError
from dmhmm.formats.language import digraph
from dmhmm.formats.language.acceptor import Assignment, Effect, Symbol, WordAcceptor
from dmhmm.formats.language.builder import (
    MAX_EXPANDED_NODES,
    START,
    GrammarBuilder,
    format_size_error,
    make_assignment,
)
from dmhmm.formats.language.jsgf import syntax
from dmhmm.formats.language.jsgf.link import MAX_NESTING, LinkedGrammar
from dmhmm.formats.language.jsgf.syntax import BINARY_CHOICE_COST, Expansion, Rule
from dmhmm.formats.language.ranges import NumberRange, add_number_range

#: The phrases under a tag become listed values if they have at most this many words in all.
MAX_LISTED_WORDS = 4096
_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,8})")

#: The slots that a word fills, and those of them whose value is their spoken words.
_Scope = tuple[tuple[str, ...], tuple[str, ...]]
#: A sequence of words, ranges and tagged expansions, each with its rule, and the sequence's cost.
_Phrase = tuple[tuple[tuple[Expansion, Rule], ...], float]


def expand_grammar(grammar: LinkedGrammar) -> WordAcceptor:
    acceptor = _RuleExpander(grammar).expand_rules().build_acceptor(grammar.source_paths)
    if not any(arc.symbol for arc in acceptor.arcs):
        raise InputError(
            f"{grammar.path}: the grammar accepts no words; "
            "look for <VOID>, or a recursive rule with no base case"
        )
    return acceptor


def _rank_active_rules(grammar: LinkedGrammar) -> list[int]:
    """Return how many other active rules each one reaches, so that the most specific one wins."""
    rules = dict.fromkeys([*grammar.active, *grammar.targets.values()])
    rules |= dict.fromkeys(caller for caller, _ in grammar.targets)
    indices = {rule: index for index, rule in enumerate(rules)}
    edges = [(indices[caller], indices[callee]) for (caller, _), callee in grammar.targets.items()]
    referenced = {callee for _, callee in edges if callee < len(grammar.active)}
    ranks = [0] * len(grammar.active)
    for callee in referenced:
        reversed_edges = [edge[::-1] for edge in edges]
        for caller in digraph.find_reachable_nodes(reversed_edges, callee) - {callee}:
            if caller < len(ranks):
                ranks[caller] += 1
    return ranks


class _RuleExpander:
    """Inlines references. A rule is instantiated once per (successor state, scope).

    A tail reference has the same successor as its rule, so right recursion becomes a loop.
    """

    def __init__(self, grammar: LinkedGrammar) -> None:
        self._grammar, self._builder = grammar, GrammarBuilder(grammar.path)
        self._entries: dict[tuple[Rule, int, _Scope], int] = {}
        self._phrases: dict[tuple[int, Rule], list[_Phrase] | None] = {}
        self._worklist: list[tuple[Expansion, Rule, int, int, _Scope]] = []

    def expand_rules(self) -> GrammarBuilder:
        active = self._grammar.active
        for rule, rank in zip(active, _rank_active_rules(self._grammar), strict=True):
            final = self._builder.add_final_state(rule.name, rank)
            self._enter_rule(rule, START, final, ((), ()), math.log(len(active)))
        for item in self._worklist:  # grows during iteration
            if len(self._worklist) > MAX_EXPANDED_NODES:
                raise format_size_error(self._grammar.path)
            self._expand_node(*item)
        return self._builder

    def _enter_rule(self, rule: Rule, source: int, target: int, scope: _Scope, cost: float) -> None:
        if (rule, target, scope) not in self._entries:
            self._entries[rule, target, scope] = entry = self._builder.add_state()
            self._worklist.append((rule.body, rule, entry, target, scope))
        self._builder.add_arc(source, self._entries[rule, target, scope], None, cost)

    def _expand_node(
        self, node: Expansion, rule: Rule, source: int, target: int, scope: _Scope
    ) -> None:
        """Add the arcs of `node`, the only arcs that leave `source`, in order of priority."""
        builder, worklist = self._builder, self._worklist
        match node:
            case str():
                builder.add_arc(self._mark_text(source, scope), target, Symbol(node, scope[0]))
            case NumberRange():
                self._add_range(node, self._mark_text(source, scope), target, scope, None)
            case syntax.Reference(name):
                self._enter_rule(self._grammar.targets[rule, name], source, target, scope, 0.0)
            case syntax.Concatenation(()):
                builder.add_arc(source, target)
            case syntax.Concatenation(parts):
                for part in parts[:-1]:
                    worklist.append((part, rule, source, source := builder.add_state(), scope))
                worklist.append((parts[-1], rule, source, target, scope))
            case syntax.Alternation(branches):
                for body, cost in branches:
                    start = builder.extend_path(source, None, cost=cost)
                    worklist.append((body, rule, start, target, scope))
            case syntax.Repeat(body):
                loop_start, loop_end = builder.extend_path(source, None), builder.add_state()
                worklist.append((body, rule, loop_start, loop_end, scope))
                for state in (loop_start, target):
                    builder.add_arc(loop_end, state, None, BINARY_CHOICE_COST)
            case syntax.Tagged():
                self._expand_tagged(node, rule, source, target, scope)

    def _expand_tagged(
        self, node: syntax.Tagged, rule: Rule, source: int, target: int, scope: _Scope
    ) -> None:
        (body, slot, assignment), (slots, text_slots) = node, scope
        if len(slots) >= MAX_NESTING:
            raise InputError(f"{self._grammar.path}: tag depth exceeds the limit {MAX_NESTING}")
        slots = slots if slot in slots else (*slots, slot)
        text_scope = slots, text_slots if slot in text_slots else (*text_slots, slot)
        if assignment is not None:
            start, end = self._builder.add_state(), self._builder.add_state()
            # A rule that ends in a tagged reference to itself must keep its successor state.
            if self._list_phrases(body, rule, 0) is None:
                self._builder.add_arc(source, start, assignment)
                end = target
            else:
                self._builder.add_arc(source, start)
                self._builder.add_arc(end, target, assignment)
            self._worklist.append((body, rule, start, end, (slots, text_slots)))
        elif (phrases := self._list_phrases(body, rule, 0)) is None:
            self._worklist.append((body, rule, source, target, text_scope))
        else:
            for parts, cost in phrases:
                start = self._builder.extend_path(source, None, cost=cost)
                self._add_phrase(parts, slot, start, target, (slots, text_slots), text_scope)

    def _add_phrase(
        self,
        parts: tuple[tuple[Expansion, Rule], ...],
        slot: str,
        source: int,
        target: int,
        scope: _Scope,
        text_scope: _Scope,
    ) -> None:
        """Give `slot` the phrase's only number, or else its words as a listed value or as text."""
        words = [part for part, _ in parts if isinstance(part, str)]
        has_one_range = sum(isinstance(part, NumberRange) for part, _ in parts) == 1
        if len(words) == len(parts) and words:
            text = " ".join(words)
            assignment = Assignment(slot, Effect.SET_SPOKEN, text)
            if _INTEGER.fullmatch(text):
                assignment = make_assignment(slot, int(text))
            self._builder.add_arc(end := self._builder.add_state(), target, assignment)
            target = end
        elif not has_one_range:
            scope = text_scope
        for index, (part, rule) in enumerate(parts, 1):
            end = target if index == len(parts) else self._builder.add_state()
            if has_one_range and isinstance(part, NumberRange):
                self._add_range(part, self._mark_text(source, scope), end, scope, slot)
            else:
                self._worklist.append((part, rule, source, end, scope))
            source = end
        if not parts:
            self._builder.add_arc(source, target)

    def _add_range(
        self, numbers: NumberRange, source: int, target: int, scope: _Scope, slot: str | None
    ) -> None:
        start = self._builder.extend_path(source, None, cost=math.log(numbers.value_count))
        self._builder.add_arc(
            add_number_range(self._builder, start, numbers, scope[0], slot), target
        )

    def _mark_text(self, source: int, scope: _Scope) -> int:
        marks = [Assignment(slot, Effect.SET_SPOKEN) for slot in scope[1]]
        return self._builder.extend_path(source, *marks)

    def _list_phrases(self, node: Expansion, rule: Rule, depth: int) -> list[_Phrase] | None:
        """Return the phrases of `node`, or None if they exceed MAX_LISTED_WORDS or are infinite."""
        if (key := (id(node), rule)) not in self._phrases:
            self._phrases[key] = None  # the result of a recursive reference
            if depth < MAX_NESTING:
                self._phrases[key] = self._collect_phrases(node, rule, depth + 1)
        return self._phrases[key]

    def _collect_phrases(self, node: Expansion, rule: Rule, depth: int) -> list[_Phrase] | None:
        phrases: list[_Phrase] = [(((node, rule),), 0.0)]
        match node:
            case syntax.Reference(name):
                callee = self._grammar.targets[rule, name]
                return self._list_phrases(callee.body, callee, depth)
            case syntax.Repeat():
                return None
            case syntax.Tagged(body):
                return None if self._list_phrases(body, rule, depth) is None else phrases
            case syntax.Concatenation(parts):
                phrases = [((), 0.0)]
                for part in parts:
                    tails = self._list_phrases(part, rule, depth)
                    if tails is None or len(phrases) * len(tails) > MAX_LISTED_WORDS:
                        return None
                    phrases = [(a + b, cost + extra) for a, cost in phrases for b, extra in tails]
                    if _count_words(phrases) > MAX_LISTED_WORDS:
                        return None
            case syntax.Alternation(branches):
                phrases = []
                for body, cost in branches:
                    options = self._list_phrases(body, rule, depth)
                    if options is None or len(phrases) > MAX_LISTED_WORDS:
                        return None
                    phrases += [(sequence, cost + extra) for sequence, extra in options]
        return phrases if _count_words(phrases) <= MAX_LISTED_WORDS else None


def _count_words(phrases: list[_Phrase]) -> int:
    return sum(len(parts) for parts, _ in phrases)
