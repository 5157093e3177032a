"""Tables and numbers as people and spreadsheets write them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

_MAX_TITLE_ROWS = 30
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)


def plain(text: str) -> str:
    """Undo what a web page or a word processor does to spaces, minus signs and line ends."""
    text = re.sub("[\ufeff\u200b]", "", text)
    text = re.sub("[\u00a0\u2007\u2009\u202f]", " ", text)
    return re.sub("\r\n?", "\n", re.sub("[\u2212\u2013]", "-", text))


def key_of(name: str) -> str:
    """Return a name without case, accents, spaces or punctuation, for comparison."""
    return "".join(letter for letter in unicodedata.normalize("NFKD", name).casefold() if letter.isalnum())


def to_number(text: str) -> float | None:
    """Read a number with a decimal point or a decimal comma. Unlike `float`, refuse `nan` and `1_0`."""
    text = text.strip().replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else None


@dataclass(frozen=True, slots=True)
class Table:
    header: list[str]
    rows: list[tuple[int, list[str]]]
    """Each row that has content, after its line number."""


def find_table(text: str, is_header: Callable[[list[str]], bool]) -> Table | None:
    """Return the table under the first row that `is_header` accepts, whichever separator makes it one."""
    for separator in ",;\t|":
        rows = _rows(text, separator)
        for _, (_, header) in zip(range(_MAX_TITLE_ROWS), rows, strict=False):
            if is_header(header):
                # Joined files repeat the header.
                return Table(header, [(line, row) for line, row in rows if row != header and row[0][:1] != "#"])
    return None


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [" ".join(cell.split()) for cell in row]
        if any(cells):
            yield reader.line_num, cells
