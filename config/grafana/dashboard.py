"""Builds the dashboard: `python config/grafana/dashboard.py > config/grafana/satbrief.json`."""

import re
from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BigValueColorMode, BigValueGraphMode
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DataSourceRef,
    ValueMap,
    ValueMappingResult,
    VariableRefresh,
)

PROMETHEUS = DataSourceRef(type_val="prometheus", uid="satbrief-prometheus")
Panel = TypeVar("Panel", stat.Panel, timeseries.Panel)


def query(expression: str) -> prometheus.Dataquery:
    """Narrow every metric to the daemon that is chosen at the top of the page."""
    narrowed = re.sub(r"(satbrief_\w+)(?:\{(.*?)\})?", r'\1{instance="$instance",\2}', expression)
    return prometheus.Dataquery().expr(narrowed.replace(",}", "}")).datasource(PROMETHEUS)


def titled(panel: Panel, title: str, unit: str) -> Panel:
    return panel.title(title).unit(unit).datasource(PROMETHEUS)


def number(title: str, unit: str, expression: str) -> stat.Panel:
    return (
        titled(stat.Panel(), title, unit)
        .span(3)
        .height(3)
        .graph_mode(BigValueGraphMode.NONE)
        .color_mode(BigValueColorMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(query(expression).instant().ref_id("A"))
    )


def state(title: str, expression: str, *names: tuple[str, str]) -> stat.Panel:
    """`names` has a text and a colour for 0, for 1, and so on."""
    mapping = ValueMap(options={str(value): ValueMappingResult(*name) for value, name in enumerate(names)})
    return number(title, "none", expression).mappings([mapping]).color_mode(BigValueColorMode.BACKGROUND)


def graph(title: str, unit: str, lines: dict[str, str]) -> timeseries.Panel:
    panel = titled(timeseries.Panel(), title, unit).span(8).height(7).min(0)
    panel.legend(common.VizLegendOptions().show_legend(True))
    for letter, (legend, expression) in zip(ascii_uppercase, lines.items(), strict=False):
        panel.with_target(query(expression).range().legend_format(legend).ref_id(letter))
    return panel


def rate(counter: str) -> str:
    return f"rate(satbrief_{counter}[$__rate_interval])"


def tile_time(quantile: float) -> str:
    return f"histogram_quantile({quantile}, {rate('tile_duration_seconds_bucket')})"


def mean(histogram: str) -> str:
    return f"{rate(f'{histogram}_sum')} / {rate(f'{histogram}_count')}"


GOOD, ODD, BAD = "green", "orange", "red"
NOW = "satbrief_board_time_seconds"
ROWS: dict[str, list[stat.Panel | timeseries.Panel]] = {
    "Now": [
        state(
            "Detection",
            "clamp_max(satbrief_paused + 2 * satbrief_safe_mode, 2)",
            ("running", GOOD),
            ("paused", ODD),
            ("safe mode", BAD),
        ),
        state("Link", "satbrief_link_simulated", ("UDP", GOOD), ("simulated", ODD)),
        state("Clock", "satbrief_clock_trusted", ("not trusted", BAD), ("trusted", GOOD)),
        state("Window", "satbrief_window_open", ("closed", "blue"), ("open", GOOD)),
        number("Next window in", "s", f"clamp_min(satbrief_next_window_timestamp_seconds - {NOW}, 0)"),
        number("Since the ground was heard", "s", f"{NOW} - satbrief_last_uplink_timestamp_seconds"),
        number("Since the last scrub", "s", f"{NOW} - satbrief_last_scrub_timestamp_seconds"),
        number("Age of the elements", "s", "satbrief_elements_age_seconds"),
    ],
    "Tiles": [
        graph(
            "Tiles a second",
            "short",
            {
                "captured": rate("tiles_captured_total"),
                "{{outcome}}": rate("tiles_finished_total"),
                "late": rate("deadline_misses_total"),
            },
        ),
        graph("Time a tile", "s", {"median": tile_time(0.5), "99th percentile": tile_time(0.99)}),
        graph("Mean time in each stage", "s", {"{{stage}}": mean("stage_duration_seconds")}),
        graph("Tiles in the queue", "short", {"waiting": "satbrief_queue_tiles"}),
        graph("Age of the oldest tile in the queue", "s", {"age": "satbrief_queue_oldest_age_seconds"}),
        graph("Detections a second", "short", {"detections": rate("detections_total")}),
    ],
    "Link": [
        graph("Downlink", "bps", {"with framing": f"8 * {rate('downlink_bytes_total')}"}),
        graph("Bytes in the last window", "decbytes", {"sent": "satbrief_last_window_bytes"}),
        graph("Use of the last window", "percentunit", {"frames with items": "satbrief_last_window_use_ratio"}),
        graph("Waiting for the ground", "short", {"{{kind}}": 'satbrief_outbox_items{kind=~"brief|picture|alert"}'}),
        graph(
            "Briefs a second",
            "short",
            {
                fate: rate(f'items_{fate}_total{{kind="brief"}}')
                for fate in ("created", "delivered", "unconfirmed", "evicted")
            },
        ),
        graph("Uplink datagrams a second", "short", {"{{result}}": rate("uplink_datagrams_total")}),
    ],
    "Integrity and resources": [
        graph(
            "Upsets and repairs so far",
            "short",
            {
                "bits injected": "satbrief_upsets_injected_total",
                "bits repaired": "satbrief_upsets_repaired_total",
                "stored copies rewritten": "satbrief_golden_repairs_total",
                "damaged items": "satbrief_damaged_items_total",
            },
        ),
        graph("Scrubs an hour", "short", {"scrubs": "increase(satbrief_scrubs_total[1h])"}),
        graph(
            "Starts so far",
            "short",
            {"daemon": "satbrief_starts_total", "worker: {{cause}}": "satbrief_worker_restarts_total"},
        ),
        graph("Memory", "decbytes", {"{{process}}": "satbrief_memory_bytes"}),
        graph("Disk", "decbytes", {"free": "satbrief_disk_free_bytes", "queue": "satbrief_queue_bytes"}),
        graph("Outbox", "percentunit", {"of its quota": "satbrief_outbox_bytes / satbrief_outbox_quota_bytes"}),
    ],
}


def build() -> str:
    board = (
        dashboard.Dashboard("satbrief")
        .uid("satbrief")
        .timezone("utc")
        .time("now-1h", "now")
        .refresh("5s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.QueryVariable("instance")
            .datasource(PROMETHEUS)
            .query(f"label_values({NOW}, instance)")
            .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        )
    )
    for title, panels in ROWS.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for panel_id, each in enumerate(built.panels or [], 1):
        each.id_val = panel_id
    return JSONEncoder(sort_keys=True, indent=1).encode(built)


if __name__ == "__main__":
    print(build())
