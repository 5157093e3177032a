import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from satbrief.cli import satbrief as root
from satbrief.replay.scenario import Scenario
from satbrief.settings import Settings, load_toml
from tests.running import satbrief

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("satbrief/detect/models/*/README.md"))]


def commands_below(command, path=()):
    yield path, command
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands_below(command.get_command(None, name), (*path, name))


def test_every_help_has_an_example():
    assert [path for path, command in commands_below(root) if "Example" not in command.help] == []


def test_nan_is_not_within_a_range(tmp_path):
    assert "finite" in satbrief("detect", tmp_path, "--confidence", "nan", status=2).stderr


def test_help_imports_nothing_heavy():
    done = satbrief("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert re.findall(r"\| +(numpy|pydantic|cv2|click)$", done.stderr, re.M) == ["click"]


def test_a_command_that_needs_an_extra_says_which(tmp_path):
    hidden = "import sys; sys.modules['torch'] = None; from satbrief.cli import main; main()"
    command = [sys.executable, "-c", hidden, "model", "train", tmp_path, "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, '".[lab]"' in done.stderr) == (2, True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_the_manual_names_only_commands_options_files_and_tests_that_exist(page, tmp_path):
    text, known = page.read_text(), dict(commands_below(root))
    for line in re.findall(
        r"^(?:\$ )?satbrief ([a-z].*)", "\n".join(re.findall(r"```\w*\n(.*?)```", text, re.S)), re.M
    ):
        path, words = (), shlex.split(line, comments=True)
        for word in words:
            path = (*path, word) if (*path, word) in known else path
        options = {name for depth in range(len(path)) for each in known[path[: depth + 1]].params for name in each.opts}
        assert path, line
        assert "COMMAND" in words or {word for word in words if word.startswith("--")} <= options, line
    for link in re.findall(r"\]\(([^)#:]+)[#)]", text):
        assert (page.parent / link).exists(), link
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in tests] == []
    (tmp_path / "link.key").touch()
    for block in re.findall(r"```toml\n(.*?)```", text, re.S):
        (tmp_path / "example.toml").write_text(block)
        load_toml(Scenario if "[camera]" in block else Settings, tmp_path / "example.toml")
