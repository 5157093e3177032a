"""Two stored copies of a bundle, in blocks that each carry a CRC, and repair from whichever blocks are intact.

The manifest lies inside those blocks, so it is protected as the weights are.
"""

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from zlib_ng.zlib_ng import crc32

from satbrief.detect.bundle import Bundle, digest_of
from satbrief.errors import SatbriefError
from satbrief.files import write_atomically

_BLOCK_BYTES = 1024
_STORED_BYTES = _BLOCK_BYTES + 4
_MAX_DISPUTED_BYTES = 10


class UnrepairableError(SatbriefError):
    """Every copy of some part of the model is damaged."""


@dataclass(frozen=True, slots=True)
class GoldenCopies:
    folder: Path
    digest: str

    @classmethod
    def install(cls, folder: Path, bundle: Bundle) -> "GoldenCopies":
        folder.mkdir(exist_ok=True)
        copies = cls(folder, bundle.digest)
        copies.mend(bundle.packed)
        return copies

    @property
    def paths(self) -> list[Path]:
        return [self.folder / f"{self.digest}.{letter}" for letter in "ab"]

    def recover(self, live: bytes = b"") -> bytes:
        """Return the packed bundle, whole. `live` is the copy in memory, which may be damaged too."""
        copies = []
        for path in self.paths:
            copies.append(_read(path))
            packed = _without_crcs(copies[-1])
            if digest_of(packed) == self.digest:
                return packed
        if digest_of(live) == self.digest:
            return live
        packed = _pieced_together(copies, live)
        if digest_of(packed) != self.digest:
            raise UnrepairableError(f"Model {self.digest} is damaged in the same place in every copy.")
        return packed

    def damaged(self, packed: bytes) -> list[Path]:
        """Return the copies that differ from a packed bundle, as read from the disk and not from the page cache."""
        stored = _with_crcs(packed)
        return [path for path in self.paths if _read(path, cached=False) != stored]

    def mend(self, packed: bytes) -> int:
        """Rewrite each copy that differs from a packed bundle. Return how many did."""
        if digest_of(packed) != self.digest:  # It may have lain in memory for months.
            raise UnrepairableError(f"The copy of model {self.digest} that was to mend the others is damaged too.")
        damaged = self.damaged(packed)
        for path in damaged:
            write_atomically(path, _with_crcs(packed))
        return len(damaged)


def _read(path: Path, cached: bool = True) -> bytes:
    # A copy that is missing or unreadable is just a damaged copy.
    with suppress(OSError), path.open("rb", buffering=0) as file:
        if not cached:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return file.read()
    return b""


def _crc(block: bytes) -> bytes:
    return crc32(block).to_bytes(4, "little")


def _cut(content: bytes, size: int) -> list[bytes]:
    return [content[start : start + size] for start in range(0, len(content), size)]


def _with_crcs(packed: bytes) -> bytes:
    return b"".join(block + _crc(block) for block in _cut(packed, _BLOCK_BYTES))


def _without_crcs(stored: bytes) -> bytes:
    full = len(stored) // _STORED_BYTES
    blocks = np.frombuffer(stored, np.uint8, full * _STORED_BYTES).reshape(full, _STORED_BYTES)
    return blocks[:, :_BLOCK_BYTES].tobytes() + stored[full * _STORED_BYTES : -4]


def _pieced_together(copies: list[bytes], live: bytes) -> bytes:
    pieces = []
    for *stored, in_memory in itertools.zip_longest(
        *(_cut(copy, _STORED_BYTES) for copy in copies), _cut(live, _BLOCK_BYTES), fillvalue=b""
    ):
        first = stored[0][:-4]
        pieces.append(first if first and _crc(first) == stored[0][-4:] else _best_guess(stored, in_memory))
        if len(pieces[-1]) < _BLOCK_BYTES:
            break
    return b"".join(pieces)


def _best_guess(stored: list[bytes], in_memory: bytes) -> bytes:
    crcs = {block[-4:] for block in stored}
    versions = [each for each in (*(block[:-4] for block in stored), in_memory) if each]
    # If no guess has a stored CRC, the CRCs may be what is damaged. The digest has the last word.
    return next((each for each in _guesses(versions) if _crc(each) in crcs), b"".join(versions[-1:]))


def _guesses(versions: list[bytes]) -> Iterator[bytes]:
    """Yield what a block might be: each version, and then mixtures, for when all are damaged in different places."""
    yield from versions
    if len(set(map(len, versions))) != 1 or len(versions) < 2:
        return
    a, b, *third = (np.frombuffer(version, np.uint8) for version in versions)
    for c in third:
        yield (a & b | a & c | b & c).tobytes()
    if len(disputed := np.flatnonzero(a != b)) <= _MAX_DISPUTED_BYTES:
        mixture = a.copy()
        for choice in itertools.product(*zip(a[disputed], b[disputed], strict=True)):
            mixture[disputed] = choice
            yield mixture.tobytes()
