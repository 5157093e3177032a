"""The camera port, as a folder that files are copied or moved into."""

import os
import time
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from satbrief.daemon.ports import Arrival
from satbrief.files import size_of, sync
from satbrief.imagery.formats import SUFFIXES, IncompleteError, check_whole
from satbrief.imagery.scene import UnreadableError
from satbrief.imagery.sidecar import SUFFIX, read_sidecar, sidecar_of

_POLL_S = 0.2
_SETTLE_S = 0.2
"""How long a file must be untouched. Some writers go back to mend a header."""
_BATCH = 64


class Inbox:
    """A file is offered when all of it is there. One that stays unfinished is offered at last, with the problem."""

    def __init__(self, folder: Path, destination: Path, incomplete_after_s: float, bands: Collection[str]) -> None:
        """A folder of bands is complete once it has all of `bands`."""
        self._bands = bands
        self.folder = folder
        self._destination = destination
        self._incomplete_after_s = incomplete_after_s
        self._unseen: deque[str] = deque()
        self._waiting: dict[str, tuple[tuple[int, float], float]] = {}
        """For each unfinished file: its size and time of change, and since when they have been so."""
        self._stems: set[str] = set()

    async def arrivals(self, within_s: float) -> list[Arrival]:
        if not self._unseen:
            await anyio.sleep(min(_POLL_S, within_s))
            self._list()
        await anyio.lowlevel.checkpoint()
        batch = [self.folder / self._unseen.popleft() for _ in range(min(_BATCH, len(self._unseen)))]
        offered = []
        for path in batch:
            with suppress(FileNotFoundError):  # Its writer has renamed it since the listing.
                offered.append(self._examine(path))
        return [arrival for arrival in offered if arrival]

    def hand_over(self, moves: Sequence[tuple[Path, Path]]) -> None:
        for source, target in moves:
            self._waiting.pop(source.name, None)
            # The row holds the sidecar by now. It goes first, so that a crash cannot leave it looking orphaned.
            if sidecar := sidecar_of(source):
                sidecar.unlink()
            with suppress(FileNotFoundError):  # The tile's brief will say that there is no such file.
                source.rename(target)
        sync(self._destination)
        sync(self.folder)

    def _list(self) -> None:
        self.folder.mkdir(0o770, exist_ok=True)
        names = sorted(os.listdir(self.folder))
        self._unseen.extend(names)
        self._waiting = {name: self._waiting[name] for name in self._waiting.keys() & names}
        self._stems = {stem for name in names if not name.endswith(SUFFIX) for stem in (name, Path(name).stem)}

    def _examine(self, path: Path) -> Arrival | None:
        is_folder = path.is_dir() and not path.is_symlink()
        if is_folder and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
            # Linux moves a folder only for a user who may write to it.
            problem = "the daemon may not write to this folder, so it cannot take it. Make it writable for the group"
            return Arrival(path, 0, problem=problem, is_tile=False) if self._overdue(path.name, (0, 0)) else None
        changed_s = max(each.lstat().st_ctime for each in [path, *(path.iterdir() if is_folder else ())])
        if abs(time.time() - changed_s) < _SETTLE_S:
            return None
        size = size_of(path) if is_folder or path.is_file() else 0
        if path.suffix == SUFFIX and not is_folder:
            if path.stem in self._stems or not self._overdue(path.name, (size, changed_s)):
                return None
            problem = "no tile came for this sidecar, or its tile had already been taken. Write the sidecar first"
            return Arrival(path, size, problem=problem, is_tile=False)
        sidecar = None
        try:
            sidecar = read_sidecar(sidecar_of(path))
            if path.name.startswith(".") or not (is_folder or path.suffix.lower() in SUFFIXES):
                raise IncompleteError(f"it was never given a name that ends in {', '.join(sorted(SUFFIXES))}")
            check_whole(path, self._bands)
        except (IncompleteError, PermissionError) as error:
            if not self._overdue(path.name, (size, changed_s)):
                return None
            return Arrival(
                path, size, sidecar, f"{error}, and it did not change for {self._incomplete_after_s:g} s", True
            )
        except (UnreadableError, OSError) as error:
            return Arrival(path, size, sidecar, str(error))
        return Arrival(path, size, sidecar)

    def _overdue(self, name: str, look: tuple[int, float]) -> bool:
        if name not in self._waiting or self._waiting[name][0] != look:
            self._waiting[name] = look, anyio.current_time()
        if anyio.current_time() - self._waiting[name][1] < self._incomplete_after_s:
            return False
        del self._waiting[name]
        return True
