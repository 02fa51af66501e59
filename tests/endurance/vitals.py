"""Measures a running host's resources, through Linux's /proc and the plugin inside the host."""

import signal
from contextlib import suppress
from pathlib import Path

PROC = Path("/proc")

STORE_DESCRIPTORS = 5
"""SQLite keeps a closed reader's descriptor for the next one. So it may come to hold one for the
writer and one for each of the four searches that can run at once, and that is no leak.
"""


async def counts(process, folder):
    """Returns the host's numbers of tasks, threads, file descriptors and child processes."""
    process.send_signal(signal.SIGUSR1)
    tasks, own = int(await process.stdout.receive()), PROC / str(process.pid)
    return {
        "tasks": tasks,
        "threads": len(list((own / "task").iterdir())),
        "file descriptors": _descriptors(own),
        "child processes": len(descendants(process, folder)),
    }


def resident_mib(process):
    return int(_status(PROC / str(process.pid))["VmRSS"].split()[0]) / 1024


def descendants(process, folder):
    """Returns the ids of the processes that the host started.

    Zombies are recognised by their parent's id, and orphans by running in the host's folder.
    """
    found = []
    for each in PROC.glob("[0-9]*"):
        with suppress(OSError):
            is_child = int(_status(each)["PPid"]) == process.pid
            if is_child or (each / "cwd").readlink() == folder.resolve():
                found.append(int(each.name))
    return [pid for pid in found if pid != process.pid]


def _descriptors(entry):
    """Counts a process's descriptors, as if the store already had all that it may keep."""
    names = []
    for each in (entry / "fd").iterdir():
        with suppress(OSError):
            names.append(each.readlink().name)
    return len(names) + max(STORE_DESCRIPTORS - names.count("history.sqlite3"), 0)


def _status(entry):
    return dict(line.split(":", 1) for line in (entry / "status").read_text().splitlines())
