"""A record of the requests for rounds. The model inside the host writes it, and the audit reads it.

It is a file in the host's folder, so it includes the requests that a kill cut short.
"""

import json
import re
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

_FILE = "requests.jsonl"
_PROMPT = re.compile(r"This is edition (\d+) of the prompt\.")


def prompt_of(edition):
    """Returns a system prompt that shows which edition of the settings it came from."""
    return f"This is edition {edition} of the prompt."


class Request(NamedTuple):
    """One request for a round. `prompt` and `model` are the editions of those settings.

    The host cannot have begun to prepare it before `not_before`, which is when the model finished
    with the previous request, or else when it was opened.
    """

    time: datetime
    not_before: datetime
    turn_id: int
    prompt: int
    model: int


class RequestLog:
    """The side of one opened model. `edition` is that of the settings that it was opened with."""

    def __init__(self, edition):
        self._edition, self._free_since = edition, datetime.now(UTC)

    @contextmanager
    def answering(self, request, turn):
        """Records a request, which the model answers or fails during this block."""
        times = datetime.now(UTC).isoformat(), self._free_since.isoformat()
        prompt = int(_PROMPT.search(request.system)[1])
        with Path(_FILE).open("a") as file:
            file.write(json.dumps([*times, turn.id, prompt, self._edition]) + "\n")
        try:
            yield
        finally:
            self._free_since = datetime.now(UTC)


def read_requests(folder):
    """Returns all the requests, oldest first."""
    lines = path.read_text().splitlines() if (path := folder / _FILE).exists() else []
    return [
        Request(datetime.fromisoformat(time), datetime.fromisoformat(not_before), *rest)
        for time, not_before, *rest in map(json.loads, lines)
    ]
