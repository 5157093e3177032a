"""TIFF files, read a window at a time."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
import rasterio.warp
from numpy.typing import NDArray
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from satbrief.errors import SatbriefError
from satbrief.imagery.georeference import Floats, Georeference
from satbrief.imagery.scene import RGB, Region, Scene, UnreadableError, check_size

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@contextmanager
def open_geotiff(path: Path) -> Iterator[Scene]:
    # Listing a queue of thousands of files, in search of companions, would cost more than the tile.
    settings = rasterio.Env(GDAL_CACHEMAX=64 << 20, GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR", PROJ_NETWORK="OFF")
    try:
        with settings, rasterio.open(path.absolute(), driver="GTiff") as file:
            check_size(file.width, file.height)
            if file.dtypes[0] != "uint8" or file.colorinterp[:3] != (
                ColorInterp.red,
                ColorInterp.green,
                ColorInterp.blue,
            ):
                raise UnreadableError(
                    f"it has {file.count} bands of {file.dtypes[0]}, and only 8-bit RGB TIFFs are read"
                )

            def read(region: Region) -> NDArray[np.uint8]:
                return np.ascontiguousarray(
                    file.read((1, 2, 3), window=rasterio.windows.Window(*region)).transpose(1, 2, 0)
                )

            yield Scene(file.width, file.height, RGB, _georeference(file), read)
    except (RasterioError, CPLE_BaseError) as error:
        raise UnreadableError(f"it is a damaged TIFF file: {error.__cause__ or error}") from None


def _georeference(file: rasterio.DatasetReader) -> Georeference | None:
    if not file.crs or file.transform.is_identity:
        return None

    def exact(x: Floats, y: Floats) -> tuple[Floats, Floats]:
        a, b, c, d, e, f = file.transform[:6]
        lon, lat = rasterio.warp.transform(
            file.crs, "EPSG:4326", (a * x + b * y + c).ravel(), (d * x + e * y + f).ravel()
        )
        return np.reshape(lat, x.shape), np.reshape(lon, x.shape)

    try:
        return Georeference.fitted(file.width, file.height, exact)
    except SatbriefError as error:
        raise UnreadableError(str(error)) from None
