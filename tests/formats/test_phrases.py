import pytest

from dmhmm.formats.errors import InputError
from dmhmm.formats.phrases import build_word_loop, phrase_acceptor, read_phrases
from tests.formats.language.acceptor_paths import enumerate_sentences


def read_phrase_text(tmp_path, text, name="p.txt"):
    (tmp_path / name).write_bytes(text.encode())
    return read_phrases(tmp_path / name)


def list_intents(acceptor):
    """Return the transducer's (sentence, intent) pairs, by depth-first search."""
    transducer, pairs, pending = acceptor.transducer, set(), [(0, ())]
    while pending:
        state, words = pending.pop()
        if state in transducer.finals:
            pairs.add((" ".join(words), transducer.finals[state].intent))
        for target, symbol in transducer.arcs.get(state, ()):
            pending.append((target, (*words, symbol.word) if symbol else words))
    return pairs


@pytest.mark.parametrize(
    "text",
    [
        "lights on\nlights\ncall Ann",
        "\ufeff# commands\r\n\r\n  lights   on \r\nlights # short\r\ncall\tAnn\r\nLIGHTS ON\r\n",
        '"lights, on!";\n;\nlights.;\n"call Ann";\n',
        "My commands,\n,\nPhrase,Note\nlights on,a\nlights,\ncall Ann,b\n",
        "PHRASES\nlights, on\nlights\ncall Ann\n",
        "My commands\n\nPhrase\nlights on\nlights\ncall Ann\n",
        "- lights on\n* lights\n• call Ann\n",
        "1. lights on\n2. lights\n3) call Ann\n",
        "1.lights on\n(2) lights\n3 - call Ann\n",
        "1\tlights on\n1.1\tlights\n#2 call Ann\n",
        "a. lights on\n(b) lights\nc) call Ann\n",
        "A. lights on\nB. lights\nC. call Ann\n",
        "i. lights on\nii. lights\niii. call Ann\n",
        "- [ ] lights on\n- [x] lights\n-call Ann\n",
        "lights on, lights, call Ann\n",
        "lights on;lights;call Ann",
        "Lights:\nlights on,lights,call Ann,\n",
        '"lights on", "lights", "call Ann"',
        "Hall:\nlights on\nlights\n\n**Phone calls:**\ncall Ann\n",
        "Hall\n====\nlights on\nlights\n---\n[Phone]\n== Family ==\ncall Ann\n",
        "commands:\n  - lights on\n  - lights\n  - call Ann\n",
        "// hall\nlights on // relay\n/* a\nb */\n; c\nlights  #d\n<!-- e -->\ncall Ann\n",
        "```text\nlights on\nlights\ncall Ann\n```\n",
        "-- hall\nlights on\vlights\u2028call Ann\n",
        "text,label\nlights on,a\nlights,b\ncall Ann,c\n",
        "Phrases (English)\no\tlights on\no\tlights\no\tcall Ann\n",
        "Voice commands\nlights on\nlights\ncall Ann\n",
        "command,action\nlights on,on\nlights,toggle\ncall Ann,dial\n",
        "Phrase, What it does\nlights on, closes it\nlights, flips it\ncall Ann, dials\n",
        "sep=;\n#;What it is for;Voice command\n1;a;lights on\n2;b;lights\n3;c;call Ann\n",
        "Room\tWhat to say\nhall\tlights on\n\tlights\n\tcall Ann\n",
        "| Note | Utterance |\n|---|:--:|\n| a | lights on |\n| b | lights |\n| | call Ann |\n",
        'phrase,note\n"lights on\nlights",a\ncall Ann,b\n',
        "phrase 1,phrase 2,note\nlights on,lights,a\ncall Ann,,b\n",
        "phrase,synonyms\nlights on,lights; call Ann\n",
        "command,phrase\nON,lights on\nFLIP,lights\nDIAL,call Ann\n",
    ],
)
def test_read_phrases_gives_uniform_probabilities_for_format_variants(tmp_path, text):
    acceptor = read_phrase_text(tmp_path, text)
    assert acceptor.closed
    assert enumerate_sentences(acceptor) == pytest.approx(
        dict.fromkeys(["lights on", "lights", "call Ann"], 1 / 3)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("fan on / off", "fan on|fan off"),
        ("turn on / off the fan", "turn on the fan|turn off the fan"),
        ("fan on / fan off", "fan on|fan off"),
        ("yes / no", "yes|no"),
        ("open the door/window", "open the door|open the window"),
        ("FAN ON/OFF", "FAN ON|FAN OFF"),
        ("A/C on\nplay AC/DC\n5 km/h\n1/2 cup", "A/C on|play AC/DC|5 km/h|1/2 cup"),
        ("(please) stop", "please stop|stop"),
        ("dim (the, all the) lights", "dim the lights|dim all the lights"),
        ("go (up | down|)", "go up|go down|go"),
        ("go (left or right), please", "go left please|go right please"),
        ("light(s) on", "light on|lights on"),
        ("stop (the A/C)", "stop|stop the A/C"),
        ("press # key\ndial #\nchannel # 5 # note", "press # key|dial #|channel # 5"),
        ("press * key\n*really* stop", "press * key|really stop"),
        ("-5 degrees\n2.5 cups\n10:30 alarm", "-5 degrees|2.5 cups|10:30 alarm"),
        ("add 1,000\nadd 2,5 l", "add 1,000|add 2,5 l"),
        ("volume +\nvolume -", "volume +|volume -"),
        ("fan on\\off", "fan on|fan off"),
        ("dim the hall/porch lights", "dim the hall lights|dim the porch lights"),
        ("Fan on\nfan off\n\nstop", "Fan on|fan off|stop"),
        ("1 minute\n2 minutes", "1 minute|2 minutes"),
        ("J. Smith\ncall Dr. Lee", "J Smith|call Dr Lee"),
        ("hey Ada, lights on, please", "hey Ada lights on please"),
        ("Ada, lights on\nAda, stop", "Ada lights on|Ada stop"),
        ("yes, do it\nno", "yes do it|no"),
        ("text\ncall\nsay, hello there", "text|call|say hello there"),
        ("STOP\ngo on\n go back", "STOP|go on|go back"),
    ],
)
def test_read_phrases_expands_notation(tmp_path, text, expected):
    assert set(enumerate_sentences(read_phrase_text(tmp_path, text))) == set(expected.split("|"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fan on,1\nfan off,2", "1: .*'fan on 1', or 'fan on' and '1'.*p.txt:2: "),
        ("fan on, start\nfan off, stop", "1: .*'fan on start', or 'fan on' and 'start'"),
        ("Befehl;Aktion\nLicht an;an", "1: .*header row"),
        ('"fan on","on"\n"fan off","off"', "1: .*header row"),
        ("stop\nfan on, fan off", "2: .*'fan on fan off', or 'fan on' and 'fan off'"),
        ("start, stop", "1: .*'start stop', or 'start' and 'stop'"),
        ("stop\nFan on. Fan off.", "2: .*'Fan on' and 'Fan off.'"),
        ('phrase,id\n"fan on, start the fan",1', "2: .*'fan on' and 'start the fan'"),
        ("fan on / lights off", r"1: .*'fan \(on \| lights\) off', or 'fan on' and 'lights off'"),
        ("FAN_ON: fan on", "1: .*'FAN_ON' and 'fan on'"),
        ("fan on -> relay", "1: .*'fan on' and 'relay'"),
        ("fan on = 1", "1: .*'fan on' and '1'"),
        ("fan on - starts it", "1: .*'fan on' and 'starts it'"),
        ("fan on\tstart\nfan off\tstop", "1: .*columns or whole phrases"),
        ("1 fan on\n2 fan off", "1: .*list number or a word"),
        ("Hall\n- fan on\nPorch\n- light on", "1: 'Hall' may be a heading.*3: 'Porch'"),
        ("Hall\n  fan on\n  fan off", "1: 'Hall' may be a heading"),
        ("HALL\nfan on\n\nPORCH\nlight on", "1: 'HALL' may be a heading.*4: 'PORCH'"),
        ("fan on\n(more later)", "2: .*a note or a phrase"),
        ("fan (on", "1: .*unmatched"),
        ("go " + "(a, b) " * 10, "1: .*1,024 phrases"),
        ("phrase,intent\nfan on,on\nstart it,", "3: 'start it' has an empty intent"),
        ("phrase,intent\nyes, do it,confirm", "2: 3 cells under 2 headings"),
        ("phrase,intent\nfan on,FanOn\nstart it,fanon", "3: 'fanon' may be the intent 'FanOn'"),
        ("Hall\n\nfan on\nfan off", "1: 'Hall' may be a heading"),
        ("phrase,note\nfan on,a\n,\nPorch,\nlight on,b", "4: 'Porch' may be a heading"),
        ("dim the living room/hall lights", r"1: .*living \(room \| hall\) lights"),
        ("1. fan on 2. fan off", "1: .*'fan on' and 'fan off'"),
        ("fan on\tstop", "1: .*columns"),
        ("fan on\n#NAME?", "2: #NAME"),
    ],
)
def test_read_phrases_names_ambiguous_lines(tmp_path, text, message):
    with pytest.raises(InputError, match=f"(?s)p.txt:{message}"):
        read_phrase_text(tmp_path, text)


