"""Small scenarios."""

from satbrief.replay.scenario import Scenario

CLEAN = {"bit_error_rate_at_horizon": 0, "bit_error_rate_at_zenith": 0, "uplink_loss": 0, "bursts_per_minute": 0}


def bench(hours, tiles, every_s=1, link=None, **more):
    """The satellite is always in view, on a clean channel unless `link` says otherwise."""
    camera = {"count": tiles, "every_s": every_s, "distinct_drawings": 8}
    link = {"always_in_view": True, "channel": CLEAN} | (link or {})
    return Scenario.model_validate({"hours": hours, "camera": camera, "link": link} | more)


def event(name, at_s, lasts_s=None, **more):
    return {"event": name, "at_h": at_s / 3600, **({"lasts_h": lasts_s / 3600} if lasts_s else {}), **more}
