"""Tells a file's format from its first bytes, and whether all of it has arrived. Decodes no pixels."""

import logging
import os
import struct
from enum import Enum
from pathlib import Path
from typing import BinaryIO

from satbrief.errors import SatbriefError
from satbrief.imagery.scene import UnreadableError

SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff"})
_TAIL_BYTES = 1 << 20


class Format(Enum):
    JPEG = (b"\xff\xd8\xff",)
    PNG = (b"\x89PNG\r\n\x1a\n",)
    TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class IncompleteError(UnreadableError):
    """The file ends early. It may still be on its way."""


def images_in(path: Path) -> list[Path]:
    """Return the images in a folder and below it, in order of name. A file stands for itself."""
    if not path.is_dir():
        return [path]
    found = sorted(
        each
        for each in path.rglob("*")
        if each.suffix.lower() in SUFFIXES
        and not each.is_dir()
        and not any(part.startswith(".") for part in each.relative_to(path).parts)
    )
    if not found:
        raise SatbriefError(f"{path} holds no image. Looked for {', '.join(sorted(SUFFIXES))}.")
    return found


def whole_format(path: Path) -> Format:
    """Return the format of a file that is all there. A truncated JPEG would still decode, in part."""
    if not path.is_file():
        raise UnreadableError("it is not a regular file" if path.exists() else "there is no such file")
    with path.open("rb") as file:
        head = file.read(8)
        if not head:
            raise IncompleteError("it is empty")
        for kind in Format:
            if any(magic[: len(head)] == head[: len(magic)] for magic in kind.value):
                if not _IS_WHOLE[kind](file):
                    raise IncompleteError(f"it is a {kind.name} file that ends early")
                return kind
    raise UnreadableError(f"it is not a JPEG, PNG or TIFF file: it starts with {head!r}")


def _tail_holds(file: BinaryIO, marker: bytes, after: int) -> bool:
    file.seek(max(after, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
    return marker in file.read()


def _jpeg_is_whole(file: BinaryIO) -> bool:
    # An embedded thumbnail has an end marker too, so step over the header segments first.
    position = 2
    for _ in range(1024):
        file.seek(position)
        segment = file.read(4)
        if len(segment) < 4:
            return False
        if segment[1] == 0xDA:
            break
        position += 1 if segment[1] == 0xFF else 2 + struct.unpack(">H", segment[2:])[0]
    return _tail_holds(file, b"\xff\xd9", position)


def _png_is_whole(file: BinaryIO) -> bool:
    return _tail_holds(file, b"IEND\xaeB`\x82", 0)


def _tiff_is_whole(file: BinaryIO) -> bool:
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    try:
        with tifffile.TiffFile(file) as tiff:
            page = tiff.pages.first
            file.seek(page.offset)
            # tifffile drops a tag whose value lies past the end, and that might be the georeference.
            (tags,) = struct.unpack(tiff.tiff.tagnoformat, file.read(tiff.tiff.tagnosize))
            ends = [start + length for start, length in zip(page.dataoffsets, page.databytecounts, strict=True)]
            return len(page.tags) == tags and 0 < max(ends) <= size
    except Exception:  # A header that is cut short fails in as many ways as it has fields.
        return False


_IS_WHOLE = {Format.JPEG: _jpeg_is_whole, Format.PNG: _png_is_whole, Format.TIFF: _tiff_is_whole}
