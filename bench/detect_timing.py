"""Times contestants in turns, so that a change in the machine's load falls on all of them."""

import platform
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

Key = TypeVar("Key")


class Timing(NamedTuple):
    """Medians of the rounds."""

    wall_s: float
    cpu_s: float


def interleaved(runs: Mapping[Key, Callable[[], object]], rounds: int) -> dict[Key, Timing]:
    """One more round comes first, to warm up."""
    times: dict[Key, list[Timing]] = {name: [] for name in runs}
    for _ in range(rounds + 1):
        for name, run in runs.items():
            wall_s, cpu_s = time.perf_counter(), time.process_time()
            run()
            times[name].append(Timing(time.perf_counter() - wall_s, time.process_time() - cpu_s))
    return {name: Timing(*map(median, zip(*each[1:], strict=True))) for name, each in times.items()}


def processor() -> str:
    """Name the processor and its integer dot products, on which every ratio depends."""
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"(?:model name|CPU part)\s*: (.*)", info)
    features = [each for each in ("avx2", "avx512_vnni", "avx_vnni", "amx_int8", "asimddp") if each in info.split()]
    return f"{name[1] if name else 'unknown'} ({', '.join([platform.machine(), *features])})"
