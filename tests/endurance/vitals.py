"""Measures a running host's resources, through Linux's /proc and the plugin inside the host."""

import signal
from contextlib import suppress
from pathlib import Path

PROC = Path("/proc")


async def counts(process, folder):
    """Returns the host's numbers of tasks, threads, file descriptors and child processes."""
    process.send_signal(signal.SIGUSR1)
    tasks, own = int(await process.stdout.receive()), PROC / str(process.pid)
    return {
        "tasks": tasks,
        "threads": len(list((own / "task").iterdir())),
        "file descriptors": len(list((own / "fd").iterdir())),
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


def _status(entry):
    return dict(line.split(":", 1) for line in (entry / "status").read_text().splitlines())
