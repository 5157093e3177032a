"""How the daemon stands: as readings for the telemetry table, and as the answer to `status`."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from satbrief.daemon.board import Board
from satbrief.daemon.model_store import ModelStore
from satbrief.daemon.scrubber import Scrubber
from satbrief.daemon.transmitter import Transmitter
from satbrief.downlink.telemetry import TELEMETRY

_COUNTED = [
    key
    for series in TELEMETRY
    if series.name.endswith("_total") or series.key in ("queue_tiles", "queue_bytes", "outbox_bytes", "queued")
    for key in series.keys
]


def readings_of(board: Board, transmitter: Transmitter) -> dict[str, float]:
    """A count is what has been committed. One that fell a little at a restart would look to Prometheus like a surge."""
    totals, elements, oldest = board.db.totals, board.controls.elements, board.tiles.oldest()
    readings: dict[str, float] = {key: totals[key] + board.since_start[key] for key in _COUNTED}
    readings |= {key: totals[key] for key in ("last_scrub_s", "last_uplink_s") if totals[key]}
    if transmitter.window:
        readings["next_window_s"] = transmitter.window.opens.timestamp()
    return (
        readings
        | transmitter.last_window
        | board.ports.gauges()
        | {
            "time_s": board.time.now(),
            "queue_age_s": max(0, board.time.age_s() - oldest.accepted_s) if oldest else 0,
            "scrub_interval_s": board.controls.scrub_interval_s,
            "safe_mode": bool(board.safe_mode),
            "paused": board.controls.paused,
            "clock_trusted": board.time.trusted,
            "link_simulated": board.ports.radio.simulated,
            "window_open": transmitter.is_open,
            "outbox_quota": board.settings.storage.outbox_mb * 1e6,
            "elements_age_s": 0 if elements.designed else board.time.now() - elements.epoch.timestamp(),
        }
    )


def tile_counts(readings: Mapping[str, float]) -> dict[str, int]:
    finished = {fate: f"tiles/{fate}" for fate in ("processed", "rejected", "shed")}
    return {
        name: int(readings[key]) for name, key in ({"captured": "captured", "queued": "queue_tiles"} | finished).items()
    }


def status_of(board: Board, transmitter: Transmitter, scrubber: Scrubber, models: ModelStore) -> dict[str, Any]:
    totals, controls, window = board.db.totals, board.controls, transmitter.window
    names = {model.digest: f"{model.name}@{model.version} ({model.digest})" for model in models.stored()}
    now = board.time.moment()
    return {
        "mode": f"safe: {board.safe_mode}" if board.safe_mode else "paused" if controls.paused else "running",
        "link": "simulated" if board.ports.radio.simulated else "udp",
        "settings": "old: the last reload was refused" if board.ports.gauges().get("reload_refused") else "in force",
        "time": now.isoformat(timespec="seconds"),
        "clock": "trusted" if board.time.trusted else "clock not trusted",
        "tiles": tile_counts(totals),
        "detections": totals["detections"],
        "deadline_misses": totals["late"],
        "outbox": {
            "briefs": totals["queued/brief"],
            "pictures": totals["queued/picture"],
            "briefs_delivered": totals["delivered/brief"],
            "briefs_evicted": totals["evicted/brief"],
        },
        "window": window
        and {
            "station": window.station,
            "opens": window.opens.isoformat(),
            "duration_s": window.duration_s,
            "open": transmitter.is_open,
        },
        "orbit": {
            "name": controls.elements.name,
            "designed": controls.elements.designed,
            "epoch": controls.elements.epoch.isoformat(timespec="seconds"),
            "age_days": round((now - controls.elements.epoch) / timedelta(days=1), 1),
        },
        "models": [names.pop(digest, digest) for digest in controls.models],
        "other_stored_models": list(names.values()),
        "threshold": controls.threshold or "model",
        "priorities": {"weights": controls.weights, "doubling_h": controls.doubling_h, "areas": len(controls.areas)},
        "scrub": {
            "interval_s": controls.scrub_interval_s,
            "count": totals["scrubs"],
            "last_took_ms": scrubber.last_report and scrubber.last_report["took_ms"],
        },
        "upsets": {"injected": totals["injected"], "repaired": totals["repaired"]},
        "worker_restarts": sum(totals[f"restarts/{cause}"] for cause in ("crash", "hang", "wrong_answer")),
    }