def test_read_phrases_skips_a_spreadsheet_heading(tmp_path):
    assert set(enumerate_sentences(read_phrase_text(tmp_path, "Text\nstop", "p.csv"))) == {"stop"}


@pytest.mark.parametrize("header", ["intent,n,phrase", "ID,n,Command", "Intent name,id,text"])
def test_read_phrases_takes_intents_from_a_column(tmp_path, header):
    rows = "\nFanOn,1,fan on\nFanOn,2,start (the) fan\nHalt,3,stop\nFanOff,4,stop\n"
    acceptor = read_phrase_text(tmp_path, header + rows)
    assert not acceptor.transducer.implicit
    assert list_intents(acceptor) == {
        *((text, "FanOn") for text in ("fan on", "start fan", "start the fan")),
        ("stop", "Halt"),
        ("stop", "FanOff"),
    }


def test_read_phrases_ignores_normal_form_of_intents(tmp_path):
    acceptor = read_phrase_text(tmp_path, "phrase,intent\ncoffee,Caf\xe9\nlatte,Cafe\u0301")
    assert list_intents(acceptor) == {("coffee", "Caf\xe9"), ("latte", "Caf\xe9")}


def test_read_phrases_names_implicit_intents_without_optional_words(tmp_path):
    acceptor = read_phrase_text(tmp_path, "(please) fan on/off\nplease fan on")
    assert acceptor.transducer.implicit
    assert list_intents(acceptor) == {
        (prefix + text, text) for prefix in ("", "please ") for text in ("fan on", "fan off")
    }


