"""The text of label files."""

import math
from collections.abc import Iterator
from pathlib import Path

from satbrief.errors import SatbriefError
from satbrief.text import read_text

_MAX_CHARS = 1_000_000_000


def text_of(path: Path) -> str:
    return read_text(path, _MAX_CHARS)


def lines_of(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the place and the words of each line that is not blank or a comment."""
    for number, line in enumerate(text_of(path).splitlines(), 1):
        if words := line.partition("#")[0].split():
            yield f"{path}, line {number}", words


def numbers_in(words: list[str], place: str) -> list[float]:
    try:
        numbers = [float(word) for word in words]
    except ValueError as error:
        raise SatbriefError(f"{place}: {error}. Write numbers with a decimal point, and spaces between.") from None
    if not all(map(math.isfinite, numbers)):
        raise SatbriefError(f"{place}: a number is not finite.")
    return numbers


def box_around(points: list[float]) -> list[float]:
    """Take x and y by turns, and return the corners of the upright box that holds them."""
    return [min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])]
