import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from satbrief.errors import SatbriefError
from satbrief.lab.labels import load_labels
from satbrief.lab.tiling import tiled

DOTA = "imagesource:GoogleEarth\ngsd:0.5\n20 10 60 10 60 40 20 40 ship 0\n"


def dataset_in(folder, label_folder, text, size=(100, 200)):
    for name in ("images", label_folder):
        (folder / name).mkdir(exist_ok=True)
    cv2.imwrite(str(folder / "images" / "a.png"), np.full((*size, 3), 90, np.uint8))
    (folder / label_folder / "a.txt").write_text(text, newline="")
    (folder / "data.yaml").write_text("train: images\nnames: [ship]")
    return folder if label_folder == "labelTxt" else folder / "data.yaml"


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("labelTxt", DOTA),
        ("labelTxt", "\ufeff" + DOTA.replace("\n", "\r\n\r\n").replace(" ", "\t")),
        ("labels", "0 0.2 0.25 0.2 0.3"),
        ("labels", "0 0.1 0.1 0.3 0.1 0.3 0.4\r\n\r\n"),
    ],
    ids=["DOTA", "DOTA from Windows", "YOLO", "YOLO polygon"],
)
def test_every_form_gives_the_same_box(tmp_path, form, text):
    dataset = load_labels(dataset_in(tmp_path, form, text))
    assert dataset.classes == ("ship",)
    assert dataset.tiles[0].corners.tolist() == [pytest.approx([20, 10, 60, 40])]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("0 40 25 40 30", "shares"), ("3 .2 .2 .2 .2", "class 3"), ("0 0,2 0,2 0,2 0,3", "decimal point")],
)
def test_a_wrong_line_is_named(tmp_path, text, cause):
    with pytest.raises(SatbriefError, match=f"a.txt, line 1.*{cause}"):
        load_labels(dataset_in(tmp_path, "labels", text))


@given(st.sampled_from(["labels", "labelTxt"]), st.lists(st.sampled_from(["0", "0.5", "1", "nan", "ship", "\n", "-9"])))
def test_any_line_is_refused_or_gives_finite_boxes(tmp_path_factory, form, words):
    try:
        dataset = load_labels(dataset_in(tmp_path_factory.mktemp("any"), form, " ".join(words)))
    except SatbriefError:
        return
    assert np.isfinite(dataset.tiles[0].corners).all()


def test_a_large_dota_image_is_tiled_and_each_object_is_whole_in_a_tile(tmp_path):
    lines = [f"{x} 700 {x + 90} 700 {x + 90} 790 {x} 790 ship 0" for x in range(0, 1900, 237)]
    tiles = tiled(
        load_labels(dataset_in(tmp_path, "labelTxt", "\n".join(lines), (1500, 2000))), tmp_path / "tiles"
    ).tiles
    origins = [np.tile([int(part) for part in tile.path.stem.split("-")[:0:-1]], 2) for tile in tiles]
    boxes = {
        tuple(box) for tile, origin in zip(tiles, origins, strict=True) for box in (tile.corners + origin).tolist()
    }
    assert boxes >= {(x, 700, x + 90, 790) for x in range(0, 1900, 237)}
    assert {cv2.imread(str(tile.path)).shape for tile in tiles} == {(768, 768, 3)}
