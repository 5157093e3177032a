"""Files that could not be used, each in a folder of its own with the reason."""

import os
from contextlib import suppress
from pathlib import Path

from satbrief.files import remove, size_of
from satbrief.imagery.sidecar import SUFFIX

_MAX_ENTRIES = 1000
_REASON = "reason.txt"
_SIZE = "size-when-set-aside"
_FILES = "files"


class Quarantine:
    """Over its quota, the oldest entries go. The newest always stays."""

    def __init__(self, folder: Path, quota_bytes: int) -> None:
        self._folder = folder
        self._quota_bytes = quota_bytes
        entries = sorted(folder.iterdir(), key=lambda entry: entry.lstat().st_mtime_ns)
        self._sizes = {entry: size_of(entry) for entry in entries}
        self._watched = {entry: int(text) for entry in entries if (text := _text_of(entry / _SIZE)).isdecimal()}

    def add(
        self, key: str, source: Path, name: str, sidecar: bytes | None, reason: str, watch_size: int | None
    ) -> None:
        """With `watch_size`, the file is watched, and goes back once its size is another."""
        entry = self._folder / key
        (entry / _FILES).mkdir(parents=True, exist_ok=True)
        (entry / _REASON).write_text(f"{reason}\n", encoding="utf-8")
        if sidecar is not None:
            (entry / _FILES / Path(name).with_suffix(SUFFIX)).write_bytes(sidecar)
        with suppress(FileNotFoundError, PermissionError):
            source.rename(entry / _FILES / name)
        self._sizes[entry] = size_of(entry)
        if watch_size is not None:
            self._watched[entry] = watch_size + len(sidecar or b"")
            (entry / _SIZE).write_text(str(self._watched[entry]))
        while len(self._sizes) > _MAX_ENTRIES or (
            len(self._sizes) > 1 and sum(self._sizes.values()) > self._quota_bytes
        ):
            self._drop(next(iter(self._sizes)))

    def return_grown(self, inbox: Path) -> None:
        """A stalled `cp` still holds its file open, and goes on writing to it here."""
        for entry, size in list(self._watched.items()):
            if size_of(entry / _FILES) > size:
                files = sorted((entry / _FILES).iterdir(), key=lambda file: file.suffix != SUFFIX)
                if not any(os.path.lexists(inbox / file.name) for file in files):
                    for file in files:
                        file.rename(inbox / file.name)
                    self._drop(entry)

    def _drop(self, entry: Path) -> None:
        remove(entry)
        del self._sizes[entry]
        self._watched.pop(entry, None)


def _text_of(path: Path) -> str:
    return path.read_text() if path.is_file() else ""
