"""Converts one file, under limits on memory and time."""

import json
import math
import resource
import signal
import sys
from contextlib import suppress
from importlib import import_module

from mcpl_host_media.formats import decode
from mcpl_host_media.worker import Problem, Record


def main() -> None:
    # A service manager may signal every process when it stops the host. That must not be recorded
    # as a fault of the file, so the worker leaves it to the host to kill it.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    job = json.loads(sys.stdin.buffer.readline())
    # The import comes first, because Python cannot cache bytecode once files are forbidden.
    convert = import_module(f"mcpl_host_media.worker.{job['kind']}").convert
    sys.dont_write_bytecode = True
    _limit(job["seconds"], job["memory_mb"])
    try:
        for record in convert(_read_file(), **job["options"]):
            _write(record)
        return
    except Problem as error:
        problem = str(error)
    except MemoryError:
        problem = f"reading it needs more than {job['memory_mb']} MB of memory"
    except Exception:
        # The parsers raise errors of every type for a bad file, and their messages can quote it.
        problem = "it is damaged"
    _write({"problem": problem})


def _limit(seconds: float, memory_mb: int) -> None:
    """Limits this process. The limits on time end it if the host has died."""
    last_second = math.ceil(seconds) + 5
    signal.alarm(last_second)
    limits = {
        resource.RLIMIT_AS: memory_mb << 20,
        resource.RLIMIT_CPU: last_second,
        resource.RLIMIT_FSIZE: 0,
        resource.RLIMIT_CORE: 0,
    }
    for name, value in limits.items():
        # This fails if the hard limit is already lower, or if the system lacks the limit.
        with suppress(ValueError, OSError):
            resource.setrlimit(name, (value, value))


def _read_file() -> bytes:
    try:
        content = decode(sys.stdin.buffer.read().decode("ascii"))
    except ValueError:
        raise Problem("it is damaged: its data is not valid base64") from None
    if not content:
        raise Problem("it is empty")
    return content


def _write(record: Record) -> None:
    print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
