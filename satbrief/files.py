"""File operations that a power cut cannot leave half done, for files and folders alike."""

import ctypes
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Replace `path` with `content`. After a crash it holds the old bytes or the new, never a mix."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync(path.parent)


def sync(path: Path) -> None:
    """Flush a file's bytes, or a folder's entries, to the disk."""
    _with_descriptor(path, os.fsync)


def sync_file_system(path: Path) -> None:
    """Flush all that has been written to the disk that holds `path`. For many files it is far quicker than `sync`."""
    _with_descriptor(path, ctypes.CDLL(None).syncfs)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there. A link is deleted, and never followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def size_of(path: Path) -> int:
    """Return the bytes in a file or a folder. What is not there, or may not be read, counts as 0."""
    if not os.path.isdir(path):
        return _file_size(path)
    return sum(_file_size(os.path.join(folder, name)) for folder, _, names in os.walk(path) for name in names)


def _with_descriptor(path: Path, call: Callable[[int], object]) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        call(descriptor)
    finally:
        os.close(descriptor)


def _file_size(path: Path | str) -> int:
    with suppress(OSError):
        return os.stat(path).st_size
    return 0
