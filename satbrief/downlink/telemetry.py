"""The one table of telemetry. It serves Prometheus and housekeeping.

Housekeeping sends the values by position, so a new series goes at the end.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from satbrief.proto import link_pb2 as wire

_ITEM_KINDS = ("housekeeping", "alert", "reply", "progress", "model", "loss", "brief", "label", "picture")


@dataclass(frozen=True, slots=True)
class Series:
    """Its Prometheus name is `satbrief_` and `name`. A name that ends in `_total` is a counter."""

    name: str
    key: str
    """Its key among the readings. With a label, each value's key is `key/value`."""
    help: str
    label: str = ""
    values: tuple[str, ...] = ()

    @property
    def keys(self) -> list[str]:
        return [f"{self.key}/{value}" for value in self.values] or [self.key]


TELEMETRY = (
    Series("tiles_captured_total", "captured", "Tiles accepted from the camera."),
    Series("tiles_finished_total", "tiles", "Tiles that left the queue.", "outcome", ("processed", "rejected", "shed")),
    Series("queue_tiles", "queue_tiles", "Tiles waiting or being looked at."),
    Series("queue_bytes", "queue_bytes", "Size of the tiles in the queue."),
    Series("queue_oldest_age_seconds", "queue_age_s", "How long the oldest tile in the queue has waited."),
    Series("detections_total", "detections", "Objects found."),
    Series("deadline_misses_total", "late", "Tiles that took longer than their deadline."),
    Series("worker_restarts_total", "restarts", "Workers replaced.", "cause", ("crash", "hang", "wrong_answer")),
    Series("scrubs_total", "scrubs", "Scrubs, timed or commanded."),
    Series("last_scrub_timestamp_seconds", "last_scrub_s", "When the last scrub ended."),
    Series("scrub_interval_seconds", "scrub_interval_s", "The time between timed scrubs."),
    Series("upsets_injected_total", "injected", "Bits flipped on purpose."),
    Series("upsets_repaired_total", "repaired", "Flipped bits found and put right in the live model."),
    Series("golden_repairs_total", "golden_repairs", "Stored copies of a model that were rewritten."),
    Series("damaged_items_total", "damaged_items", "Items in the outbox that failed their checksum."),
    Series("safe_mode", "safe_mode", "1 while no model can run."),
    Series("paused", "paused", "1 while detection is paused by command."),
    Series("clock_trusted", "clock_trusted", "0 after the clock went back or showed an impossible time."),
    Series("link_simulated", "link_simulated", "1 when the link and the ground station are simulated."),
    Series("window_open", "window_open", "1 during a window."),
    Series("next_window_timestamp_seconds", "next_window_s", "When the current or next window opens."),
    Series("windows_total", "windows", "Windows opened."),
    Series("last_window_bytes", "last_window_bytes", "Bytes sent in the last window that closed."),
    Series("last_window_use_ratio", "last_window_use", "The share of that window's frames that carried items."),
    Series("downlink_bytes_total", "wire_bytes", "Bytes sent, with all framing. Exact once a window has closed."),
    Series("uplink_datagrams_total", "uplink", "Datagrams received.", "result", ("accepted", "refused")),
    Series("last_uplink_timestamp_seconds", "last_uplink_s", "When the ground was last heard."),
    Series("outbox_bytes", "outbox_bytes", "Disk that the outbox takes."),
    Series("outbox_quota_bytes", "outbox_quota", "Disk that the outbox may take."),
    Series("outbox_items", "queued", "Items waiting for the ground.", "kind", _ITEM_KINDS),
    Series("items_created_total", "created", "Items put in the outbox.", "kind", _ITEM_KINDS),
    Series("items_delivered_total", "delivered", "Items that the ground confirmed.", "kind", _ITEM_KINDS),
    Series(
        "items_unconfirmed_total", "unconfirmed", "Items that had their repeats, with no uplink.", "kind", _ITEM_KINDS
    ),
    Series("items_evicted_total", "evicted", "Items given up: outbox full, or damaged.", "kind", _ITEM_KINDS),
    Series("pictures_skipped_total", "pictures_skipped", "Tiles that were dropped before their pictures were made."),
    Series("elements_age_seconds", "elements_age_s", "Time since the epoch of the elements. 0 for a designed orbit."),
    Series("disk_free_bytes", "disk_free", "Free space on the state folder's disk."),
    Series("disk_full_total", "disk_full", "Writes that failed on a full disk, since the daemon started."),
    Series("memory_bytes", "memory", "Resident memory.", "process", ("daemon", "worker")),
    Series("board_time_seconds", "time_s", "The time as the daemon believes it. Its timestamps are on this clock."),
    Series("reload_refused", "reload_refused", "1 while the old settings run because a reload was refused."),
    Series("inbox_strays_total", "strays", "Files in the inbox that belong to no tile, such as late sidecars."),
    Series("starts_total", "starts", "Starts of the daemon, reloads included."),
)
_KEYS = [key for series in TELEMETRY for key in series.keys]


def encode_housekeeping(time_s: float, readings: Mapping[str, float]) -> bytes:
    return wire.Housekeeping(time_s=time_s, values=[readings.get(key, math.nan) for key in _KEYS]).SerializeToString()


def decode_housekeeping(payload: bytes) -> tuple[float, dict[str, float]]:
    message = wire.Housekeeping.FromString(payload)
    return message.time_s, {
        key: value for key, value in zip(_KEYS, message.values, strict=False) if math.isfinite(value)
    }
