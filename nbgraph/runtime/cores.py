"""How many cores this process may use."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def allowed_cores() -> int:
    """Those on which the calling thread may run at this moment."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_cores() -> int:
    """A container often sees all of a machine's cores, and is stopped once it has used its quota of their time."""
    return min([allowed_cores(), *_quotas(_MEMBERSHIPS, _GROUPS)])


@functools.cache
def _quotas(memberships: Path, groups: Path) -> list[int]:
    """In cores, rounded up, of each control group that has one."""
    quotas = []
    for folder, files in _cpu_groups(memberships, groups):
        with contextlib.suppress(OSError, ValueError):  # `max` is no quota
            quota, period = (int(word) for file in files for word in (folder / file).read_text().split())
            quotas += [math.ceil(quota / period)] if min(quota, period) > 0 else []
    return quotas


def _cpu_groups(memberships: Path, groups: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """The process's groups and all that lie above them, with the files that would hold a quota and its period."""
    with contextlib.suppress(OSError, ValueError):
        for line in memberships.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            own = Path(name.lstrip("/"))
            for group in (own, *own.parents):
                if not controllers:
                    yield groups / group, ("cpu.max",)
                elif "cpu" in controllers.split(","):
                    yield groups / "cpu" / group, ("cpu.cfs_quota_us", "cpu.cfs_period_us")
