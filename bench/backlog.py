"""The daemon on a backlog of real tiles, beside `satbrief detect` on the same files: speed, memory and idle CPU."""

import argparse
import math
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.daemon import rig
from tests.running import SATBRIEF, running_daemon

_POLL_S = 0.25
_DEADLINE_MS = 400
_WARM_SHARE = 0.1


def detect_rate(folder, count, threads):
    """Return tiles a second and CPU seconds a tile, from its first line to its last, so without its start."""
    command = [*SATBRIEF, "detect", "--json", "--threads", str(threads), folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0) as process:
        watched, marks, lines = psutil.Process(process.pid), [], 0
        while chunk := process.stdout.read(1 << 16):
            lines += chunk.count(b"\n")
            if not marks or lines == count:
                marks.append((lines, time.perf_counter(), _cpu_s(watched)))
    tiles, wall_s, cpu_s = (last - first for first, last in zip(marks[0], marks[-1], strict=True))
    return tiles / wall_s, cpu_s / tiles


def daemon_run(scratch, folder, count, options):
    """Time from the moment that the backlog appears in the inbox until its last brief is committed."""
    settings = rig.settings(options.in_view, detect={"deadline_ms": _DEADLINE_MS, "threads": options.threads})
    shutil.copytree(folder, staged := scratch / "staged")
    with running_daemon(scratch, settings) as daemon:
        both = [psutil.Process(daemon.process.pid), rig.worker_of(daemon)]
        idle = _idle_share(both, options.idle_s)
        paths, before_s, memory = sorted(staged.iterdir()), [_cpu_s(each) for each in both], []
        for path in paths:
            path.rename(daemon.inbox / path.name)
        began_s, done = time.perf_counter(), 0
        while done < count:
            time.sleep(_POLL_S if done < count - 200 else _POLL_S / 10)
            done = daemon.status()["tiles"]["processed"]
            memory.append((done, sum(each.memory_info().rss for each in both) / 1e6))
        wall_s = time.perf_counter() - began_s
        cpu_s = [(_cpu_s(each) - before) / count for each, before in zip(both, before_s, strict=True)]
        return {
            "rate": count / wall_s,
            "cpu_s": cpu_s,
            "p99_s": _p99_bound(daemon.metrics()),
            "late": daemon.status()["deadline_misses"],
            "warm_mb": next(size for tiles, size in memory if tiles >= count * _WARM_SHARE),
            "last_mb": memory[-1][1],
            "peak_mb": max(size for _, size in memory),
            "idle": idle,
        }


def _cpu_s(process):
    return sum(process.cpu_times()[:2])


def _idle_share(processes, seconds):
    def running_ns():  # Finer than the clock ticks of `cpu_times`.
        threads = (path for each in processes for path in Path(f"/proc/{each.pid}/task").glob("*/schedstat"))
        return sum(int(path.read_text().split()[0]) for path in threads)

    time.sleep(1)
    before_ns = running_ns()
    time.sleep(seconds)
    return (running_ns() - before_ns) / 1e9 / seconds


def _p99_bound(metrics):
    """Return the edge of the histogram's first bucket that holds 99% of the tiles."""
    [family] = (
        each for each in text_string_to_metric_families(metrics) if each.name == "satbrief_tile_duration_seconds"
    )
    buckets = {float(each.labels["le"]): each.value for each in family.samples if "le" in each.labels}
    return min(edge for edge, tiles in buckets.items() if tiles >= 0.99 * buckets[math.inf])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, default=2000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--idle-s", type=float, default=10)
    parser.add_argument("--in-view", action="store_true", help="keep a window open, so that pictures are made and sent")
    options = parser.parse_args()
    tiles, ratios = rig.sample_tiles(550), []
    print(f"{options.tiles} {'real' if rig.REAL_TILES.is_dir() else 'drawn'} tiles, {options.threads} threads")
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(options.tiles):
            rig.put(folder := Path(scratch, "tiles"), f"{number:06}.jpg", tiles[number % len(tiles)])
        for turn in range(options.rounds):
            rate, cpu_s = detect_rate(folder, options.tiles, options.threads)
            run = daemon_run(Path(scratch, str(turn)), folder, options.tiles, options)
            ratios.append(run["rate"] / rate)
            print(
                f"detect {rate:.0f} tiles/s, {cpu_s * 1e3:.2f} ms of CPU each\n"
                f"daemon {run['rate']:.0f} tiles/s, {run['cpu_s'][0] * 1e3:.2f} ms of CPU each and "
                f"{run['cpu_s'][1] * 1e3:.2f} in its worker; p99 under {run['p99_s'] * 1e3:g} ms, {run['late']} late\n"
                f"       memory {run['warm_mb']:.0f} MB after a tenth of the tiles, {run['last_mb']:.0f} at the end, "
                f"{run['peak_mb']:.0f} at most; idle CPU {run['idle']:.2%} of a core"
            )
    print(f"The daemon reaches {statistics.median(ratios):.0%} of the throughput of detect.")


if __name__ == "__main__":
    main()
