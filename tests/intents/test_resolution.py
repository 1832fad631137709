"""JSGF intents and values, number ranges, homophones and the intent kernels."""

import itertools
import random
import re

import numpy as np
import pytest

from dmhmm.decoder import intents
from dmhmm.decoder.compiler import enable_checks
from dmhmm.formats.errors import InputError
from dmhmm.formats.language.acceptor import attach_intents
from dmhmm.formats.numbers import spell_number
from dmhmm.formats.phrases import phrase_acceptor
from dmhmm.tools.vocabulary import read_words
from tests.intents.sentences import CompiledGrammar, compile_text, sample_sentences


@pytest.mark.parametrize(
    ("rules", "text", "slots", "values"),
    [
        ("(living room) {room=living}", "living room", {"room": "living room"}, {"room": "living"}),
        ("x {n=-2} y {On=true}", "x y", {"n": "x", "On": "y"}, {"n": -2, "On": True}),
        ("x {a=1.5; b='2'}", "x", {"a": "x", "b": "x"}, {"a": 1.5, "b": "2"}),
        ("x {a = p, q, b=r}", "x", {"a": "x", "b": "x"}, {"a": "p, q", "b": "r"}),
        ("go (fast {speed} | <NULL> {slow})", "go", {"slow": ""}, {"slow": ""}),
        ("go (fast {speed} | <NULL> {slow})", "go fast", {"speed": "fast"}, {"speed": "fast"}),
        ("<NULL> {room=all} go", "go", {}, {"room": "all"}),
        ("go [now] {when} [quietly] {quiet=true}", "go", {}, {}),
        (r"yes { {open \} }", "yes", {"{open }": "yes"}, {"{open }": "yes"}),
        ("(1 | 2) {n}", "2", {"n": "2"}, {"n": 2}),
        ("(a | b)+ {s}", "b a b", {"s": "b a b"}, {"s": "b a b"}),
        ("((a | b) {s})+", "b a", {"s": "b a"}, {"s": "b a"}),
        ("go (a | b)* {s}", "go", {}, {}),
        ("(0..9 0..9) {pin}", "one two", {"pin": "one two"}, {"pin": "one two"}),
        ("(0..99 volts | half {v=50}) {v}", "six volts", {"v": "six volts"}, {"v": 6}),
        ("(0..99 volts | half {v=50}) {v}", "half", {"v": "half"}, {"v": 50}),
        ("x [<a> {rest=1}]", "x x x", {"rest": "x x"}, {"rest": 1}),
        ("x {id=99999999999}", "x", {"id": "x"}, {"id": 99999999999}),
    ],
)
def test_jsgf_tags_give_slots_and_values(tmp_path, rules, text, slots, values):
    result = compile_text(tmp_path, "grammar", f"public <a> = {rules};").interpret(text)
    assert (result.intent, result.text, result.slots, result.values) == ("a", text, slots, values)
    assert list(map(type, result.values.values())) == [type(values[k]) for k in result.values]


def test_slot_of_a_word_depends_on_the_words_after_it(tmp_path):
    rules = "public <Far> = <n> {miles} x* miles; public <Long> = <n> {hours} x* hours; <n> = 1..9;"
    grammar = compile_text(tmp_path, "grammar", rules)
    assert grammar.get_meaning("six x x x miles") == ("Far", {"miles": 6})
    assert grammar.interpret("six x x hours").slots == {"hours": "six"}


def test_referenced_public_rule_is_the_intent(tmp_path):
    rules = "public <any> = <on> | <off> | help; public <on> = start; public <off> = stop;"
    grammar = compile_text(tmp_path, "grammar", rules)
    assert [grammar.interpret(t).intent for t in ("start", "stop", "help")] == ["on", "off", "any"]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("public <a> = x {=1};", "source:1: {=1} is not a tag"),
        ("public <a> = 0..999999999,997;", "use a step that divides 1000"),
        ("public <a> = 9..1;", "source:1: the range from 9 to 1"),
        ("public <a> = x [y]; public <b> = x y;", '"x y" is a and b'),
    ],
)
def test_read_jsgf_refuses_invalid_semantics(tmp_path, rules, message):
    with pytest.raises(InputError, match=re.escape(message)):
        compile_text(tmp_path, "grammar", rules)


