"""Text from users' files, and text that is safe to show."""

from itertools import islice
from pathlib import Path

from satbrief.errors import SatbriefError

_CHUNK_CHARS = 1 << 16


def read_text(path: Path | str, max_chars: int, error: type[SatbriefError] = SatbriefError) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            # One read of the whole limit would reserve that much memory for any file.
            text = "".join(islice(iter(lambda: file.read(_CHUNK_CHARS), ""), max_chars // _CHUNK_CHARS + 1))
    except UnicodeDecodeError:
        text = "\0"
    except OSError as cause:
        raise error(f"{path} cannot be read: {cause.strerror}. Check the path.") from None
    if "\0" in text:  # UTF-16 without its mark is valid UTF-8 too.
        raise error(f"{path} is not UTF-8 text. Save it as UTF-8.")
    if len(text) > max_chars:
        raise error(f"{path} is over the limit of {max_chars:,} characters. Keep only what you need.")
    return text


def printable(text: str) -> str:
    """Return valid UTF-8 on one line. A file's name may be any bytes, and must not drive a terminal."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
