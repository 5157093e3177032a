"""The images that labels name."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from satbrief.errors import SatbriefError
from satbrief.imagery.read import open_scene
from satbrief.imagery.scene import UnreadableError


@contextmanager
def named_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise SatbriefError(f"{path} cannot be read: {error}.") from None


def size_of(path: Path) -> tuple[int, int]:
    with named_errors(path), open_scene(path) as scene:
        return scene.width, scene.height
