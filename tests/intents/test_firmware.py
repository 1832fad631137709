"""Intents in C: the enums, the guide's example, and the home set on an emulated Cortex-M0."""

import json
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from dmhmm.decoder import Recognizer
from dmhmm.formats.audio import read_audio
from dmhmm.formats.blob import pack_blob
from dmhmm.formats.blob.intents import IntentNames
from dmhmm.tools.firmware import emulate
from dmhmm.tools.firmware.enums import format_name_enums
from dmhmm.tools.vocabulary import read_words
from dmhmm.trainer.export import export
from dmhmm.trainer.store import load_model
from tests.tools.test_manual import read_shell_blocks, run_script

DATA = Path(__file__).parent / "data"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")
def test_enums_are_valid_and_distinct_for_any_names(tmp_path):
    intents = (
        "setTimer",
        "set timer",
        "SET_TIMER_2",
        "café",
        "свет",
        "*/ x /*",
        "??/",
        "",
        "x" * 99,
        "x" * 98,
    )
    slots = ("intent", "blob", "Room", "room")
    values = ("set timer", "bytes", "light.bed", "a\nb\\", True, ["*/"])
    names = IntentNames(intents, slots, (1, 1, 10, 1), values, ((0,), (1,), (2, 3), (2, 4, 5)))
    source = format_name_enums(names, "app")
    members = dict(re.findall(r"(?m)^    (\w+) = (\d+),", source))
    assert len(members) == len(intents) + len(slots) + 2 + 7 + 1
    assert max(map(len, members)) <= 63 and source.isascii()
    expected = {"APP_INTENT_SET_TIMER": "0", "APP_INTENT_CAFE": "3", "APP_ROOM_LIGHT_BED": "2"}
    assert (expected | {"APP_ROOM_SCALE": "10", "APP_NUM_SLOTS": "4"}).items() <= members.items()
    (tmp_path / "a.c").write_text(f"#define APP_BLOB_BYTES 4\n{source}")
    flags = ["-std=c99", "-Wall", "-pedantic", "-Werror", "-fsyntax-only"]
    subprocess.run(["cc", *flags, tmp_path / "a.c"], check=True)


def test_guide_example_switches_on_the_intent(tmp_path):
    script = "".join(read_shell_blocks("docs/intents.md"))
    lines = run_script(script, tmp_path, ["espeak-ng", "sox", "cc"]).splitlines()
    (record,) = [json.loads(line) for line in lines if line.startswith("{")]
    assert (record["intent"], record["values"]) == ("SetTimer", {"minutes": 25})
    assert record["slots"] == {"minutes": "twenty five"}
    assert lines[-2:] == ["alarm in 1500 s", "relay 2 on"]


@pytest.fixture(scope="module")
def home_blob():
    return pack_blob(export(load_model("english"), read_words(intents=DATA / "home.yaml")))


@pytest.fixture
def synthesize_speech(tmp_path):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng")

    def synthesize_text(text):
        subprocess.run(["espeak-ng", "-v", "en-us+f2", "-w", tmp_path / "a.wav", text], check=True)
        return np.pad(read_audio(tmp_path / "a.wav", 16000), 8000)

    return synthesize_text


def test_home_set_fits_256_kib(home_blob):
    assert len(Recognizer(home_blob).intents) == 30
    assert len(home_blob) <= 256 * 1024


def test_home_set_gives_the_hosts_values_on_a_cortex_m0(home_blob, synthesize_speech):
    pytest.importorskip("unicorn")
    expected = {
        "dim the desk lamp to seventy five percent": (
            "SetBrightness",
            {"device": "light.desk_lamp", "percent": 75},
        ),
        "start a timer for twenty two minutes": ("StartTimer", {"minutes": 22}),
        "set the volume to a hundred and fifty percent": (None, {}),
    }
    emulation = emulate(home_blob, map(synthesize_speech, expected), target="cortex-m0")
    assert emulation.bit_exact
    assert [(r.intent, r.values) for r in emulation.results] == list(expected.values())


def test_two_commands_keep_their_own_values(home_blob, synthesize_speech):
    texts = "turn on the coffee maker", "set the volume to twenty percent"
    samples, recognizer = np.concatenate(list(map(synthesize_speech, texts))), Recognizer(home_blob)
    first, second = recognizer.decode_utterances(samples)
    assert (first.intent, first.values) == ("TurnOn", {"device": "switch.coffee_maker"})
    assert (second.intent, second.values) == ("SetVolume", {"percent": 20})
    joined = recognizer.decode(samples)
    assert (joined.text, joined.intent, joined.slots) == (" ".join(texts), "TurnOn", first.slots)
    recognizer.set_intent_enabled("TurnOn", False)
    for other in recognizer, recognizer.copy(), pickle.loads(pickle.dumps(recognizer)):
        assert [result.intent for result in other.decode_utterances(samples)] == [None, "SetVolume"]
    recognizer.set_intent_enabled("TurnOn", True)
    assert recognizer.decode(samples) == joined


def test_coffee_context_is_as_accurate_as_the_jsgf_grammar(corpora):
    directory, model = corpora / "barista", load_model("english")
    labels = json.loads((directory / "dev_slots.json").read_text())
    clips = {path.stem: read_audio(path, 16000) for path in directory.rglob("*.opus")}
    counts = []
    for words in {"grammar": directory / "barista.gram"}, {"intents": DATA / "coffee.yaml"}:
        recognizer = Recognizer(pack_blob(export(model, read_words(**words))))
        results = {name: recognizer.decode(clips[name]) for name in labels}
        counts.append(
            sum(
                result.intent == recognizer.intents[0]
                and labels[name].items() <= result.values.items()
                for name, result in results.items()
            )
        )
    assert counts[1] >= counts[0] - 1 and counts[0] >= 0.9 * len(labels)
