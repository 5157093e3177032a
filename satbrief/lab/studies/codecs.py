"""The ways in which a satellite might send a tile's pixels instead of a brief."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray

from satbrief.imagery.pixels import Photo, Pixels, square_roots


def jpeg_files(pixels: Pixels, quality: int) -> list[NDArray[np.uint8]]:
    """A picture is one file. Reflectance is one file a band, of square roots, which keeps dark water."""
    if isinstance(pixels, Photo):
        images = [pixels.rgb[..., ::-1]]
    else:
        images = [square_roots([plane], white=1) for plane in pixels.planes.values()]
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return [cv2.imencode(".jpg", image, settings)[1] for image in images]


def through_jpeg(pixels: Pixels, quality: int) -> Pixels:
    images = [np.asarray(cv2.imdecode(file, cv2.IMREAD_UNCHANGED)) for file in jpeg_files(pixels, quality)]
    if isinstance(pixels, Photo):
        return Photo(np.ascontiguousarray(images[0][..., ::-1]))
    planes = (np.square(image / np.float32(255)) for image in images)
    return replace(pixels, planes=dict(zip(pixels.planes, planes, strict=True)))


def _numbers(pixels: Pixels) -> list[NDArray[Any]]:
    """Return each band as integers: a picture's bytes, or reflectance in Sentinel-2's steps and with its offset."""
    if isinstance(pixels, Photo):
        return list(cv2.split(pixels.rgb))
    return [np.rint(plane * 10_000 + 1000).clip(0, 65_535).astype(np.uint16) for plane in pixels.planes.values()]


def _ccsds_121(pixels: Pixels) -> int:
    flags = imagecodecs.AEC.FLAG.DATA_PREPROCESS
    return sum(len(imagecodecs.aec_encode(band, flags=flags, blocksize=16, rsi=128)) for band in _numbers(pixels))


def _jpeg_ls(pixels: Pixels) -> int:
    # Noise grows in JPEG-LS, past the room that the encoder would make for it.
    return sum(len(imagecodecs.jpegls_encode(band, out=2 * band.nbytes + 1024)) for band in _numbers(pixels))


LOSSLESS: dict[str, Callable[[Pixels], int]] = {"CCSDS 121": _ccsds_121, "JPEG-LS": _jpeg_ls}
"""Each gives the bytes that it takes, band by band."""