def test_read_words_lists_imported_grammars(tmp_path):
    (tmp_path / "rooms.gram").write_text("grammar rooms; public <room> = hall;")
    (tmp_path / "main.gram").write_text("import <rooms.*>; public <a> = <room>;")
    paths = read_words(grammar=tmp_path / "main.gram").source_paths
    assert paths == (tmp_path / "main.gram", tmp_path / "rooms.gram")


def generate_tagged_expansion(rng, depth, names):
    """Return JSGF and a regular expression whose named groups match where a tag applies."""
    if depth == 0:
        return (rng.choice("ab"),) * 2
    (x, p), (y, q) = (generate_tagged_expansion(rng, depth - 1, names) for _ in range(2))
    name = f"g{next(names)}"
    return rng.choice(
        [
            (f"({x} {y})", p + q),
            (f"({x} | {y})", f"(?:{p}|{q})"),
            (f"([{x}] {y})", f"(?:{p})?{q}"),
            (f"(({x} | {y}) {{{name}}})", f"(?P<{name}>{p}|{q})"),
            (f"({x} (a | b)* {{{name}}})", f"{p}(?P<{name}>[ab]*)"),
        ]
    )


def test_ambiguous_grammars_select_the_same_parse_as_regular_expressions(tmp_path):
    rng, match_count = random.Random(0), 0
    for _ in range(25):
        jsgf, pattern = generate_tagged_expansion(rng, 3, itertools.count())
        grammar = compile_text(tmp_path, "grammar", f"public <s> = {jsgf} | c a b {{z}};")
        for letters in (s for n in range(1, 6) for s in itertools.product("ab", repeat=n)):
            match, result = (
                re.fullmatch(pattern, "".join(letters)),
                grammar.interpret(" ".join(letters)),
            )
            assert result.rejected == (match is None)
            if match:
                expected = {
                    name: " ".join(text) for name, text in match.groupdict().items() if text
                }
                assert result.slots == result.values == expected, jsgf
                match_count += bool(expected)
    assert match_count > 100


@pytest.mark.parametrize(
    ("token", "numbers"),
    [
        ("0..100", range(101)),
        ("-40..125", range(-40, 126)),
        ("-30..-10,4", range(-30, -9, 4)),
        ("1st..120th", range(1, 121)),
        ("950..2500,50", range(950, 2501, 50)),
        ("12345..2000500,7", range(12345, 2000501, 7)),
    ],
)
def test_number_range_resolves_every_reading_and_rejects_others(tmp_path, token, numbers):
    grammar = compile_text(tmp_path, "grammar", f"public <a> = ({token}) {{n}};")
    ordinal, rng = "st" in token, random.Random(0)
    values = [numbers[0], numbers[-1], numbers[0] - 1, numbers[-1] + numbers.step]
    values += [rng.choice(numbers) + offset for offset in (0, 0, 1) for _ in range(40)]
    for value in values:
        for words in spell_number(value, ordinal):
            expected = ("a", {"n": value}) if value in numbers else None
            assert grammar.get_meaning(" ".join(words)) == expected, words


def test_number_range_graph_is_compact_and_has_decoys(tmp_path):
    small, large = (
        compile_text(tmp_path, "grammar", f"public <a> = 0..{n};") for n in (100, 500_000)
    )
    assert len(large.graph.cells) < 4 * len(small.graph.cells)
    rejected = [
        t
        for t in sample_sentences(small.acceptor, random.Random(0), 300)
        if not small.get_meaning(t)
    ]
    assert any(text.startswith("minus") for text in rejected)
    assert any("hundred and" in text for text in rejected)


HOMOPHONES = {
    "flour": (("F", "L", "R"),),
    "flower": (("F", "L", "W", "R"), ("F", "L", "R")),
    "ice": (("I", "S"),),
    "cream": (("K", "M"),),
    "i": (("I",),),
    "scream": (("S", "K", "M"),),
}


