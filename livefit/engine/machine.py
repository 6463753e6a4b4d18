"""How much memory this process may use, and giving back what it has freed."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path


def available_memory(proc: Path = Path("/proc/self")) -> int:
    """Return the machine's memory in bytes, or a control group's limit if that is less."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in _limit_files(proc):
        with contextlib.suppress(OSError):
            if (text := file.read_text().strip()).isdecimal():  # Without a limit it says "max".
                limits.append(int(text))
    return min(limits)


def release_freed_memory() -> None:
    """glibc would keep it in the heap of each thread that once used it."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _limit_files(proc: Path) -> Iterator[Path]:
    """Yield the limit's file for the process's own cgroup and each ancestor, in v1 and v2."""
    try:
        groups, mounts = (os.fsdecode((proc / n).read_bytes()) for n in ("cgroup", "mountinfo"))
    except OSError:  # Only Linux has them.
        return
    own: dict[str, Path] = {}  # By controller. The one hierarchy of v2 has the name "".
    for line in groups.splitlines():
        _, controllers, path = line.split(":", 2)
        own |= dict.fromkeys(controllers.split(","), Path(path))
    for line in mounts.splitlines():
        mount, _, source = (part.split(" ") for part in line.partition(" - "))
        if source[0] == "cgroup2":
            group, name = own.get(""), "memory.max"
        elif source[0] == "cgroup" and "memory" in source[-1].split(","):
            group, name = own.get("memory"), "memory.limit_in_bytes"
        else:
            continue
        root, folder = mount[3:5]  # A container mounts only its own part of the hierarchy.
        below = group.relative_to(root) if group and group.is_relative_to(root) else Path()
        yield from (folder / each / name for each in (below, *below.parents))
