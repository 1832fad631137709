import re
from pathlib import Path

import typer

from dmhmm.tools.cli.application import app

PAGE = (Path(__file__).parents[2] / "docs/reference.md").read_text(encoding="utf-8")


def test_reference_lists_exactly_the_cli_options():
    commands = typer.main.get_command(app).commands.values()
    options = {name for command in commands for option in command.params for name in option.opts}
    expected = {name for name in options if name.startswith("--")} - {"--output"} | {"--help"}
    assert set(re.findall(r"--[a-z][a-z-]*", PAGE)) == expected


def test_reference_python_example_runs(tiny_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(example, {})
    assert "words (" in capsys.readouterr().out
