"""The page's decoder is bit-exact with the host under Node.js, and the page works in Chromium."""

import json
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import soundfile
import soxr

from dmhmm.decoder import Recognizer
from dmhmm.formats.audio import read_audio
from dmhmm.formats.corpus import read_corpus
from dmhmm.tools.firmware import build_firmware
from dmhmm.tools.vocabulary import read_words, save_blob
from dmhmm.trainer.export import export
from dmhmm.trainer.store import load_model

RATE = 16000
WAKE_WORD = "start the timer"
#: It would close the data element, or run a script, if the page treated it as markup.
MARKUP = "</script><!--<img src=x onerror=document.title=1>"
INTENTS = {
    "language": "en",
    "intents": {
        "TurnOn": {"data": [{"sentences": ["turn on the {device}"]}]},
        f"Set{MARKUP}": {"data": [{"sentences": ["set the {device} to {level} percent"]}]},
    },
    "lists": {
        "device": {"values": [{"in": "kitchen fan", "out": MARKUP}, "kitchen heater"]},
        "level": {"range": {"from": 1, "to": 20}},
    },
}
#: Synthetic speech: the wake word and "set the kitchen fan to ten percent", then the wake word and
#: "call zero zero three three", then the wake word and "turn on the kitchen heater".
UTTERANCE_IDS = [f"annie-0{index}" for index in (2, 0, 2, 7, 2, 8)]
TIMEOUT_MS = 120_000
CHROMIUM_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--use-fake-device-for-media-stream"),
)

requires_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")


class Application(NamedTuple):
    blob: Path
    page: Path


def build_application(directory, acceptor, name="app", **options):
    blob = directory / f"{name}.dmb"
    save_blob(export(load_model("english"), acceptor, **options), blob)
    [page] = build_firmware(blob, directory / "page", target="wasm")
    assert page.name == "index.html"
    return Application(blob, page)


