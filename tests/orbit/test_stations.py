from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from satbrief.orbit.stations import Station, StationError, find_station, load_stations, parse_station
from tests.orbit.samples import ORBIT
from tests.shared_data import needs_data

TABLE = "name,lat_deg,lon_deg,alt_m,mask_deg\nHill,47.5,11.25,1200,7.5\nCape,-34.5,-58.5,,\n"
STATIONS = (Station("Hill", 47.5, 11.25, 1200, 7.5), Station("Cape", -34.5, -58.5, 0, 5))


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("stations") / "sites.csv"

    def load(text):
        path.write_bytes(text.encode())
        return load_stations(path)

    return load


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t"),
        "Our sites,,,,\n\n" + TABLE.replace("\nCape", "\n,,,,\n# closed\nCape"),
        TABLE.replace("-", "\u2212").replace(",", " , "),
        "Longitude (°E),Latitude,Site,Notes,Height (m),Min elevation\n11.25,47.5,Hill,x,1200,7.5\n301.5,-34.5,Cape\n",
        TABLE.replace("-34.5,-58.5", "34.5°S,58.5 W"),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(load, text):
    assert load(text) == STATIONS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "No stations"),
        (TABLE.replace("lon_deg", "lon_deg_west"), "No stations"),
        (TABLE.replace("47.5", "147.5"), "line 2.*latitude 147.5"),
        (TABLE.replace("47.5", ""), "line 2.*no latitude"),
        (TABLE.replace("47.5", "nan"), "line 2.*latitude 'nan'"),
        (TABLE.replace("-58.5", "-58.5W"), "line 3.*longitude"),
        (TABLE.replace("47.5", "47,5"), "line 2.*more cells"),
        (TABLE.replace("1200", '"1,200"'), "line 2.*two ways"),
        (TABLE.replace(",", ";").replace(".", ",").replace("1200", "1.200"), "line 2.*two ways"),
        (TABLE.replace("Cape", ""), "line 3.*no name"),
        (TABLE.replace("Cape", "\x1b[32mCape"), "line 3.*control characters"),
        (TABLE.replace("alt_m", "alt_ft"), "'alt_ft' is unclear"),
        (TABLE.replace("alt_m", "elevation"), "'elevation' is unclear"),
        (TABLE.replace("alt_m", "latitude"), "Two columns"),
        (TABLE + " " * 1_000_000, "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_doubtful_table_is_refused_with_the_line_and_the_cause(load, text, cause):
    with pytest.raises(StationError, match=f"sites.csv.*{cause}"):
        load(text)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(where=st.integers(0, len(TABLE)), removed=st.integers(0, 4), inserted=st.text('09-.,;e"\n\0NW°', max_size=3))
def test_a_damaged_table_is_read_or_refused_and_never_crashes(load, where, removed, inserted):
    with suppress(StationError):
        assert load(TABLE[:where] + inserted + TABLE[where + removed :])


def test_an_ambiguous_name_lists_choices_that_each_pick_one(load):
    catalogue = load("name,provider,lat,lon\nHill,North,1,1\nHill,South,2,2\nHill,South,3,3\n")
    with pytest.raises(StationError, match=r'3 stations.*"Hill \(North\)".*"Hill \(South\) \(line 4\)"'):
        find_station("hill", catalogue)
    assert [find_station(station.name, catalogue).lat_deg for station in catalogue] == [1, 2, 3]


def test_a_name_is_found_whatever_its_case_and_accents():
    assert find_station("punta-arenas").name == "Punta Arenas"
    assert find_station("TROMSO").name == "Tromsø"


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(StationError, match="choose from: Svalbard"):
        find_station("Svalbart")


def test_coordinates_are_read_with_or_without_a_height():
    assert parse_station("-33.9, 18.4") == Station("-33.9,18.4", -33.9, 18.4)
    assert parse_station("37.94N,75.46W,12") == Station("37.94N,75.46W", 37.94, -75.46, 12)
    with pytest.raises(StationError, match="decimal points"):
        parse_station("78,23,15,41")


@needs_data
def test_the_published_list_loads_with_unique_names_and_blank_heights_as_zero():
    catalogue = load_stations(ORBIT / "stations.csv")
    assert len({station.name for station in catalogue}) == 113
    assert {station.alt_m for station in catalogue} == {0}
    assert all(find_station(station.name, catalogue) == station for station in catalogue)
    with pytest.raises(StationError, match=r"Hawaii \(KSAT\).*Hawaii \(Aws\)"):
        find_station("Hawaii", catalogue)
