"""Two stored copies of a bundle, in blocks that each carry a CRC, and repair from whichever blocks are intact.

The manifest lies inside those blocks, so it is protected as the weights are.
"""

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
        for path in self.paths:
            packed = _without_crcs(_read(path))
            if digest_of(packed) == self.digest:
                return packed
        if digest_of(live) == self.digest:
            return live
        packed = _pieced_together([_read(path) for path in self.paths], live)
        if digest_of(packed) != self.digest:
            raise UnrepairableError(f"Model {self.digest} is damaged in the same place in every copy.")
        return packed

    def mend(self, packed: bytes) -> int:
        """Rewrite each copy that differs from a packed bundle that is known to be whole. Return how many did."""
        stored = b"".join(
            block + _crc(block)
            for block in (packed[start : start + _BLOCK_BYTES] for start in range(0, len(packed), _BLOCK_BYTES))
        )
        damaged = [path for path in self.paths if _read(path) != stored]
        for path in damaged:
            write_atomically(path, stored)
        return len(damaged)


def _read(path: Path) -> bytes:
    with suppress(OSError):  # A copy that is missing or unreadable is just a damaged copy.
        return path.read_bytes()
    return b""


def _crc(block: bytes) -> bytes:
    return crc32(block).to_bytes(4, "little")


def _blocks(stored: bytes) -> list[bytes]:
    return [stored[start : start + _STORED_BYTES] for start in range(0, len(stored), _STORED_BYTES)]


def _without_crcs(stored: bytes) -> bytes:
    return b"".join(block[:-4] for block in _blocks(stored))


def _pieced_together(copies: list[bytes], live: bytes) -> bytes:
    stored = [_blocks(copy) for copy in copies]
    pieces = []
    for index in range(max(map(len, stored))):
        blocks = [copy[index] for copy in stored if index < len(copy)]
        candidates = [block[:-4] for block in blocks] + [live[index * _BLOCK_BYTES : (index + 1) * _BLOCK_BYTES]]
        crcs = {block[-4:] for block in blocks}
        if len(candidates) == 3 and len(set(map(len, candidates))) == 1:
            # With the same block damaged in all three, a vote still gets each bit that two have right.
            a, b, c = (np.frombuffer(candidate, np.uint8) for candidate in candidates)
            candidates.append((a & b | a & c | b & c).tobytes())
        pieces.append(next((each for each in candidates if each and _crc(each) in crcs), candidates[-1]))
    return b"".join(pieces)
