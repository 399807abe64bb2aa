"""How much more memory this process may take. psutil knows only the host's, and not a job's or a container's limit."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

ROOT = Path("/")
#: For each version of control groups, by the controller that it lists: where it is mounted, the files with the limit
#: and the use, and the part of that use which is cache and can be given back.
_CONTROL_GROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


_process = functools.cache(psutil.Process)


def free_bytes() -> int:
    return max(0, min([psutil.virtual_memory().available, *_in_control_groups(), *_in_this_job()]))


def _in_control_groups() -> Iterator[int]:
    listing = ROOT / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, path = line.split(":", 2)
        for mount, limit, use, cache in (
            _CONTROL_GROUPS[name] for name in controllers.split(",") if name in _CONTROL_GROUPS
        ):
            for group in (ROOT / mount / each for each in (Path(path.lstrip("/")), *Path(path.lstrip("/")).parents)):
                with contextlib.suppress(OSError, ValueError):  # a group with no limit says "max"
                    room = int((group / limit).read_text()) - int((group / use).read_text())
                    parts = (group / "memory.stat").read_text().split() if (group / "memory.stat").exists() else []
                    yield room + (int(parts[parts.index(cache) + 1]) if cache in parts else 0)


def _in_this_job() -> Iterator[int]:
    process = _process(os.getpid())
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        yield limit - process.memory_info().vms
    # SLURM may enforce its limit by watching the process, with no control group.
    megabytes = [os.environ.get(f"SLURM_{name}", "") for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")]
    each_node, each_cpu, cpus = (int(text) if text.isdecimal() else 0 for text in megabytes)
    if allowed := each_node or each_cpu * cpus:
        yield allowed * 2**20 - process.memory_info().rss
