"""Runs the `sh` blocks of the README and the guides as they stand, a page in one shell."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_shell_blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def run_script(script, directory, required_programs=()):
    if missing := [program for program in required_programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)}")
    (directory / "tools").symlink_to(ROOT / "tools")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    process = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        cwd=directory,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_readme_voice_command_example_runs(tmp_path):
    (commands,) = [block for block in read_shell_blocks("README.md") if "--phrases" in block]
    assert "turn on the lights" in run_script(commands, tmp_path, ["espeak-ng"])
    assert (tmp_path / "firmware/libdmhmm.a").exists()


def measure_readme_an4_wer(corpora, directory, options=""):
    """Run the README's AN4 commands, with more options for `train`, and return the WER in %."""
    (training,) = [block for block in read_shell_blocks("README.md") if "an4_train" in block]
    clone, train, rest = training.split("\n", 2)
    assert clone.startswith("git clone")
    (directory / "an4").symlink_to(corpora / "an4")
    return float(
        re.search(r"WER +([\d.]+)%", run_script(f"{train} {options}\n{rest}", directory))[1]
    )


def test_readme_an4_example_runs_with_mixtures_recipe(corpora, tmp_path):
    """The default recipe takes as long as all other tests: `benchmarks/test_readme.py` runs it."""
    assert measure_readme_an4_wer(corpora, tmp_path, "--recipe mixtures") < 9


def test_training_guide_examples_run(tmp_path):
    assert "WER" in run_script("".join(read_shell_blocks("docs/training.md")), tmp_path)
    assert (tmp_path / "letters.h5").exists()


def test_evaluation_guide_examples_run(tmp_path):
    page = (ROOT / "docs/evaluation.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    script = "".join(read_shell_blocks("docs/evaluation.md")) + f"python <<'END'\n{example}END"
    stdout = run_script(script, tmp_path, ["espeak-ng", "sox"])
    assert "By SNR" in stdout and "\n1\t0.0\tturn on the kitchen light\n" in stdout
    assert "\n0.0 turn on the kitchen light command {" in stdout
    assert "<audio" in (tmp_path / "errors.html").read_text("utf-8")


def test_voice_commands_guide_examples_run(tmp_path):
    script = "".join(read_shell_blocks("docs/voice-commands.md"))
    stdout = run_script(script, tmp_path, ["espeak-ng"])
    assert '"degrees": 22' in stdout and '"hey computer turn on the kitchen lights"' in stdout


def test_firmware_guide_examples_run(tmp_path, tiny_blob_path, clips):
    shutil.copy(tiny_blob_path, tmp_path / "app.dmb")
    shutil.copy(clips[0].path, tmp_path / "clip.wav")
    tools = ["sox", "cmake", "arm-none-eabi-gcc", "qemu-system-arm"]
    emulation, boot = read_shell_blocks("docs/firmware.md")
    stdout = run_script(f"{{\n{emulation}}} > /dev/null\n{boot}", tmp_path, tools)
    assert all(word in stdout for word in clips[0].text.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_markdown_links_resolve(page):
    for target, heading in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8"))
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