@pytest.mark.parametrize(("first", "second"), [("flour", "flower"), ("ice cream", "i scream")])
def test_homophones_are_named_and_refused_if_intents_differ(tmp_path, caplog, first, second):
    rules = f"public <a> = add {first} now; public <b> = add {second} now | stop;"
    with pytest.raises(InputError, match="sound the same") as error:
        compile_text(tmp_path, "grammar", rules, HOMOPHONES)
    assert f'"add {first} now" (a)' in str(error.value)
    assert f'"add {second} now" (b)' in str(error.value)
    compile_text(tmp_path, "grammar", f"public <a> = add ({first} | {second}) now;", HOMOPHONES)
    assert f'"add {first} now"' in caplog.text and f'"add {second} now"' in caplog.text


def test_homophones_in_different_sentences_are_not_reported(tmp_path, caplog):
    rules = "public <a> = flour in; public <b> = flower out;"
    assert compile_text(tmp_path, "grammar", rules, HOMOPHONES).interpret("flour in").intent == "a"
    assert not caplog.text


def test_implicit_intents_warn_of_homophones(caplog):
    acceptor = phrase_acceptor(["flour", "flower"])
    names = dict(zip(acceptor.finals, ["flour", "flower"], strict=True))
    CompiledGrammar(attach_intents(acceptor, names, implicit=True), HOMOPHONES)
    assert '"flour" and "flower"' in caplog.text


COMMANDS = "public <on> = turn on (fan | lamp) {thing}; public <dim> = turn to (1..9) {level} x*;"


def resolve_words(grammar, text, extent):
    labels = np.array(grammar.get_labels(text), np.int32)
    status = intents.resolve_intent(grammar.state, labels, 1, len(labels), extent)
    result = grammar.interpreter.make_result([(label, 0, 0) for label in labels], 255, False, 0.0)
    return status, result.intent, result.values


def test_resolve_intent_handles_prefixes_and_stable_words(tmp_path):
    grammar = compile_text(tmp_path, "grammar", COMMANDS)
    partial, complete = intents.PARTIAL_SENTENCE, intents.COMPLETE_SENTENCE
    assert resolve_words(grammar, "turn", partial) == (intents.RESOLVED, None, {})
    assert resolve_words(grammar, "turn on", partial) == (intents.RESOLVED, "on", {})
    assert resolve_words(grammar, "turn on", complete) == (intents.NO_MATCH, None, {})
    assert resolve_words(grammar, "turn to six x", intents.STABLE_WORDS)[1:] == (
        "dim",
        {"level": 6},
    )
    assert resolve_words(grammar, "x x", complete) == (intents.RESOLVED, "dim", {})
    assert resolve_words(grammar, "x x", complete)[0] == intents.NO_MATCH


def test_set_intent_enabled_rejects_only_that_intent(tmp_path):
    rules = "".join(f"public <i{n}> = w{n};" for n in range(20))
    grammar = compile_text(tmp_path, "grammar", rules)
    grammar.interpreter.set_intent_enabled("i9", False)
    assert [n for n in range(20) if grammar.interpret(f"w{n}").rejected] == [9]
    assert intents.set_intent_enabled(grammar.state, -1, 0)
    grammar.interpreter.set_intent_enabled("i17", True)
    assert [n for n in range(20) if not grammar.interpret(f"w{n}").rejected] == [17]
    assert not intents.set_intent_enabled(grammar.state, 20, 0)
    with pytest.raises(InputError, match="'i20' is not an intent"):
        grammar.interpreter.set_intent_enabled("i20", True)


def test_corrupted_table_is_refused_or_stays_within_bounds(tmp_path):
    grammar, rng = compile_text(tmp_path, "grammar", COMMANDS), np.random.default_rng(0)
    symbol_count, valid_count = len(grammar.graph.symbols), 0
    with enable_checks():
        for _ in range(1500):
            table = np.frombuffer(grammar.table, np.uint8).copy()
            table[rng.integers(len(table))] = rng.choice([0, 1, 2, 3, 5, 8, 40, 128, 255])
            if not intents.is_intent_table_valid(table, len(table), symbol_count):
                continue
            valid_count += 1
            state = np.zeros(intents.get_intent_state_size(table, len(table)), np.uint8)
            intents.init_intent_state(state, table, len(table))
            for text in "turn on lamp", "turn to six x x":
                labels = np.array(grammar.get_labels(text), np.int32)
                intents.resolve_intent(state, labels, 1, len(labels), intents.COMPLETE_SENTENCE)
                assert labels.min() >= 2 and labels.max() < symbol_count + 2
    assert 100 < valid_count < 1400
