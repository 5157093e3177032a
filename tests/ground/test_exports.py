import csv
import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from satbrief.downlink.briefs import Brief, encode_brief
from satbrief.ground.archive import open_archive
from satbrief.ground.contents import Contents
from satbrief.ground.exports import export
from satbrief.ground.receivers import decode_recording
from satbrief.ground.station import Station
from satbrief.imagery.findings import Finding
from satbrief.proto import link_pb2 as wire
from tests.downlink.samples import CLASSES, finding, one, recording_of, scattered
from tests.running import satbrief

NAME = "=cmd()<script>alert(1)</script>.jpg"
ITEMS = [
    (wire.MODEL, 1, wire.Model(name="aerial", version="1", classes=CLASSES)),
    (wire.BRIEF, 1, encode_brief(Brief(finding(one(1)), 1_800_000_000, 1))),
    (wire.LABEL, 1, wire.Label(name=NAME)),
    (wire.BRIEF, 2, encode_brief(Brief(finding(scattered(2000)), None, 1))),
    (wire.BRIEF, 3, encode_brief(Brief(Finding(wire.SHED)))),
    (wire.BRIEF, 4, encode_brief(Brief(finding(), None, 1))),
    (wire.LOSS, 1, wire.Loss(reason="evicted", tiles=[5])),
]


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A recording that holds everything twice, among noise, decoded twice."""
    folder = tmp_path_factory.mktemp("ground")
    (folder / "pass.bin").write_bytes(Random(0).randbytes(3000).join([recording_of(ITEMS)] * 2))
    for _ in range(2):
        satbrief("ground", "decode", folder / "pass.bin", "--archive", folder)
    return folder


def test_each_detection_is_stored_once_and_a_tile_with_2000_arrives_whole(exported):
    features = json.loads((exported / "detections.geojson").read_text())["features"]
    assert len(features) == len(rows_of(exported / "detections.csv")) == 2001
    assert features[0]["geometry"]["coordinates"] == pytest.approx([10, 54], abs=1e-4)
    assert [features[0]["properties"][key] for key in ("class", "captured")] == ["airplane", "2027-01-15T08:00:00Z"]


def test_the_accounting_tells_not_looked_at_from_nothing_there(exported):
    rows = [(row["status"], row["detections"]) for row in rows_of(exported / "tiles.csv")]
    assert rows == [("ok", "1"), ("ok", "2000"), ("shed", ""), ("ok", "0"), ("brief-lost", "")]


def test_a_files_name_stays_text_in_the_page_and_the_spreadsheet(exported):
    assert rows_of(exported / "tiles.csv")[0]["file"] == f"'{NAME}"
    assert "<script>alert" not in (exported / "index.html").read_text()


def test_a_file_that_is_no_recording_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    assert "no intact" in satbrief("ground", "decode", tmp_path / "notes.txt", "--archive", tmp_path, status=1).stderr


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(wire.Kind.values()), st.integers(1, 4), st.binary(max_size=40)), max_size=20))
def test_any_items_in_good_frames_are_stored_and_exported(tmp_path_factory, items):
    folder = tmp_path_factory.mktemp("any")
    (folder / "pass.bin").write_bytes(recording_of([*items, ITEMS[1]]))
    with open_archive(folder, durable=False) as archive:
        decode_recording(Station(archive), folder / "pass.bin")
        export(Contents(archive), folder)
        stored = [(each.id, each.payload) for each in archive.items(wire.BRIEF)]
    assert sorted(stored) == sorted(
        {(item, payload) for kind, item, payload in [*items, ITEMS[1]] if kind == wire.BRIEF}
    )


def test_ids_that_are_used_again_lose_nothing_and_repeat_nothing(tmp_path):
    other = [ITEMS[0], (wire.BRIEF, 1, encode_brief(Brief(finding(one(3)), 1_900_000_000, 1))), ITEMS[2]]
    other.append((wire.BRIEF, 2, encode_brief(Brief(finding(scattered(300, seed=1)), None, 1))))
    for turn, items in enumerate([ITEMS, other, ITEMS, other]):
        (tmp_path / "pass.bin").write_bytes(recording_of(items))
        said = satbrief("ground", "decode", tmp_path / "pass.bin", "--archive", tmp_path).stderr
        assert ("uses its ids again" in said) == (turn == 1)
    rows = rows_of(tmp_path / "detections.csv")
    assert len(rows) == 2001 + 301
    assert [(row["class"], row["file"][1:]) for row in rows if row["tile"] == "1"] == [
        ("airplane", NAME),
        ("harbor", NAME),
    ]


def test_on_a_branch_a_brief_with_the_same_bytes_is_a_new_tile_only_under_a_new_name(tmp_path):
    def flight(time_s, *names):
        items = [(wire.HOUSEKEEPING, 1, wire.Housekeeping(time_s=time_s))]
        items += [(wire.BRIEF, tile, ITEMS[4][2]) for tile in (1, 2)]
        return recording_of(items + [(wire.LABEL, tile, wire.Label(name=name)) for tile, name in enumerate(names, 1)])

    for recording in (flight(1, "a", "b"), flight(2, "a", "c")):
        (tmp_path / "pass.bin").write_bytes(recording)
        satbrief("ground", "decode", tmp_path / "pass.bin", "--archive", tmp_path)
    assert [row["file"] for row in rows_of(tmp_path / "tiles.csv")] == ["a", "b", "c"]
