import re
import shutil
import subprocess

import pytest

from dmhmm.formats.transcripts import format_ctm, format_textgrid, format_trn

needs_sclite = pytest.mark.skipif(not shutil.which("sctk"), reason="needs NIST's sctk")


def test_format_trn_and_ctm_escape_fields():
    assert format_trn("a-1", ["go", "left"]) == "go left (a-1)\n"
    assert format_trn("my clip (2)", []) == "(my_clip__2_)\n"
    assert format_ctm("a b", [("go", 0.5, 0.75)], 0.9) == "a_b 1 0.500 0.250 go 0.900\n"
    assert format_ctm("a", []) == ""


def test_format_textgrid_fills_gaps_and_escapes_quotes():
    grid = format_textgrid({"words": [('a"b', 0.1, 0.1 + 0.2), ("c", 0.3, 0.5)], "phones": []}, 1.0)
    assert re.findall(r'xmin = (\S+)\s+xmax = (\S+)\s+text = "(.*)"', grid) == [
        ("0.0", "0.1", ""),
        ("0.1", "0.3", 'a""b'),
        ("0.3", "0.5", "c"),
        ("0.5", "1.0", ""),
        ("0.0", "1.0", ""),
    ]
    assert re.findall(r"size = (\d+)", grid) == ["2", "4", "1"]


def run_sclite(directory, reference, hypothesis, kinds, *options):
    """Return the counts of reference words, correct words, substitutions, deletions, insertions."""
    (directory / "ref").write_text(reference, encoding="utf-8")
    (directory / "hyp").write_text(hypothesis, encoding="utf-8")
    command = ["sctk", "sclite", "-r", "ref", kinds[0], "-h", "hyp", kinds[1], *options]
    run = subprocess.run(
        [*command, "-o", "rsum", "stdout"], cwd=directory, capture_output=True, check=True
    )
    [row] = [line for line in run.stdout.splitlines() if b"| Sum" in line]
    return [int(number) for number in re.findall(rb"[\d.]+", row)[1:6]]


@needs_sclite
def test_sclite_reads_trn(tmp_path):
    reference = format_trn("a-1 (copy)", ["go", "café", "now"]) + format_trn("a-2", ["stop"])
    hypothesis = format_trn("a-1 (copy)", ["go", "café", "no"]) + format_trn("a-2", [])
    assert run_sclite(tmp_path, reference, hypothesis, ["trn", "trn"], "-i", "rm") == [
        4,
        2,
        1,
        1,
        0,
    ]


@needs_sclite
def test_sclite_reads_ctm(tmp_path):
    hypothesis = format_ctm("my clip", [("go", 0.1, 0.4), ("up", 0.4, 0.6), ("left", 0.6, 1)], 0.5)
    reference = "my_clip 1 ann 0 2 go left\n"
    assert run_sclite(tmp_path, reference, hypothesis, ["stm", "ctm"]) == [2, 2, 0, 0, 1]
