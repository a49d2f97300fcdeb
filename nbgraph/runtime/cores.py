"""How many cores this process may use, and how many threads it should."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from nbgraph.backends.cpu.native import limit_default_threads
from nbgraph.errors import OptionError

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def default_threads() -> int:
    """For a function that names none."""
    return named_threads() or (min(_share_of_a_worker(), usable_cores()) if _is_worker() else usable_cores())


def named_threads() -> int | None:
    text = os.environ.get("NBGRAPH_NUM_THREADS")
    if text and not (text.strip().isdecimal() and int(text)):
        raise OptionError(f"NBGRAPH_NUM_THREADS must be a whole number of 1 or more, not {text!r}")
    return int(text) if text else None


def _is_worker() -> bool:
    """Whether `multiprocessing` has started this process, as it does joblib's and Dask's.

    A spawned child has its name by the time that it imports the main module, and its parent only later.
    """
    if (process := sys.modules.get("multiprocessing.process")) is None:
        return False
    return process.parent_process() is not None or process.current_process().name != "MainProcess"


def _share_of_a_worker() -> int:
    """What its pool says, or else 1, since a pool usually has a process for each core.

    Only a worker may heed the variable: Dask sets it to 1 in the process that starts a cluster, too.
    """
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, int(outermost)) if outermost.isdecimal() else 1


def _after_fork() -> None:
    """A forked worker inherits programs that were recorded for all of the cores. Just yet it does not know itself."""
    if (util := sys.modules.get("multiprocessing.util")) is not None:
        util.register_after_fork(default_threads, lambda count: limit_default_threads(count()))


os.register_at_fork(after_in_child=_after_fork)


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
