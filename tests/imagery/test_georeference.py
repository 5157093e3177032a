import numpy as np
import pyproj
import pytest
from rasterio.transform import from_origin

from satbrief.imagery.georeference import Georeference
from satbrief.imagery.read import open_scene
from tests.imagery.files import uniform, write_stack

EARTH = pyproj.Geod(ellps="WGS84")


def georeference_of(tmp_path, crs, transform):
    with open_scene(write_stack(tmp_path / "a.tif", uniform([0.1] * 6, 200), crs=crs, transform=transform)) as scene:
        return scene.georeference


def test_a_tile_across_180_degrees_does_not_wrap_round_the_earth():
    corners = [(0.03, 179.97), (0.03, -179.97), (-0.03, 179.97), (-0.03, -179.97)]
    assert Georeference.from_corners(640, 640, corners).locate(480, 320)[1] == pytest.approx(-179.985, abs=1e-6)


@pytest.mark.parametrize(
    ("crs", "west", "north", "pixel"),
    [
        ("EPSG:32760", 830_000, 8_000_000, 60),
        ("EPSG:3031", -1000, 1000, 10),
        ("EPSG:3857", 1e6, 7e6, 900),
        ("EPSG:4326", 10, 55, 1e-4),
        ("EPSG:2263", 990_000, 200_000, 3),
    ],
)
def test_positions_agree_with_proj_within_half_a_pixel(tmp_path, crs, west, north, pixel):
    georeference = georeference_of(tmp_path, crs, from_origin(west, north, pixel, pixel))
    x, y = np.random.default_rng(0).uniform(0, 200, (2, 50))
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    lat, lon = georeference.locate(x, y)
    errors_m = EARTH.inv(lon, lat, *to_degrees.transform(west + x * pixel, north - y * pixel))[2]
    assert errors_m.max() < min(georeference.pixel_sides_m) / 2


def test_web_mercator_pixels_are_measured_on_the_ground(tmp_path):
    _, north = pyproj.Transformer.from_crs("EPSG:4326", "EPSG:3857").transform(54, 0)
    georeference = georeference_of(tmp_path, "EPSG:3857", from_origin(0, north + 1000, 10, 10))
    assert georeference.pixel_sides_m == pytest.approx((5.9, 5.9), abs=0.05)
    lengths_m, axes_deg = georeference.measure(np.full((3, 2), 100.0), np.array([[0, 10.0], [10, 0], [10, 10]]))
    assert lengths_m == pytest.approx([59, 59, 83], abs=0.5)
    assert np.round(axes_deg) % 180 == pytest.approx([0, 90, 135])
