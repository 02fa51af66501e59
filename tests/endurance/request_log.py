"""A record of every request. The model inside the host writes it, and the audit reads it.

It is a file in the host's folder, so it includes the requests that a kill cut short.
"""

import json
import re
import sys
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from endurance.markers import markers_in_request
from endurance.scripts import Room

_FILE = "requests.jsonl"
_PROMPT = re.compile(r"This is edition (\d+) of the prompt\.")


def prompt_of(edition):
    """Returns a system prompt that shows which edition of the settings it came from."""
    return f"This is edition {edition} of the prompt."


class Request(NamedTuple):
    """One request. `prompt` and `model` are the editions of those settings.

    Only a round has a turn and a room. The host cannot have begun to prepare it before
    `not_before`, which is when the model finished with the previous round in that room, or else
    when it was opened. `writes` is the marker of the reasoning or the summary that answers it.
    """

    time: datetime
    not_before: datetime
    room: Room | None
    markers: list[str]
    purpose: str
    turn_id: int | None
    prompt: int | None
    model: int
    writes: str | None

    def __str__(self):
        whose = f" of turn {self.turn_id} in {self.room}" if self.room else ""
        return f"the {self.purpose}{whose} at {self.time:%H:%M:%S.%f}"

    __repr__ = __str__


class RequestLog:
    """The side of one opened model. `edition` is that of the settings that it was opened with."""

    def __init__(self, edition):
        self._edition, self._opened, self._free_since = edition, datetime.now(UTC), {}

    @contextmanager
    def answering(self, request, turn, writes):
        """Records a request, which the model answers or fails during this block."""
        room = turn_id = prompt = None
        if request.purpose == "round":
            room, turn_id = Room.of(turn.place), turn.id
            prompt = int(_PROMPT.search(request.system)[1])
        times = datetime.now(UTC), self._free_since.get(room, self._opened)
        about = request.purpose, turn_id, prompt, self._edition, writes
        row = *map(datetime.isoformat, times), room, markers_in_request(request), *about
        with Path(_FILE).open("a") as file:
            file.write("\n" + json.dumps(row))  # A kill may have left the last line unfinished.
        try:
            yield
        finally:
            self._free_since[room] = datetime.now(UTC)


def read_requests(folder):
    """Returns all the requests, oldest first."""
    requests = []
    for line in path.read_text().splitlines() if (path := folder / _FILE).exists() else []:
        with suppress(json.JSONDecodeError):
            time, not_before, room, markers, *rest = json.loads(line)
            times = map(datetime.fromisoformat, (time, not_before))
            markers = list(map(sys.intern, markers))
            requests.append(Request(*times, room and Room(*room), markers, *rest))
    return requests