def test_read_phrases_logs_headings_and_expansions(tmp_path, caplog):
    caplog.set_level("INFO")
    read_phrase_text(tmp_path, "Hall:\nstop\nfan on/off")
    assert [message.split("p.txt:")[1] for message in caplog.messages] == [
        "1: 'Hall:' is read as a heading",
        "3: is read as 2 phrases: fan on; fan off",
    ]


def test_read_phrases_rejects_a_long_list_before_parsing_it(tmp_path, monkeypatch):
    monkeypatch.delattr("dmhmm.formats.phrases.find_phrase_lines")
    with pytest.raises(InputError, match="at most 100,000"):
        read_phrase_text(tmp_path, "".join(f"call {n}\n" for n in range(200_000)))


def test_read_phrases_keeps_the_word_phrase(tmp_path):
    assert set(enumerate_sentences(read_phrase_text(tmp_path, "word\nline\nphrase\npage"))) == {
        "word",
        "line",
        "phrase",
        "page",
    }


def test_read_phrases_rejects_grammar_operators(tmp_path):
    with pytest.raises(InputError, match=r"(?s)JSGF.*p.txt:1: .*p.txt:3: "):
        read_phrase_text(tmp_path, "turn [the] light on\nstop\nyes | no\n")


def test_read_phrases_rejects_empty_list(tmp_path):
    with pytest.raises(InputError, match="no phrases"):
        read_phrase_text(tmp_path, "# none\n...\n")


def test_phrase_acceptor_takes_text_or_words():
    assert set(enumerate_sentences(phrase_acceptor(["go, left", ("go", "up")]))) == {
        "go left",
        "go up",
    }


def test_build_word_loop_is_uniform():
    loop = build_word_loop(["a", "A", "b"])
    assert not loop.closed
    assert enumerate_sentences(loop, 1) == pytest.approx({"": 1 / 3, "a": 1 / 9, "b": 1 / 9})
