"""Builds a command from what a user gave, reading the files that it names."""

from pathlib import Path
from typing import Any

from satbrief.detect.bundle import Bundle, find_bundle
from satbrief.downlink.commands import COMMANDS, Command, ReadFrom, build_command
from satbrief.errors import UsageError

_MAX_FILE_CHARS = 8 << 20


def command_from(name: str, arguments: dict[str, Any], folder: Path = Path()) -> Command:
    """Paths are relative to `folder`."""
    given = dict(arguments)
    for key, field in COMMANDS[name].model_fields.items() if name in COMMANDS else ():
        for source in (mark.source for mark in field.metadata if isinstance(mark, ReadFrom) and key in given):
            path = folder / str(given[key])
            given[key] = Bundle.load(find_bundle(path)).packed if source == "bundle" else _text_of(path)
    return build_command(name, given)


def _text_of(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE_CHARS + 1)
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} cannot be read as UTF-8 text: {error}") from None
    if len(text) > _MAX_FILE_CHARS:
        raise UsageError(f"{path} is over the {_MAX_FILE_CHARS >> 20} MB limit.")
    return text
