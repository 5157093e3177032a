"""How many cores this process may use."""

import os
from contextlib import suppress
from pathlib import Path


def allowed_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """Count the cores in the affinity mask, or fewer under a cgroup v2 CPU quota. More threads would be throttled."""
    cores = len(os.sched_getaffinity(0))
    group = Path(membership.read_text().rpartition("0::")[2].strip().lstrip("/"))
    for level in (group, *group.parents):
        with suppress(OSError, ValueError):  # No such file, or "max": no quota at this level.
            quota, period = map(int, (cgroups / level / "cpu.max").read_text().split())
            cores = min(cores, max(1, round(quota / period)))
    return cores
