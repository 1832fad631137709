"""The Cortex-M0 library in real time on rp2040js, a cycle-counting emulator of the RP2040.

These tests need `npm install rp2040js`, in the repository or with NODE_PATH set. `pytest -s`
prints the measurements.
"""

import json
import subprocess

import numpy as np
import pytest

from dmhmm.decoder import Recognizer
from dmhmm.formats.audio import read_audio
from dmhmm.tools.firmware import TARGETS, build_firmware
from dmhmm.tools.firmware.device import Device
from dmhmm.tools.firmware.image import link_image
from dmhmm.tools.firmware.interface import C_FUNCTIONS
from dmhmm.tools.firmware.real_time import estimate_real_time
from tests.tools.toolchains import TEST_DATA, apply_converter, require_programs, run_command

pytestmark = require_programs("node", "arm-none-eabi-gcc")

HARNESS = TEST_DATA / "rp2040"
SAMPLE_RATE = 16_000
#: Samples that each interrupt of the harness delivers.
BLOCK_SAMPLES = 80


@pytest.fixture(scope="module", autouse=True)
def require_rp2040js():
    command = ["node", "-e", "require('rp2040js')"]
    if subprocess.run(command, cwd=HARNESS, capture_output=True).returncode:
        pytest.skip("needs rp2040js: run `npm install rp2040js`")


def run_rp2040(blob_path, samples, directory, *, clock_hz, ring_samples, miss_cycles=0):
    """Stream `samples` as I2S words. Return the harness's report, with the firmware's output."""
    build_firmware(blob_path, directory, target="cortex-m0")
    flags = ["-mcpu=cortex-m0plus", "-mthumb", "-O2", f"-DRING_SAMPLES={ring_samples}", "-I."]
    flags += ["--specs=nano.specs", "--specs=nosys.specs", "-nostartfiles", "-Wl,--gc-sections"]
    sources = [HARNESS / "main.c", "app_blob.c", "libdmhmm.a", "-T", HARNESS / "image.ld"]
    run_command(directory, "arm-none-eabi-gcc", *flags, *sources)
    run_command(directory, "arm-none-eabi-objcopy", "-Obinary", "a.out", "image.bin")
    (samples.astype("<i4") << 16).tofile(directory / "words.raw")
    arguments = ["image.bin", "words.raw", *map(str, (SAMPLE_RATE, clock_hz, miss_cycles))]
    report = json.loads(run_command(directory, "node", HARNESS / "run.js", *arguments, timeout=900))
    rows = (line.rsplit(",", 2) for line in report.pop("output").splitlines())
    *results, ring = [(text, int(first), int(second)) for text, first, second in rows]
    report |= {"results": results, "lost_count": ring[1], "peak_count": ring[2]}
    print(f"\n{clock_hz} Hz, {miss_cycles} cycles a miss, {len(samples)} samples: {report}")
    return report


def assert_keeps_up(report, blob_path, samples):
    results = Recognizer(blob_path).feed(apply_converter(samples))
    expected = [
        (item.text, round(item.confidence * 255), round(item.cost * 16)) for item in results
    ]
    assert report["results"] == expected != []
    assert report["lost_count"] == report["overruns"] == 0


def assert_matches_estimates(report, blob_path, samples, clock_hz):
    device = Device(link_image(C_FUNCTIONS, TARGETS["cortex-m0"]), blob_path.read_bytes())
    hop = device.blob.front_end.hop
    list(device.decode_stream(apply_converter(samples), hop))
    cycles = sum(frame.cycles for frame in device.stream_costs[0])
    estimate = estimate_real_time(device.stream_costs, SAMPLE_RATE, clock_hz)
    print(f"Estimated {cycles} cycles: {estimate}")
    assert cycles == pytest.approx(report["decoder_cycles"], rel=0.03)
    # The estimate omits the interrupt's cycles, and assumes that a frame arrives in one piece.
    assert estimate.buffer_samples - hop <= report["peak_count"]
    assert report["peak_count"] <= 1.1 * estimate.buffer_samples + BLOCK_SAMPLES


def test_estimates_match_rp2040js(tiny_blob_path, clips, tmp_path):
    samples = np.concatenate([clips[0].samples, np.zeros(SAMPLE_RATE, np.int16)])
    report = run_rp2040(tiny_blob_path, samples, tmp_path, clock_hz=48_000_000, ring_samples=8000)
    assert_keeps_up(report, tiny_blob_path, samples)
    assert_matches_estimates(report, tiny_blob_path, samples, 48_000_000)


def test_rp2040_loses_samples_below_minimum_clock(tiny_blob_path, clips, tmp_path):
    samples = clips[0].samples[:8000]
    report = run_rp2040(tiny_blob_path, samples, tmp_path, clock_hz=4_000_000, ring_samples=1000)
    assert report["lost_count"] > 0
    assert report["peak_count"] == 1000


@pytest.mark.parametrize(
    ("clock_hz", "miss_cycles"), [(48_000_000, 0), (133_000_000, 56)], ids=["sram", "flash"]
)
def test_rp2040_keeps_up_with_wake_word_and_order(clock_hz, miss_cycles, corpora, dmhmm, tmp_path):
    blob_path, grammar = tmp_path / "app.dmb", corpora / "barista/barista.gram"
    options = ["--grammar", grammar, "--wake-word", "computer", "-o", blob_path]
    assert dmhmm("export", "english", *options).status == 0
    directories = ["wake_words/computer", "barista"]
    paths = [min((corpora / directory).rglob("*.opus")) for directory in directories]
    samples = np.concatenate([read_audio(path, SAMPLE_RATE) for path in paths])
    report = run_rp2040(
        blob_path, samples, tmp_path, clock_hz=clock_hz, ring_samples=4000, miss_cycles=miss_cycles
    )
    assert_keeps_up(report, blob_path, samples)
    wake_word, order = (text for text, _, _ in report["results"] if text)
    assert (wake_word, order) == ("computer", "can i have a light roast twelve ounce coffee")
    if not miss_cycles:
        assert_matches_estimates(report, blob_path, samples, clock_hz)
