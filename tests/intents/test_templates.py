"""Home Assistant templates against hassil's own matcher, and Rhino contexts."""

import random
import re
from pathlib import Path

import hassil
import pytest
import yaml

from dmhmm.formats.errors import InputError
from dmhmm.formats.language.intents import read_intents
from tests.formats.test_parser_fuzz import CASES, mutate_text
from tests.intents.sentences import CompiledGrammar, compile_text, sample_sentences

DATA = Path(__file__).parent / "data"
FEATURES = """
language: en
skip_words: [please, I want]
expansion_rules: {thing: "[the|my] {thing}[s]", warm: "(warm|heat)[er]"}
intents:
  Move:
    data:
      - sentences: ["move (<thing>;to {room:goal};[very] slow[ly])"]
        slots: {speed: 1, goal: nowhere, flags: [a, 2], safe: true}
      - sentences: ["send it from {room:origin} (up|down)stairs"]
        lists: {room: {values: [hall, {in: "(b|sh)ed"}]}}
        slots: {origin: unknown}
  Heat:
    data:
      - sentences: ["<warm> [it] to {degrees} degree[s]", "<warm> level {level}"]
        expansion_rules: {warm: "un(freeze|chill)"}
  Dim:
    data:
      - sentences: ["dim {fraction}", "dim by {0..50,10:step} {@thing}"]
  Want:
    data:
      - sentences: ["[I want] tea"]
  Ring:
    data:
      - sentences: ["ring [the] {thing} [loud|hard]"]
        requires_context: {kind: {value: metal, slot: material}}
        required_keywords: [loud]
      - sentences: ["tap {thing}"]
        excludes_context: {kind: metal}
lists:
  thing:
    values:
      - {in: "bell", out: 7, context: {kind: metal}}
      - {in: "[wooden] chair", out: {legs: 4}, context: {kind: wood}}
      - lamp
  room: {values: [Kitchen, {in: "living[ ]room", out: living}]}
  degrees: {range: {from: -20, to: 40, fractions: halves}}
  level: {values: [{in: max, out: 2.5}, {in: "off", out: false}]}
  fraction: {range: {from: 0, to: 100, step: 5, multiplier: 0.01}}
"""


def recognize_with_hassil(text, templates):
    """Return hassil's (intent, values), after rewriting the number variants that it lacks."""
    text = re.sub(r"\ba (hundred|thousand)", r"one \1", text).replace("negative", "minus")
    result = hassil.recognize(text.replace("and a half", "point five"), templates)
    return result and (result.intent.name, {k: e.value for k, e in result.entities.items()})


@pytest.mark.parametrize(
    "source", [FEATURES, (DATA / "home.yaml").read_text()], ids=["all", "home"]
)
def test_sampled_sentences_match_hassil(tmp_path, source):
    grammar = compile_text(tmp_path, "intents", source)
    templates, seen = hassil.Intents.from_dict(yaml.safe_load(source)), set()
    for text in sample_sentences(grammar.acceptor, random.Random(0), 1500):
        meaning, expected = grammar.get_meaning(text), recognize_with_hassil(text, templates)
        if expected and expected[1].get("degrees") == 40.5:  # hassil exceeds the range's `to`
            expected = None
        if expected and "fraction" in expected[1]:
            expected[1]["fraction"] = pytest.approx(expected[1]["fraction"])
        assert meaning == expected, text
        seen.add(meaning and meaning[0])
    assert seen == {None, *templates.intents}  # None: out-of-range numbers


def test_sentences_that_hassil_generates_are_accepted(tmp_path):
    grammar = compile_text(tmp_path, "intents", FEATURES)
    templates = hassil.Intents.from_dict(yaml.safe_load(FEATURES))
    texts = {
        " ".join(text.split())
        for _, text in hassil.sample_intents(templates, intent_names={"Move", "Want"})
    }
    assert len(texts) > 500
    for text in sorted(texts)[::7]:
        assert grammar.get_meaning(text) == recognize_with_hassil(text, templates), text


def test_slots_hold_the_spoken_words_and_names_keep_their_case(tmp_path):
    grammar = compile_text(tmp_path, "intents", FEATURES.replace("goal", "goalRoom"))
    result = grammar.interpret("please move to living room my wooden chairs slowly")
    assert result.slots == {"goalRoom": "living room", "thing": "wooden chairs"}
    assert result.values["goalRoom"] == "living"
    assert grammar.names.intents == ("Move", "Heat", "Dim", "Want", "Ring")


def make_templates(sentences, extra=""):
    blocks = {name: {"data": [{"sentences": [text]}]} for name, text in sentences.items()}
    return yaml.safe_dump({"intents": blocks}, sort_keys=False) + extra


def test_number_suffix_selects_ordinals_and_units(tmp_path):
    sentences = {"A": "floor {1..31:n}(st|nd|rd|th)", "B": "wait {1..9:n}-minute", "C": "{1..9:n}°"}
    grammar = compile_text(tmp_path, "intents", make_templates(sentences))
    assert grammar.get_meaning("floor twenty third") == ("A", {"n": 23})
    assert grammar.get_meaning("floor fortieth") is None
    assert grammar.get_meaning("wait five minute") == ("B", {"n": 5})
    assert grammar.get_meaning("two degrees") == ("C", {"n": 2})


def test_literal_words_take_priority_over_skip_words(tmp_path):
    sentences = {"Short": "tea", "Leading": "please tea", "Trailing": "tea please"}
    grammar = compile_text(tmp_path, "intents", make_templates(sentences, "skip_words: [please]"))
    for intent, text in sentences.items():
        assert grammar.get_meaning(text) == (intent, {})


