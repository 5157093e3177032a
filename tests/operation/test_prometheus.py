import json
import re
import runpy
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import pytest

from tests.daemon import rig
from tests.running import SATBRIEF, running_daemon, satbrief, until

CONFIG = Path(__file__).parents[2] / "config"
DASHBOARD = json.loads((CONFIG / "grafana" / "satbrief.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus and promtool are not on PATH")


def promtool(*arguments, **options):
    done = subprocess.run(["promtool", *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def prometheus(folder, config):
    """Give a function that returns the result of a call to its API."""
    (folder / "prometheus.yml").write_text(config)
    shutil.copy(CONFIG / "prometheus" / "alerts.yml", folder)
    options = [
        "--config.file=prometheus.yml",
        "--web.listen-address=127.0.0.1:0",
        "--storage.tsdb.path=data",
        "--storage.tsdb.retention.time=100y",
    ]
    with (folder / "prometheus.log").open("w") as log:
        server = subprocess.Popen(["prometheus", *options], cwd=folder, stderr=log)

    def call(name, **query):
        with urllib.request.urlopen(f"http://{address}/api/v1/{name}?{urllib.parse.urlencode(query)}") as reply:
            return json.load(reply)["data"]

    try:
        said = (folder / "prometheus.log").read_text
        until(lambda: "ready to receive" in said() or server.poll() is not None)
        assert server.poll() is None, said()
        address = until(lambda: re.search(r'Listening on" address=(\S+)', said()))[1]
        yield call
    finally:
        server.kill()
        server.wait()


def filled_in(query, instance):
    return query.replace("$instance", instance).replace("$__rate_interval", "5m").replace("$__range", "1h")


def test_the_dashboard_is_what_its_script_builds():
    assert json.loads(runpy.run_path(str(CONFIG / "grafana" / "dashboard.py"))["build"]()) == DASHBOARD


@needs_prometheus
def test_the_scrape_config_and_the_alert_rules_pass_promtool():
    promtool("check", "config", CONFIG / "prometheus" / "prometheus.yml")
    promtool("test", "rules", CONFIG / "prometheus" / "alerts.test.yml")


def test_each_alert_has_a_test_and_says_what_to_do():
    rules, cases = ((CONFIG / "prometheus" / name).read_text() for name in ("alerts.yml", "alerts.test.yml"))
    names = re.findall(r"alert: (\w+)", rules)
    assert len(names) == rules.count("action: ") > 0
    assert [name for name in names if name not in cases] == []


@needs_prometheus
def test_prometheus_scrapes_the_daemon_and_every_panel_has_data(tmp_path):
    settings = rig.settings(link={"always_in_view": True, "window_s": 10})
    with running_daemon(tmp_path, settings) as daemon:
        config = (CONFIG / "prometheus" / "prometheus.yml").read_text()
        config = config.replace("127.0.0.1:9464", daemon.metrics_address).replace("interval: 5s", "interval: 1s")
        rig.put(daemon.inbox, "tile.jpg", rig.drawn())
        with prometheus(tmp_path, config) as call:
            for query in (filled_in(each, daemon.metrics_address) for each in QUERIES):
                assert until(lambda query=query: call("query", query=query)["result"]), query
            assert call("query", query="satbrief_tiles_captured_total")["result"][0]["value"][1] == "1"
            served = set(call("label/__name__/values"))
        promtool("check", "metrics", input=daemon.metrics())
    assert set(re.findall(r"satbrief_\w+", (CONFIG / "prometheus" / "alerts.yml").read_text())) <= served


@needs_prometheus
def test_a_replays_metrics_load_into_prometheus(tmp_path):
    satbrief("replay", "one-pass", "--out", tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    promtool("tsdb", "create-blocks-from", "openmetrics", tmp_path / "metrics.om", tmp_path / "data")
    end_s = datetime.fromisoformat(summary["start"]).timestamp() + summary["hours"] * 3600
    with prometheus(tmp_path, "") as call:
        [series] = call("query", query="satbrief_tiles_captured_total", time=end_s)["result"]
        assert series["value"][1] == "20"
        instance = series["metric"].get("instance", "")
        empty = [
            query for query in QUERIES if not call("query", query=filled_in(query, instance), time=end_s)["result"]
        ]
    # A replay has no disk or memory of its own, and does not time its stages.
    assert [query for query in empty if not re.search("memory|disk_free|stage", query)] == []


def test_the_live_demo_serves_metrics(tmp_path):
    command = [*SATBRIEF, "demo", "--live", "--metrics", "127.0.0.1:0", "--out", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as demo:
        try:
            address = next(found[1] for line in demo.stderr if (found := re.search(r"Metrics on (\S+)\. ", line)))

            def metrics():
                with urllib.request.urlopen(address, timeout=30) as reply:
                    return reply.read().decode()

            assert until(lambda: re.search(r"^satbrief_tiles_captured_total [1-9]", metrics(), re.M))
        finally:
            demo.kill()
