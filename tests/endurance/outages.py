"""Model outages. The test begins and ends them, and the model inside the host obeys.

The two sides share files in the host's folder, so an outage lasts across kills and restarts.
"""

import itertools
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from host_core import ModelError

ERRORS = {
    "bad key": {"kind": "fatal"},
    "overloaded": {"kind": "transient"},
    "spend limit": {"kind": "refused"},
    "rate limit": {"kind": "transient", "retry_after": 0.4},
    "internal error": {"kind": "transient", "may_be_refusal": True},
}
"""The causes of outages, each with the arguments of the error that every request then gets."""

_CURRENT, _FAILURES = "outage.json", "failed-requests.jsonl"


class Failure(NamedTuple):
    """One request that an outage failed. `round` counts from 0, and only a round has one."""

    time: datetime
    outage: int
    cause: str
    purpose: str
    round: int | None

    @property
    def shows_need_for_a_person(self):
        """Whether this tells the host that the model will not recover by itself.

        A refusal does so only when the probe gets it, and a failed summary tells the host nothing.
        """
        kind = ERRORS[self.cause]["kind"]
        is_fatal = kind == "fatal" and self.purpose != "summary"
        return is_fatal or (kind == "refused" and self.purpose == "probe")


class Outages:
    """The test's side. It takes the causes in rotation, so that even a short run has several."""

    def __init__(self, folder):
        self.begun = 0
        self._folder, self._causes = folder, itertools.cycle(ERRORS)
        (folder / _FAILURES).touch()

    @property
    def is_on(self):
        return (self._folder / _CURRENT).exists()

    def begin(self):
        self.begun += 1
        draft = self._folder / f"{_CURRENT}.new"  # The model must never read half of the file.
        draft.write_text(json.dumps([self.begun, next(self._causes)]))
        draft.replace(self._folder / _CURRENT)

    def end(self):
        (self._folder / _CURRENT).unlink(missing_ok=True)

    def failures(self):
        """Returns the requests that have failed so far, oldest first."""
        rows = map(json.loads, (self._folder / _FAILURES).read_text().split("\n")[:-1])
        return [Failure(datetime.fromisoformat(time), *rest) for time, *rest in rows]


class Gate:
    """The model's side, which fails requests during an outage and keeps a record of them.

    The host tells a refused message from an outage by comparing a round with a probe. An outage of
    refusals that began or ended between the two would look like a refused message, and end the
    turn. So the gate gives both requests of such a pair the same answer. It keeps the pairs of
    each place apart, since their turns overlap.
    """

    def __init__(self):
        self._refused_by, self._passed_a_probe = {}, set()

    def check(self, purpose, place, round):
        """Raises `ModelError` if there is an outage. `place` is that of the turn that asks."""
        outage = self._current()
        if purpose == "probe":
            outage = self._refused_by.pop(place, None) or outage
            (self._passed_a_probe.discard if outage else self._passed_a_probe.add)(place)
        elif purpose == "round":
            if outage and ERRORS[outage[1]]["kind"] == "refused":
                outage = self._refused_by[place] = None if place in self._passed_a_probe else outage
            self._passed_a_probe.discard(place)
        if outage:
            number, cause = outage
            with Path(_FAILURES).open("a") as file:
                row = datetime.now(UTC).isoformat(), number, cause, purpose, round
                file.write(json.dumps(row) + "\n")
            raise ModelError(f"outage {number}, {cause}", **ERRORS[cause])

    def _current(self):
        try:
            return json.loads(Path(_CURRENT).read_text())
        except FileNotFoundError:
            return None