def test_intents_that_share_words_share_the_graph(tmp_path):
    units = {"Hours": "hours", "Minutes": "minutes", "Seconds": "seconds"}
    split = {intent: f"wait {{1..99:{unit}}} {unit}" for intent, unit in units.items()}
    merged = {"Wait": "wait {1..99:n} (hours|minutes|seconds)"}
    graphs = [compile_text(tmp_path, "intents", make_templates(s)).graph for s in (split, merged)]
    assert len(graphs[0].cells) == len(graphs[1].cells)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            make_templates({"A": "play {song}"}, "lists: {song: {wildcard: true}}"),
            "song is a wildcard",
        ),
        (
            make_templates({"A": "open {name}"}),
            "source:5: A: 'open {name}': list or slot type name is not",
        ),
        (make_templates({"A": "<colr>"}, "expansion_rules: {color: x}"), "did you mean color"),
        (make_templates({"A": "<a>"}, "expansion_rules: {a: x <a>}"), "refers to itself"),
        (make_templates({"A": "(a|b"}), "unbalanced"),
        (make_templates({"A": "{9..1:n}"}), "from 9 to 1"),
        (make_templates({"A": "{1..9:n}"}, "language: de"), "only spelled in English"),
        (make_templates({"A": ";".join("abcdefghi")}), "over 8 items"),
        (make_templates({"A": "go [now]", "B": "go"}), '"go" is A and B'),
        (make_templates({"A": "x"}, "settings: {ignore_whitespace: true}"), "ignore_whitespace"),
        (make_templates({"A": "{a}"}, "lists: {a: {values: [on]}}"), "a: Expected .* in quotes"),
        (
            "intents: {A: {data: [{sentences: [x], requires_context: {area: {slot: true}}}]}}",
            "`area`",
        ),
        ("intents: {A: {data: [{sentences: [x], slot: {a: 1}}]}}", "unknown field `slot`"),
        ("intents:\n  A: {data: []}\n  A: {data: []}", "source:3: A is also on line 2"),
        ("intents:\n  A: [x] y", "source:2: invalid YAML"),
        ("intents: {}", "there is no sentence"),
        ("", "expected a top-level key"),
        ("- a", "expected a top-level key"),
        ("context: {expressions: {a: [go $room]}}", r"unexpected \$ in 'go \$room'"),
        ("context: {expressions: {a: ['go $pv.Date:d']}}", "pv.Date is not defined"),
        ("context: {expressions: {a: ['go (now']}}", r"'go \(now' has unbalanced"),
    ],
)
def test_read_intents_names_what_it_cannot_use(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        compile_text(tmp_path, "intents", text)


RHINO = """
context:
  expressions:
    setLight:
      - "(@polite) [turn, switch] $state:newState (the, all the) lights"
      - "dim to $pv.Percent:level"
    pick:
      - "row $pv.Alphabetic:row seat $pv.TwoDigitInteger:seat"
      - "the $pv.SingleDigitOrdinal:rank [key $pv.Alphanumeric:key, one]"
      - "day $pv.TwoDigitOrdinal:day hour $pv.SingleDigitInteger:hour"
  slots:
    state: [on, off]
  macros:
    polite: [please, would you (kindly)]
"""


def test_rhino_context_gives_intents_and_values(tmp_path):
    grammar = compile_text(tmp_path, "intents", RHINO)
    expected = {
        "would you kindly switch off all the lights": ("setLight", {"newState": "off"}),
        "turn on lights": ("setLight", {"newState": "on"}),
        "dim to a hundred percent": ("setLight", {"level": 100}),
        "dim to a hundred and fifty percent": None,
        "dim to fifty": None,
        "row q seat forty two": ("pick", {"row": "q", "seat": 42}),
        "the third key seven": ("pick", {"rank": 3, "key": "7"}),
        "the ninth one": ("pick", {"rank": 9}),
        "the tenth one": None,
        "day twenty first hour zero": ("pick", {"day": 21, "hour": 0}),
    }
    assert {text: grammar.get_meaning(text) for text in expected} == expected


def test_rhino_context_may_have_empty_sections(tmp_path):
    text = "context:\n  expressions:\n    go:\n      - go\n  slots: {}\n  macros:\n"
    assert compile_text(tmp_path, "intents", text).get_meaning("go") == ("go", {})


def test_coffee_context_has_the_sentences_and_values_of_the_jsgf_grammar(corpora):
    from dmhmm.formats.language.jsgf import read_jsgf

    rhino = CompiledGrammar(read_intents(DATA / "coffee.yaml"))
    jsgf = CompiledGrammar(read_jsgf(corpora / "barista" / "barista.gram"))
    for grammar in rhino, jsgf:
        for text in sample_sentences(grammar.acceptor, random.Random(0), 200):
            first, second = rhino.interpret(text), jsgf.interpret(text)
            assert first.values == second.values == first.slots == second.slots != {}


@pytest.mark.parametrize("source", [FEATURES, RHINO], ids=["home_assistant", "rhino"])
def test_read_intents_raises_only_input_error_on_mutated_text(tmp_path, source):
    rng, path, rejected_count = random.Random(0), tmp_path / "a.yaml", 0
    for _ in range(CASES // 4):
        path.write_bytes(mutate_text(source, rng).encode())
        try:
            read_intents(path)
        except InputError as error:
            assert str(path) in str(error)
            rejected_count += 1
    assert rejected_count > 0
