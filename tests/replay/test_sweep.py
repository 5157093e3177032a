import csv
import re
import subprocess
import sys

from tests.running import satbrief, until

SCENARIO = "hours = 1.7\n[camera]\nevery_s = 300\ndistinct_drawings = 3"


def test_a_cluster_gives_the_table_that_a_local_sweep_does_and_a_sweep_resumes(tmp_path):
    (tmp_path / "short.toml").write_text(SCENARIO)
    sweep = ["sweep", tmp_path / "short.toml", "--stations", "1,4", "--vary", "link.rate_bps=9600,32000", "--out"]
    table = satbrief(*sweep, tmp_path / "local", "--workers", 1).stdout
    rows = list(csv.DictReader((tmp_path / "local" / "sweep.csv").read_text().splitlines()))
    assert [row["stations"] for row in rows] == ["1", "1", "4", "4"]
    assert (tmp_path / "local" / "sweep.png").stat().st_size

    contact = tmp_path / "scheduler.json"
    common = [
        "--scheduler-file",
        contact,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    roles = [["scheduler", "--port", "0"], *[["worker", "--no-nanny", "--nthreads", "1"]] * 2]
    cluster = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *common], stderr=subprocess.DEVNULL) for role in roles
    ]
    try:
        address = until(lambda: contact.exists() and re.search(r"tcp://[\d.:]+", contact.read_text()))[0]
        assert satbrief(*sweep, tmp_path / "cluster", "--scheduler", address).stdout == table
        min((tmp_path / "cluster" / "runs").iterdir()).unlink()
        again = satbrief(*sweep, tmp_path / "cluster", "--scheduler", address)
        assert (again.stdout, again.stderr.splitlines()[0]) == (table, "3 of 4 runs done")
    finally:
        for process in cluster:
            process.kill()
            process.wait()