@pytest.fixture(scope="module")
def application(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wasm")
    (directory / "intents.yaml").write_text(json.dumps(INTENTS))
    acceptor = read_words(intents=directory / "intents.yaml")
    return build_application(
        directory, acceptor, "<b>&amp;$1", wake_words=[WAKE_WORD], wake_threshold=0.3
    )


@pytest.fixture(scope="module")
def stream(demo_corpus):
    utterances = {u.id: u for u in read_corpus(demo_corpus / "test").utterances}
    pause = np.random.default_rng(0).integers(-20, 20, RATE).astype(np.int16)
    parts = [part for key in UTTERANCE_IDS for part in (pause, utterances[key].read(RATE))]
    return np.concatenate(parts)


def run_node(application, samples, directory, *arguments):
    samples.tofile(directory / "samples.raw")
    script = Path(__file__).parent / "data" / "run_page_decoder.js"
    command = ["node", script, application.page, directory / "samples.raw", *map(str, arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def assert_matches_host(application, samples, directory, chunk_length):
    """Compare every field of every result, including the path cost. Return the host's results."""
    expected = Recognizer(application.blob).decode_utterances(samples)
    results = run_node(application, samples, directory, chunk_length)
    for result, host in zip(results, expected, strict=True):
        words = [(w["word"], round(w["start"], 6), round(w["end"], 6)) for w in result["words"]]
        assert result | {"words": words, "values": dict(result["values"])} == {
            "text": host.text,
            "words": list(host.words),
            "confidence": host.confidence,
            "rejected": host.rejected,
            "cost": host.cost * 16,
            "wakeWord": host.wake_word,
            "intent": host.intent,
            "values": host.values,
        }
    return expected


@requires_node
@pytest.mark.parametrize("chunk_length", [683, 1 << 30])
def test_module_matches_host_on_wake_word_stream(application, stream, tmp_path, chunk_length):
    results = assert_matches_host(application, stream, tmp_path, chunk_length)
    assert results[0].wake_word == WAKE_WORD
    assert results[1].values == {"device": MARKUP, "level": 10}


@requires_node
def test_module_matches_host_on_coffee_orders(corpora, tmp_path):
    application = build_application(tmp_path, read_words(grammar=corpora / "barista/barista.gram"))
    orders = [read_audio(path, RATE) for path in sorted(corpora.glob("barista/**/*.opus"))]
    results = assert_matches_host(application, np.concatenate(orders), tmp_path, 4000)
    assert sum(bool(result.slots) for result in results) > len(orders) // 2 > 0


@requires_node
@pytest.mark.parametrize("rate", [8000, 44100, 48000])
def test_resampler_preserves_passband_without_aliasing(application, tmp_path, rate):
    def make_tones(frequencies, count, rate):
        return sum(6000 * np.sin(2 * np.pi * f * np.arange(count) / rate) for f in frequencies)

    passband = [f for f in (300, 3000, 6500) if f < 0.41 * rate]
    samples = make_tones(passband + [8500, 15000] * (rate > RATE), rate, rate).round()
    output = np.array(run_node(application, samples.astype(np.int16), tmp_path, 128, rate))
    assert RATE - 100 < len(output) <= RATE
    assert np.abs(output - make_tones(passband, len(output), RATE))[100:].max() < 6


@pytest.fixture(scope="module")
def recording(stream, tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "stream.wav"
    soundfile.write(path, np.tile(soxr.resample(stream, RATE, 48000)[:, None], 2), 48000)
    return path


@pytest.fixture(scope="module")
def browser(recording):
    """Chromium, whose microphone plays `recording` in a loop."""
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the test extra")
    if not (executable := shutil.which("chromium")):
        pytest.skip("needs chromium")
    flags = [*CHROMIUM_FLAGS, f"--use-file-for-fake-audio-capture={recording}"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable, args=flags)


@pytest.fixture
def page(browser, application):
    """The page as a local file, offline, at a phone's width. It may request nothing else."""
    context = browser.new_context(viewport={"width": 360, "height": 740}, offline=True)
    page, errors, urls = context.new_page(), [], []
    page.set_default_timeout(TIMEOUT_MS)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("request", lambda request: urls.append(request.url))
    page.goto(application.page.as_uri())
    page.wait_for_selector("#microphone:enabled")
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    context.close()
    assert errors == []
    assert len([url for url in urls if not url.startswith(("data:", "blob:"))]) == 1


def read_fields(item):
    names, values = (item.locator(tag).all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def test_page_recognizes_microphone(page):
    page.context.grant_permissions(["microphone"])
    page.click("#microphone")
    page.locator("#level-text", has_text=re.compile(r"^-[1-3]?\d dBFS")).wait_for()
    command = page.locator("#results .command", has_text="kitchen fan to ten percent").first
    command.wait_for()
    page.click("#microphone")
    assert read_fields(command) == {"intent": f"Set{MARKUP}", "device": MARKUP, "level": "10"}
    assert read_fields(page.locator("#results .wake-word").first) == {"wake word": WAKE_WORD}
    assert page.text_content("#status") == "The microphone is off."
    assert page.locator("img").count() == 0


def test_served_page_captures_microphone(browser, application):
    """A phone loads the page from a server, where the audio worklet has another kind of URL."""
    handler = partial(SimpleHTTPRequestHandler, directory=application.page.parent)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        browser.new_context(permissions=["microphone"]) as context,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = context.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
        page.click("#microphone")
        page.wait_for_selector("#results .wake-word", state="attached")
        assert page.is_hidden("#error")


def test_page_decodes_files_as_host_does(page, application, stream, tmp_path):
    soundfile.write(tmp_path / "a.wav", stream // 2, RATE)
    (tmp_path / "b.wav").write_text("not audio")
    page.set_input_files("#file", [tmp_path / "a.wav", tmp_path / "b.wav"])
    page.wait_for_selector("#status:has-text('recognised')")
    results = Recognizer(application.blob).decode_utterances(stream // 2)
    assert page.locator("#results .headline").all_text_contents()[::-1] == [
        f"{result.text or 'Rejected'}confidence {result.confidence:.2f}"
        for result in results
        if result.text or result.rejected
    ]
    assert "cannot read b.wav as audio" in page.text_content("#error")


def test_page_reports_refused_microphone(page):
    page.context.grant_permissions([])
    page.click("#microphone")
    assert "Microphone access was refused" in page.wait_for_selector("#error").text_content()
    assert page.is_enabled("#microphone") and page.text_content("#microphone") == "Start microphone"


def test_page_reports_insecure_address(page):
    page.evaluate("delete Navigator.prototype.mediaDevices")  # as on a page from plain HTTP
    page.click("#microphone")
    assert "Open the page over HTTPS" in page.text_content("#error")


def test_page_lists_commands_as_text(page):
    assert page.text_content("h1") == "<b>&amp;$1"
    assert WAKE_WORD in page.text_content("#wake-words")
    assert page.locator("#commands h3").all_text_contents() == list(INTENTS["intents"])
    assert page.locator("#commands li").count() == 2 + 2 * 20
    page.fill("#filter", "On the kitchen h")
    assert page.locator("#commands li").all_text_contents() == ["turn on the kitchen heater"]
