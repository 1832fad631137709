import random
import re
from graphlib import TopologicalSorter

import pytest

from dmhmm.formats.errors import InputError
from dmhmm.formats.language.jsgf import read_jsgf
from tests.formats.language.acceptor_paths import (
    enumerate_sentences,
    enumerate_symbol_paths,
    list_word_sequences,
)


def read_rules(tmp_path, rules, header="#JSGF V1.0;\ngrammar main;\n"):
    (tmp_path / "main.gram").write_bytes((header + rules).encode())
    return read_jsgf(tmp_path / "main.gram")


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("public <a> = open (red | blue) door | cancel;", "open red door,open blue door,cancel"),
        ("public <l> = <i> | <i> and <l>; <i> = x;", "x,x and x"),
        ("public <a> = x [<b>]; <b> = y [<a>] <NULL>;", "x,x y,x y x"),
        ("public <a> = <b> z; <b> = x <b> | y;", "y z,x y z"),
        ("public <a> = ([please])* go;", "go,please go,please please go"),
        ("public <a> = (<NULL>)* (<NULL>+)* go <VOID>*;", "go"),
        ("public <a> = x <NULL> | y <VOID> | <VOID> z;", "x"),
        ("public <a> = /2/A/C | /1/ 1/2 km/h;", "A/C,1/2 km/h"),
        ("public <a> = x y+;", "x y,x y y"),
        ('public <a> = "New York" | "c++" | “a b”;', "New York,c++,a b"),
        ("/** doc\n * @x <y> */ public <a> = x // | y;\n | /* z | */ w;", "x,w"),
        ("public <a> = x; public <b> = y; <c> = z;", "x,y"),
        ("public <a> = public | grammar import;", "public,grammar import"),
        ("public <a> = <main.b>; <b> = Hello, you!;", "Hello you"),
        ("public <действие> = включи [свет];", "включи,включи свет"),
    ],
)
def test_read_jsgf_accepts_expected_sentences(tmp_path, rules, expected):
    acceptor = read_rules(tmp_path, rules)
    assert acceptor.closed
    assert set(enumerate_sentences(acceptor, 3)) == set(expected.split(","))


@pytest.mark.parametrize(
    "header", ["", "\ufeff#JSGF v1.0 UTF-8 en;\r\ngrammar a.b;\r\n", "//\n#JSGF V1.0\n"]
)
def test_read_jsgf_accepts_header_variants(tmp_path, header):
    assert enumerate_sentences(read_rules(tmp_path, "public <a> =\r\n\tgo;\r\n", header)) == {
        "go": 1.0
    }


def test_read_jsgf_normalizes_weights_per_alternation(tmp_path):
    acceptor = read_rules(
        tmp_path, "public <a> = /10/ go+ | / 2.5e1 / stop | /0/ no | /5f/ (/1/ a | /3/ b);"
    )
    expected = {"go": 1 / 8, "go go": 1 / 16, "stop": 5 / 8, "a": 1 / 32, "b": 3 / 32}
    assert enumerate_sentences(acceptor, 2) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("public <a> = to <x> {name} now; <x> = p q;", [[], ["name"], ["name"], []]),
        ("public <a> = (a b) {name} c d { other };", [["name"], ["name"], [], ["other"]]),
        ("public <a> = (a b {in}) {out} c {x}{y\\}};", [["out"], ["out", "in"], ["y}", "x"]]),
        ("public <a> = <n> {from} <n> {to}; <n> = one;", [["from"], ["to"]]),
    ],
)
def test_read_jsgf_assigns_slots_to_tagged_words(tmp_path, rules, expected):
    [path] = enumerate_symbol_paths(read_rules(tmp_path, rules), 4)
    assert [list(symbol.slots) for symbol in path] == expected


def test_read_jsgf_terminates_on_tagged_recursion(tmp_path):
    paths = enumerate_symbol_paths(read_rules(tmp_path, "public <a> = x [<a> {rest}];"), 3)
    assert [symbol.slots for symbol in max(paths, key=len)] == [(), ("rest",), ("rest",)]


