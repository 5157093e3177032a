import os
import re
import subprocess
import sys

import click

from satbrief.cli import satbrief as root
from tests.running import satbrief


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
    assert (done.returncode, '"satbrief[lab]"' in done.stderr) == (2, True)
