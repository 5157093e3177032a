"""A replay's results, as `summary.json` holds them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from satbrief.daemon.status import tile_counts
from satbrief.downlink.frames import FRAME_BYTES
from satbrief.downlink.priority import Policy
from satbrief.ground.contents import Contents, iso_time
from satbrief.ground.page import class_name
from satbrief.imagery.read import open_scene
from satbrief.imagery.scene import UnreadableError
from satbrief.proto import link_pb2 as wire
from satbrief.replay.flight import Flight
from satbrief.settings import Sensor

Summary = dict[str, Any]

JPEG_QUALITY = 75


def summarise(flight: Flight, contents: Contents, breaches: Mapping[str, str | None]) -> Summary:
    readings, tally = flight.last_readings, contents.archive.tally
    windows = _windows(flight)
    wire_bytes = sum(window["wire_bytes"] for window in windows)
    briefs, chips = tally(wire.BRIEF)[1], tally(wire.PICTURE)[1]
    other = sum(tally(kind)[1] for kind in wire.Kind.values()) - briefs - chips
    idle = sum(contact.idle_frames for contact in flight.radio.contacts) * FRAME_BYTES
    return {
        "title": flight.scenario.title,
        "seed": flight.scenario.seed,
        "start": iso_time(flight.start_s),
        "hours": round((flight.end_s - flight.start_s) / 3600, 3),
        "link": "simulated",
        "camera": "real images"
        if any(each.shot.source.drawn is None for each in flight.camera.captures)
        else "simulated",
        "tiles": tile_counts(readings),
        "shots_missed_without_power": flight.camera.missed,
        "deadline_misses": int(readings["late"]),
        "briefs": {
            "delivered": len(contents.tiles),
            "on_board": int(readings["queued/brief"]),
            "evicted": int(readings["evicted/brief"]),
            "sent_unconfirmed": int(readings["unconfirmed/brief"]),
        },
        "pictures": {
            "delivered": tally(wire.PICTURE)[0],
            "on_board": int(readings["queued/picture"]),
            "evicted": int(readings["evicted/picture"]),
            "tiles_skipped": int(readings["pictures_skipped"]),
        },
        "detections": {
            "found": int(readings["detections"]),
            "delivered": sum(len(tile.brief.finding.detections) for tile in contents.tiles.values()),
        },
        "delay_s": _delays(flight, contents),
        "bytes": {
            "briefs": briefs,
            "chips": chips,
            "other_items": other,
            "idle_frames": idle,
            "framing_padding_and_resends": wire_bytes - briefs - chips - other - idle,
            "wire": wire_bytes,
        },
        "as_pixels": _as_pixels(flight, contents),
        "frame_bytes": FRAME_BYTES,
        "windows": windows,
        "upsets": {"injected": sum(count for _, count in flight.upsets), "repaired": int(readings["repaired"])},
        "worker_restarts": int(sum(count for key, count in readings.items() if key.startswith("restarts/"))),
        "invariants": {name: breach is None for name, breach in breaches.items()},
        "breaches": {name: breach for name, breach in breaches.items() if breach},
    }


def _windows(flight: Flight) -> list[dict[str, Any]]:
    sent, idle = Counter[Any](), Counter[Any]()
    for contact in flight.radio.contacts:
        sent[contact.window] += contact.wire_bytes
        idle[contact.window] += contact.idle_frames * FRAME_BYTES
    return [
        {
            "station": window.station,
            "opens": iso_time(window.opens.timestamp()),
            "duration_s": window.duration_s,
            "wire_bytes": wire_bytes,
            "use": round((wire_bytes - idle[window]) * 8 / (flight.scenario.link.rate_bps * window.duration_s), 4),
        }
        for window, wire_bytes in sent.items()
    ]


def _delays(flight: Flight, contents: Contents) -> dict[str, dict[str, float]]:
    """From capture to the ground, for what arrived. Priority is value per byte, under the scenario's settings."""
    priorities = flight.scenario.priorities
    policy = Policy(priorities.weights, flight.mission.areas, priorities.doubling_h)
    captured_s = {tile: capture.shot.time_s for capture in flight.camera.captures for tile in capture.tiles}
    ranked: list[tuple[float, float]] = []
    by_class = defaultdict(list)
    for tile in contents.tiles.values():
        finding, delay_s = tile.brief.finding, (tile.item.received_s or 0) - captured_s.get(tile.item.id, 0)
        ranked.append((-policy.values(finding, tile.model.classes)[0] / tile.item.wire_bytes, delay_s))
        for label in set(finding.detections.labels.tolist()):
            by_class[f"with a detection of {class_name(tile.model, label)}"].append(delay_s)
    delays_s = [delay_s for _, delay_s in sorted(ranked, key=lambda pair: pair[0])]
    quarter = len(delays_s) // 4
    groups: dict[str, Sequence[float]] = {
        "all briefs": delays_s,
        "high priority": delays_s[:quarter],
        "middle priority": delays_s[quarter : len(delays_s) - quarter],
        "low priority": delays_s[len(delays_s) - quarter :],
        **dict(sorted(by_class.items())),
        "pictures": [(item.received_s or 0) - captured_s.get(picture.tile, 0) for item, picture in contents.pictures()],
    }
    return {
        name: {
            "count": len(each),
            "median": round(float(np.median(each)), 1),
            "p95": round(float(np.percentile(each, 95)), 1),
        }
        for name, each in groups.items()
        if each
    }


def _as_pixels(flight: Flight, contents: Contents) -> dict[str, int]:
    """Return what the tiles whose briefs arrived would have taken as pictures."""
    sizes = cache(_encoded_sizes)
    arrived = {tile for (_, tile), each in contents.tiles.items() if each.brief.finding.width}
    each = [
        sizes(capture.path, flight.scenario.sensor)
        for capture in flight.camera.captures
        if arrived.intersection(capture.tiles)
    ]
    return {"lossless_png": sum(png for png, _ in each), "jpeg": sum(jpeg for _, jpeg in each)}


def _encoded_sizes(path: Path, sensor: Sensor) -> tuple[int, int]:
    try:
        with open_scene(path, sensor) as scene:
            pixels = cv2.cvtColor(scene.read(scene.extent).true_colour(), cv2.COLOR_RGB2BGR)
    except UnreadableError:
        return 0, 0
    return len(cv2.imencode(".png", pixels)[1]), len(
        cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    )
