"""Sends `kill -9` to a busy daemon at random moments, then checks that every tile has exactly one brief."""

import argparse
import json
import random
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from satbrief.proto import link_pb2 as wire
from tests.daemon import rig
from tests.running import SATBRIEF, running_daemon, until

_FIRST_CAPTURE_S = 1_800_000_000
_TILES_A_LIFE = 24
_SETTINGS = rig.settings(detect={"threads": 2}, storage={"queue_tiles": 20, "recent_mb": 0.5})
"""Small quotas, so that kills also fall on shedding and tidying."""


def campaign(folder, kills, seed):
    """Return the final counts, and how many kills found the daemon at each kind of work. Fails on any miscount."""
    chance, contents, state = random.Random(seed), rig.sample_tiles(20), folder / "state"
    folder.mkdir(parents=True, exist_ok=True)
    (config := folder / "satbrief.toml").write_text(_SETTINGS)
    command = [*SATBRIEF, "run", "--config", config, "--state", state, "--metrics", "127.0.0.1:0"]
    given, moments, busy_s = {}, Counter(), None
    for _ in range(kills):
        for _ in range(_TILES_A_LIFE - len(list(state.glob("inbox/*.jpg")))):
            name, number = f"{len(given):06}.jpg", len(given)
            given[name] = broken = chance.random() < 0.1
            rig.put(state / "inbox", f"{number:06}.json", json.dumps({"captured_at": _time(number)}).encode())
            rig.put(state / "inbox", name, b"not a picture" if broken else chance.choice(contents))
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                busy_s = _wait_for_a_moment(process, state, chance, busy_s)
                assert process.poll() is None, "the daemon ended by itself"
                workers = psutil.Process(process.pid).children()
            finally:
                process.kill()
        for worker in workers:  # It must not outlive its daemon.
            until(lambda worker=worker: _has_ended(worker))
        moments[_doing(state, folder / "copy")] += 1

    with running_daemon(folder, _SETTINGS) as daemon:
        tiles = rig.finished(daemon, len(given))
        until(lambda: not rig.query(state, "SELECT 1 FROM tiles WHERE stage != 'kept'"))
    briefs = rig.briefs(state)
    assert briefs.keys() == given.keys()
    for number, (name, broken) in enumerate(given.items()):
        [brief] = briefs[name]
        assert brief.finding.outcome in (wire.SHED, wire.UNREADABLE if broken else wire.LOOKED), name
        assert brief.captured_s == _FIRST_CAPTURE_S + number, name
    told = Counter(brief.finding.outcome for [brief] in briefs.values())
    fates = {"processed": told[wire.LOOKED], "rejected": told[wire.UNREADABLE], "shed": told[wire.SHED]}
    assert tiles == {"captured": len(given), "queued": 0, **fates}
    assert len(list(state.glob("quarantine/*/files/*.jpg"))) == fates["rejected"]
    assert not list(state.glob("inbox/*"))
    assert not rig.alerts(state, "database")
    return tiles, moments


def _time(number):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(_FIRST_CAPTURE_S + number))


def _wait_for_a_moment(process, state, chance, busy_s):
    """A moment that is even in time would mostly find Python importing, so most start from a sign of work.

    Return how long the daemon takes from opening its socket to an empty queue, measured once.
    """
    socket, waiting = state / "control.sock", min(state.glob("inbox/*.json"))
    before = _changed_ns(socket)
    _spin(process, lambda: _changed_ns(socket) not in (before, None))
    began_s, aim = time.monotonic(), chance.random()
    if busy_s is None:
        until(lambda: process.poll() is not None or _idle(state))
        return time.monotonic() - began_s
    if aim < 0.3:  # The first sidecar goes just after the commit that accepts its batch.
        _spin(process, lambda: not waiting.exists())
        time.sleep(chance.uniform(0, 0.1) ** 2)
    else:
        time.sleep(chance.uniform(0, 0.3) if aim < 0.45 else chance.uniform(0.6, 1.4) * busy_s)
    return busy_s


def _idle(state):
    return not any(state.glob("inbox/*")) and not rig.query(state, "SELECT 1 FROM tiles WHERE stage = 'queued'")


def _spin(process, condition):
    while not condition() and process.poll() is None:
        time.sleep(0.001)


def _changed_ns(path):
    with suppress(FileNotFoundError):
        return path.stat().st_ctime_ns
    return None


def _has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def _doing(state, copy):
    """Tell from a copy of the database, because opening the real one would tidy up after the kill."""
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir()
    for path in state.glob("state.db*"):
        shutil.copy(path, copy)
    rows = rig.query(copy, "SELECT id, stage FROM tiles")
    files = {int(path.name.partition("-")[0]) for path in state.glob("tiles/*")}
    if any(stage == "queued" and tile not in files for tile, stage in rows):
        return "moving tiles in"
    if any(stage in ("shed", "rejected") or tile not in files for tile, stage in rows):
        return "deleting or quarantining"
    if any(state.glob("inbox/*")):
        return "starting"
    return "tiles queued" if any(stage == "queued" for _, stage in rows) else "making pictures, or idle"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tiles, moments = campaign(Path(scratch), options.kills, options.seed)
    print(f"After {options.kills} kills, every tile has one brief, with its own sidecar's time: {tiles}")
    print(f"The kills found it: {dict(moments)}")


if __name__ == "__main__":
    main()