@pytest.fixture
def import_directory(tmp_path):
    (tmp_path / "com").mkdir()
    (tmp_path / "com" / "n.gram").write_text(
        "grammar com.n; import <main.*>; public <v> = <own> [<a>]; <own> = one;"
    )
    (tmp_path / "c.jsgf").write_text("grammar c; public <v> = red; public <w> = blue;")
    return tmp_path


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("import <c.v>; public <a> = <v>;", {"red"}),
        ("import <c.*>; public <a> = <v> <w>; <v> = mine;", {"mine blue"}),
        (
            "import <c.*>; import <com.n.v>; public <a> = <c.v> | <n.v>;",
            {"red", "one", "one red", "one one"},
        ),
        ("public <a> = <c.w>;", {"blue"}),
    ],
)
def test_read_jsgf_resolves_imports(import_directory, rules, expected):
    assert set(enumerate_sentences(read_rules(import_directory, rules), 2)) == expected


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("public <a> = <a> x | x;", "recursion.*gram:3: <a> has a non-tail reference to <a>"),
        (
            "public <a> = x <b> y | z;\n<b> = <a>;",
            "gram:3: <a> has a non-tail reference to <b>, which leads",
        ),
        ("public <a> = x <a>* | y;", "recursion"),
        ("public <a> = x <a>;", "accepts no words"),
        ("public <a> = <colur>\n<b>; <colour> = x;", "gram:3: .*mean <colour>.*gram:4: <b> is not"),
        ("<a> = x;", "no rule is public"),
        ("public <a> = x;\n<a> = y;", "gram:4: <a> is also on line 3"),
        ("public <a> = x\n<b> = y;", "gram:4: unexpected '='; end the statement before it"),
        ("public <a> = x", "end of the file; end the statement"),
        ("public <a> = (x | y;", r"close the bracket before it with '\)'"),
        ("public <a> = [x | y;", r"close the bracket before it with '\]'"),
        ("public <a> = x);", "closes no bracket"),
        ("public <a> = x | ;", "<NULL> stands for nothing"),
        ("public <a> = x {slot;", "unexpected '{'; close it"),
        ("public <a> = /2/ x | y;", "gram:3: give every alternative"),
        ("public <a> = /-1/ x | /1/ y;", "/-1/ is not a weight"),
        ("public <a> = /0/ x | /0/ y;", "all these weights are 0"),
        ("import <gone.*>; public <a> = x;", "gram:3: .*needs gone.gram"),
        ("import <com.n.own>; public <a> = x;", "no public rule <own>"),
        ("import <c.*>; import <com.n.*>; public <a> = <v>;", "several grammars"),
    ],
)
def test_read_jsgf_reports_invalid_input(import_directory, rules, message):
    with pytest.raises(InputError, match="(?s)" + message):
        read_rules(import_directory, rules)


def test_read_jsgf_rejects_exponential_expansion(tmp_path):
    rules = "".join(f"<r{n}> = <r{n + 1}> <r{n + 1}>;" for n in range(60))
    with pytest.raises(InputError, match="500,000 parts, the limit"):
        read_rules(tmp_path, f"public {rules} <r60> = x;")


def test_read_jsgf_limits_nesting_but_not_reference_chains(tmp_path):
    with pytest.raises(InputError, match="<a> nests more than 200 deep"):
        read_rules(tmp_path, f"public <a> = {'[x ' * 5000}{']' * 5000};")
    chain = "".join(f"<r{n}> = <r{n + 1}>;" for n in range(3000))
    assert enumerate_sentences(read_rules(tmp_path, f"public {chain} <r3000> = x;")) == {"x": 1.0}


def generate_expansion(rng, depth):
    """Return the same language as JSGF and as a regular expression."""
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([("a", "a"), ("b", "b"), ("c", "c"), ("<NULL>", ""), ("<VOID>", "z")])
    (x, p), (y, q) = generate_expansion(rng, depth - 1), generate_expansion(rng, depth - 1)
    return rng.choice(
        [
            (f"{x} {y}", p + q),
            (f"{x} {y}", p + q),
            (f"({x} | {y})", f"(?:{p}|{q})"),
            (f"[{x} | {y}]", f"(?:{p}|{q})?"),
            (f"({x})*", f"(?:{p})*"),
            (f"({x} {y})+", f"(?:{p}{q})+"),
        ]
    )


def test_read_jsgf_matches_regular_expressions_on_random_grammars(tmp_path):
    rng = random.Random(0)
    for _ in range(150):
        jsgf, pattern = generate_expansion(rng, 3)
        acceptor = read_rules(tmp_path, f"public <a> = {jsgf} | a b;")
        expected = {
            " ".join(s)
            for s in list_word_sequences("abc", 4)
            if re.fullmatch(f"{pattern}|ab", "".join(s))
        }
        assert set(enumerate_sentences(acceptor, 4)) == expected, jsgf
        epsilon_graph = TopologicalSorter()
        for arc in acceptor.arcs:
            if not arc.symbol:
                epsilon_graph.add(arc.target, arc.source)
        epsilon_graph.prepare()  # raises on a cycle


def test_read_jsgf_finds_barista_slots(corpora):
    acceptor = read_jsgf(corpora / "barista" / "barista.gram")
    assert "brew a small latte" in enumerate_sentences(acceptor, 4)
    slots = {slot for arc in acceptor.arcs if arc.symbol for slot in arc.symbol.slots}
    assert slots == {"coffeeDrink", "size", "roast", "numberOfShots", "milkAmount", "sugarAmount"}
