"""The options of `pytest benchmarks -k xcpurt`, and its saved and compared runs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
#: Selects the integer and the float benchmark on whole clips.
WHOLE_CLIPS = "xcpurt and (test_integer or test_float_gaussians) and not (_in_ or _by_ or integer_)"


@pytest.fixture
def run_benchmarks(tmp_path, clips, write_manifest):
    """Run the benchmarks on two clips, of which the second has a wrong first reference word."""
    wrong_text = " ".join(["zebra", *clips[1].text.split()[1:]])
    corpus = write_manifest([(clips[0].path, clips[0].text), (clips[1].path, wrong_text)])

    def run_pytest(selection, *options):
        command = [sys.executable, "-m", "pytest", "benchmarks", "-p", "no:cacheprovider"]
        command += ["-k", selection, "--rounds=1", f"--benchmark-storage={tmp_path}"]
        command += [f"--corpus={corpus}", *options]
        # pytest-benchmark times nothing if it appears to run in an xdist worker.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_XDIST")}
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    return run_pytest


def read_saved_results(directory):
    (path,) = directory.glob("*/0001_*.json")
    benchmarks = json.loads(path.read_text())["benchmarks"]
    return {benchmark["name"]: benchmark for benchmark in benchmarks}


def compute_expected_wer(clips):
    return 1 / sum(len(clip.text.split()) for clip in clips[:2])


def test_blob_option_saves_xcpurt_and_wer(run_benchmarks, tiny_blob_path, clips, tmp_path):
    run = run_benchmarks("xcpurt", f"--blob={tiny_blob_path}", "--benchmark-autosave")
    assert run.returncode == 0, run.stdout
    results = read_saved_results(tmp_path)
    assert len(results) == 6 and all(name.startswith("test_integer") for name in results)
    seconds = sum(len(clip.samples) for clip in clips[:2]) / 16000
    for name in ("test_integer", "test_integer_in_10_ms_chunks"):
        expected_xcpurt = results[name]["stats"]["min"] / seconds
        expected = {"xcpurt": expected_xcpurt, "wer": compute_expected_wer(clips)}
        assert results[name]["extra_info"] == pytest.approx(expected)


def test_model_option_times_floats_and_fails_on_regression(
    run_benchmarks, tiny_model_path, demo_corpus, clips, tmp_path
):
    options = f"--model={tiny_model_path}", f"--grammar={demo_corpus / 'commands.gram'}"
    assert run_benchmarks(WHOLE_CLIPS, *options, "--benchmark-autosave").returncode == 0
    wers = {name: item["extra_info"]["wer"] for name, item in read_saved_results(tmp_path).items()}
    expected = dict.fromkeys(["test_integer", "test_float_gaussians"], compute_expected_wer(clips))
    assert wers == pytest.approx(expected)

    (path,) = tmp_path.glob("*/0001_*.json")
    saved = json.loads(path.read_text())
    for benchmark in saved["benchmarks"]:
        benchmark["stats"]["min"] *= 1e-3 if benchmark["name"] == "test_integer" else 1e3
    path.write_text(json.dumps(saved))
    comparison = "--benchmark-compare", "--benchmark-compare-fail=min:10%"
    run = run_benchmarks(WHOLE_CLIPS, *options, *comparison)
    regressions = [line.split()[0] for line in run.stderr.splitlines() if "has failed" in line]
    assert run.returncode == 1 and regressions == ["test_integer"]


def test_corpus_option_requires_words(run_benchmarks):
    run = run_benchmarks("xcpurt")
    assert run.returncode == pytest.ExitCode.USAGE_ERROR
    assert run.stdout.count("give exactly one of --grammar") == 1
