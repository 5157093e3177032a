"""Opens an image file as a scene."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray

from satbrief.imagery.formats import Format, whole_format
from satbrief.imagery.scene import RGB, Scene, UnreadableError, check_size

# JPEG and PNG cannot be read in windows, so the whole picture has to fit in memory.
MAX_PICTURE_PIXELS = 8192 * 8192
_MAX_PICTURE_BYTES = 256 << 20


@contextmanager
def open_scene(path: Path) -> Iterator[Scene]:
    """Raises UnreadableError, on opening or on reading, with a reason that does not repeat the path."""
    try:
        kind = whole_format(path)
        if kind is Format.TIFF:
            from satbrief.imagery.geotiff import open_geotiff  # rasterio takes 0.1 s and 30 MB to import.

            with open_geotiff(path) as scene:
                yield scene
        else:
            yield _picture(path, kind)
    except OSError as error:
        raise UnreadableError(error.strerror or str(error)) from None


def read_whole(path: Path) -> NDArray[np.uint8]:
    try:
        with open_scene(path) as scene:
            return scene.read(scene.extent)
    except UnreadableError as error:
        raise UnreadableError(f"{path} cannot be read: {error}.") from None


def _picture(path: Path, kind: Format) -> Scene:
    """Pixels are taken as stored: EXIF rotation and transparency are ignored."""
    if path.stat().st_size > _MAX_PICTURE_BYTES:
        raise UnreadableError(f"it is over the {_MAX_PICTURE_BYTES >> 20} MB limit for {kind.name}. Use GeoTIFF")
    content = path.read_bytes()
    with _decoding(kind):
        if kind is Format.JPEG:
            height, width, *_ = simplejpeg.decode_jpeg_header(content)
        else:
            width, height = struct.unpack_from(">II", content, 16)
    check_size(width, height, MAX_PICTURE_PIXELS)

    @cache
    def pixels() -> NDArray[np.uint8]:
        with _decoding(kind):
            if kind is Format.JPEG:
                # Unlike OpenCV, this refuses damaged data instead of filling it with grey.
                return np.asarray(simplejpeg.decode_jpeg(content, strict=True))
            decoded = cv2.imdecode(
                np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
            )
            if decoded is None:
                raise ValueError("its data does not decode")
            return np.asarray(decoded)

    return Scene(width, height, RGB, None, lambda region: pixels()[region.slices])


@contextmanager
def _decoding(kind: Format) -> Iterator[None]:
    try:
        yield
    except (ValueError, struct.error, cv2.error) as error:
        raise UnreadableError(f"it is a damaged {kind.name} file: {error}") from None
