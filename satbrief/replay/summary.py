"""A replay's results, as `summary.json` holds them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from satbrief.daemon.status import tile_counts
from satbrief.downlink.frames import FRAME_BYTES
from satbrief.downlink.priority import Policy
from satbrief.ground.contents import Contents, iso_time
from satbrief.ground.page import class_name
from satbrief.proto import link_pb2 as wire
from satbrief.replay.flight import Flight
from satbrief.replay.images import sizes_as_pixels

Summary = dict[str, Any]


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
        "camera": "real images" if any(shot.source.drawn is None for shot in flight.plan.shots) else "simulated",
        "tiles": tile_counts(readings),
        "shots_missed_without_power": flight.plan.missed,
        "shots_still_in_inbox": flight.camera.in_inbox(flight.end_s),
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
        "fire_alerts": sum(alert.topic == "fire" for _, alert in contents.alerts()),
        "cloud": _cover(contents),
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
            by_class[f"with {class_name(tile.model, label)}"].append(delay_s)
    delays_s = [delay_s for _, delay_s in sorted(ranked, key=lambda pair: pair[0])]
    quarter = len(delays_s) // 4
    groups: dict[str, Sequence[float]] = {
        "all briefs": delays_s,
        "high priority": delays_s[:quarter],
        "middle priority": delays_s[quarter : len(delays_s) - quarter],
        "low priority": delays_s[len(delays_s) - quarter :],
        **dict(sorted(by_class.items())),
        "fire alerts": [
            (item.received_s or 0) - captured_s.get(alert.tile, 0) for item, alert in contents.alerts() if alert.fires
        ],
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
    arrived = {tile for (_, tile), each in contents.tiles.items() if each.brief.finding.width}
    paths = Counter(capture.path for capture in flight.camera.captures if arrived.intersection(capture.tiles))
    sizes = [(flight.memory.recall(sizes_as_pixels, path, flight.scenario.sensor), n) for path, n in paths.items()]
    return {"lossless": sum(each[0] * n for each, n in sizes), "jpeg": sum(each[1] * n for each, n in sizes)}


def _cover(contents: Contents) -> dict[str, float]:
    """Of the tiles whose bands can tell cloud."""
    findings = [tile.brief.finding for tile in contents.tiles.values()]
    clouds = [each.shares.cloud for each in findings if each.shares.cloud is not None]
    return {
        "tiles_screened": len(clouds),
        "mean_share": round(sum(clouds) / (len(clouds) or 1), 3),
        "tiles_overcast": sum(each.outcome == wire.OVERCAST for each in findings),
    }
