import json
from datetime import datetime

import pytest
from click.testing import CliRunner

from satbrief.cli.passes import passes
from satbrief.orbit.elements import UnusableElementsError
from tests.orbit.samples import SINKING, STATIONARY, TLE


@pytest.fixture
def run(tmp_path):
    def run(*arguments, elements=TLE):
        (tmp_path / "elements").write_text(elements)
        common = ["--elements", str(tmp_path / "elements"), "--start", "2026-03-01T12:00Z", "--station", "-33.9,18.4"]
        return CliRunner().invoke(passes, [*common, *arguments], catch_exceptions=False)

    return run


def test_json_has_the_documented_keys_and_utc_times(run):
    records = json.loads(run("--json").stdout)
    assert records
    for record in records:
        assert list(record) == ["rise", "set", "peak_deg", "window_opens", "window_s"]
        assert record["rise"].endswith("Z")
        assert record["rise"] <= record["window_opens"] < record["set"]
        length = datetime.fromisoformat(record["set"]) - datetime.fromisoformat(record["rise"])
        assert record["window_s"] == pytest.approx(min(300, length.total_seconds()), abs=0.002)


def test_the_table_has_a_row_for_each_pass(run):
    rows = [line for line in run().stdout.splitlines() if line.startswith("2026-03-0")]
    assert len(rows) == len(json.loads(run("--json").stdout))


def test_a_named_station_brings_its_mask_unless_one_is_given(run, tmp_path):
    (tmp_path / "sites.csv").write_text("name,lat,lon,mask\nCape,-33.9,18.4,20\n")
    named = ("--stations", str(tmp_path / "sites.csv"), "--station", "cape", "--json")
    assert run(*named).stdout == run("--mask", "20", "--json").stdout
    assert run(*named, "--mask", "0").stdout == run("--mask", "0", "--json").stdout != run(*named).stdout


def test_a_warning_about_old_elements_stays_out_of_the_json(run):
    result = run("--start", "2026-03-12", "--json")
    assert "days old" in result.stderr
    assert json.loads(result.stdout)


def test_a_decayed_satellite_is_refused_and_a_decay_during_the_search_is_reported(run):
    with pytest.raises(UnusableElementsError, match="decayed"):
        run("--start", "2026-03-20", elements=SINKING.to_text())
    assert "decayed" in run("--hours", "200", elements=SINKING.to_text()).stderr


def test_no_pass_and_an_endless_pass_are_put_in_words(run):
    assert "stays up" in run(elements=STATIONARY.to_text()).stdout
    assert "No passes" in run("--station", "0,180", elements=STATIONARY.to_text()).stdout


@pytest.mark.parametrize(
    "arguments",
    [("--station", "95,0"), ("--station", "Atlantis"), ("--start", "01/03/2026"), ("--hours", "nan"), ("--mask", "91")],
)
def test_a_wrong_option_is_a_usage_error_that_names_it(run, arguments):
    result = run(*arguments)
    assert result.exit_code == 2
    assert arguments[0] in result.stderr
