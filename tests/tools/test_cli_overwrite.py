"""No command overwrites a file that it reads."""

import shutil
from pathlib import Path

import pytest

from dmhmm.formats.transcripts import format_textgrid

FILES = {
    "main.gram": "#JSGF V1.0;\ngrammar main;\nimport <parts.*>;\npublic <a> = turn <state>;\n",
    "parts.gram": "#JSGF V1.0;\ngrammar parts;\npublic <state> = on | off;\n",
    "kaldi/wav.scp": "a clip.wav\n",
    "kaldi/text": "a turn on\n",
    "slots.json": '{"a": {"state": "on"}}',
    "grids/clip.TextGrid": format_textgrid({"ann": [("turn on", 0.0, 1.0)]}, 1.0),
    "peers/sweep.csv": "name,bytes,wer\npeer,1000,0.1\n",
}
EXPORT = "export model.h5 --grammar main.gram -o"
SWEEP = "sweep kaldi --test kaldi --grammar main.gram"


@pytest.mark.parametrize(
    "command",
    [
        f"{EXPORT} parts.gram",
        f"{EXPORT} kaldi/../main.gram",
        f"{EXPORT} symlink.dmb",
        f"{EXPORT} model.h5",
        "train kaldi -o kaldi/text",
        "train kaldi -o clip.wav",
        "train kaldi --noise noise -o noise/hum.wav",
        "train kaldi --from model.h5 -o model.h5",
        "evaluate app.dmb kaldi --report app.dmb",
        "evaluate app.dmb kaldi --report kaldi/wav.scp",
        "evaluate app.dmb kaldi --slots slots.json --report slots.json",
        "evaluate app.dmb kaldi --out-of-grammar noise --report noise/hum.wav",
        "align model.h5 grids --textgrid grids",
        f"{SWEEP} --peers peers/sweep.csv -o peers",
    ],
)
def test_command_refuses_to_overwrite_input(
    dmhmm, tiny_model_path, tiny_blob_path, clips, tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    for directory in ("kaldi", "grids", "noise", "peers"):
        Path(directory).mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
    for name in ("clip.wav", "grids/clip.wav", "noise/hum.wav"):
        shutil.copy(clips[0].path, name)
    shutil.copy(tiny_model_path, "model.h5")
    shutil.copy(tiny_blob_path, "app.dmb")
    Path("symlink.dmb").symlink_to("parts.gram")

    def read_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    expected = read_files()
    run = dmhmm(*command.split())
    assert run.status == 1 and "the output is also an input" in run.err
    assert read_files() == expected
