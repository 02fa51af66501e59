"""Tracks what is wrong with a host, and decides when the operator gets an alert about it.

A trouble is something that is wrong now, such as a failing model. The part that notices one reports
its beginning and its end here. An alert is a message about either, which `speech/alerts.py` posts.

Troubles and unsent alerts are kept in a small file of their own, because they must be recorded even
when the store is full or damaged. `mcpl-host status` reads that file, and a restart carries on from
it, so no alert is repeated and none is left without its end.
"""

import fcntl
import json
import logging
import os
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import anyio
import cattrs
from attrs import asdict, define, field

from host_core.clock import HOUR_SECONDS, Clock, SetBackDetector
from host_core.tasks import EventBus, Signal
from host_core.values.events import TroubleBegan, TroubleEnded, TroubleKind
from host_core.values.text import inert, redacted

log = logging.getLogger("mcpl_host.health")

FILE_NAME = "health.json"
RESERVED_BYTES = 32 << 10
"""The file is padded to this size at start-up, so that it can be rewritten on a full disk."""

PATIENCE_SECONDS = 120
"""How long a trouble that may pass by itself must last before it gets an alert."""

START_SECONDS = 10
"""An alert left from the last run waits this long, in case its trouble has passed meanwhile."""

ALERTS_AN_HOUR = 3
"""How often one trouble's beginning may be announced, if it keeps coming and going."""

MAX_UNSENT_ALERTS = 20
LONGEST_DETAIL = 500


class _Wording(NamedTuple):
    began: str
    ended: str


_WORDINGS: Mapping[TroubleKind, _Wording] = {
    "model": _Wording("The model {subject} is failing", "The model {subject} answers again"),
    "setup": _Wording(
        "The model {subject} is set up wrongly", "The model {subject} no longer gives a warning"
    ),
    "server": _Wording("Server {subject} is away", "Server {subject} is back"),
    "budget": _Wording("The day's budget is spent", "There is a budget to spend again"),
    "store": _Wording("The store cannot be written", "The store can be written again"),
    "damage": _Wording("The store is damaged", "The store is no longer damaged"),
    "service": _Wording(
        "A service of plugin {subject} has died", "The services of plugin {subject} run again"
    ),
    "turns": _Wording(
        "Turns have ended early ({count} so far)",
        "No turn has ended early for an hour ({count} did)",
    ),
    "refused": _Wording(
        "Messages from server {subject} were refused ({count} so far)",
        "No message from server {subject} has been refused for an hour ({count} were)",
    ),
    "lost": _Wording(
        "Messages from server {subject} were lost ({count} so far)",
        "No message from server {subject} has been lost for an hour ({count} were)",
    ),
}


@define(kw_only=True)
class Trouble:
    """One thing that is wrong. Its `kind` and `subject` identify it. Times are since the epoch."""

    kind: TroubleKind
    subject: str
    since: float
    detail: str = ""
    count: int = 0
    """How many turns or messages it has affected, for the kinds that count them."""

    stops_turns: bool = False
    alert_at: float | None = None
    """When its alert is due, or None if it gets no alert or has had it."""

    is_announced: bool = False
    ends_at: float | None = None
    """When it ends by itself, if it does."""

    @property
    def description(self) -> str:
        heading = _WORDINGS[self.kind].began.format(subject=self.subject, count=self.count)
        return f"{heading}: {self.detail.rstrip('.')}."

    def is_over(self, now: float) -> bool:
        return self.ends_at is not None and self.ends_at <= now


@define
class HealthRecord:
    """The contents of the file. `announced` has the kind, subject and time of recent alerts."""

    troubles: list[Trouble] = field(factory=list)
    unsent_alerts: list[str] = field(factory=list)
    announced: list[tuple[str, str, float]] = field(factory=list)


def read_record(folder: Path) -> HealthRecord:
    """Reads a data folder's record. A missing or garbled file counts as an empty one."""
    try:
        with (folder / FILE_NAME).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            written = json.load(file)
        # Building a converter is slow, and a healthy host has nothing to convert.
        return cattrs.structure(written, HealthRecord) if written else HealthRecord()
    except (OSError, ValueError, cattrs.BaseValidationError):
        return HealthRecord()


class Health:
    """The troubles of a running host. Make it only while holding the data folder's lock.

    `sender` is the name that signs alerts, or None if the operator has asked for none. `secrets`
    are removed from every detail.
    """

    def __init__(
        self,
        folder: Path,
        sender: str | None,
        secrets: Iterable[str],
        events: EventBus,
        clock: Clock,
    ) -> None:
        self._path = folder / FILE_NAME
        self._secrets = secrets
        self._events = events
        self._clock = clock
        self._set_backs = SetBackDetector(clock)
        self._record = read_record(folder)
        self._bytes_to_cover = max(RESERVED_BYTES, _size_of(self._path))
        self.changed = Signal()
        for trouble in self._record.troubles:
            trouble.alert_at = trouble.alert_at and max(
                trouble.alert_at, clock.now() + START_SECONDS
            )
        self.set_sender(sender)

    def set_sender(self, sender: str | None) -> None:
        """Sets the name that signs alerts. With None there are no alerts, and unsent ones go."""
        self._sender = sender
        if sender is None:
            self._record.unsent_alerts.clear()
        self._save()

    def get(self, kind: TroubleKind, subject: str = "") -> Trouble | None:
        """Returns a trouble if it has begun and has not ended."""
        found = (each for each in self._record.troubles if each.kind == kind)
        return next((each for each in found if each.subject == subject), None)

    def begin(
        self,
        kind: TroubleKind,
        subject: str,
        detail: str,
        *,
        alert_after: float | None = 0,
        ends_after: float | None = None,
        stops_turns: bool = False,
        count: int = 0,
    ) -> None:
        """Reports a trouble, or updates it if it has begun already.

        It gets an alert if it lasts for another `alert_after` seconds, or never if that is None.
        """
        now, known = self._now(), self.get(kind, subject)
        trouble = known or Trouble(kind=kind, subject=subject, since=now)
        trouble.detail = redacted(detail, self._secrets)[:LONGEST_DETAIL]
        trouble.stops_turns = stops_turns
        trouble.count += count
        trouble.ends_at = None if ends_after is None else now + ends_after
        if alert_after is not None and not trouble.is_announced:
            trouble.alert_at = min(now + alert_after, trouble.alert_at or now + alert_after)
        if known is None:
            self._record.troubles.append(trouble)
            self._events.emit(TroubleBegan(kind, subject, trouble.description))
        self._announce_if_due(trouble)
        self._save()

    def count(self, kind: TroubleKind, subject: str, number: int, latest: str) -> None:
        """Reports failed turns, or refused or lost messages. That trouble lasts for an hour.

        Refusals get no alert, because the server is told of each. If it cannot be, they are lost.
        """
        alert_after = None if kind == "refused" else 0
        self.begin(
            kind, subject, latest, alert_after=alert_after, ends_after=HOUR_SECONDS, count=number
        )

    def end(self, kind: TroubleKind, subject: str = "") -> None:
        """Reports that a trouble is over. It does nothing if there was none."""
        if trouble := self.get(kind, subject):
            self._end(trouble, _WORDINGS[kind].ended.format(subject=subject, count=trouble.count))

    def end_unless_repeated(self, kind: TroubleKind, subject: str, seconds: float) -> None:
        """Ends a trouble after some seconds, unless it is reported again before then."""
        if trouble := self.get(kind, subject):
            trouble.ends_at = self._now() + seconds
            self._save()

    def keep_only(self, kind: TroubleKind, subjects: Collection[str]) -> None:
        """Ends the troubles of models, servers or plugins that the settings no longer have."""
        what = "model" if kind == "setup" else kind  # The subject of that kind is a model.
        for each in list(self._record.troubles):
            if each.kind == kind and each.subject not in subjects:
                self._end(each, f"The {what} {each.subject} is no longer in use")

    @property
    def unsent_alerts(self) -> tuple[str, ...]:
        return tuple(self._record.unsent_alerts)

    def mark_sent(self, alerts: Collection[str]) -> None:
        record = self._record
        record.unsent_alerts = [each for each in record.unsent_alerts if each not in alerts]
        self._save()

    async def run(self) -> None:
        """Ends troubles and raises alerts as their times come."""
        while True:
            for trouble in list(self._record.troubles):
                if trouble.is_over(self._now()):
                    self.end(trouble.kind, trouble.subject)
                elif self._announce_if_due(trouble):
                    self._save()
            await self.changed.until(lambda: self._record.troubles)
            await anyio.sleep(1)

    def _end(self, trouble: Trouble, sentence: str) -> None:
        self._record.troubles.remove(trouble)
        if trouble.is_announced:
            log.info("%s", sentence)
            self._add_alert(f"{sentence}.")
        self._events.emit(TroubleEnded(trouble.kind, trouble.subject))
        self._save()

    def _announce_if_due(self, trouble: Trouble) -> bool:
        """Raises the alert for a trouble's beginning, and returns whether it did."""
        now, record, key = self._now(), self._record, (trouble.kind, trouble.subject)
        if trouble.alert_at is None or now < trouble.alert_at:
            return False
        record.announced = [each for each in record.announced if each[2] > now - HOUR_SECONDS]
        if (times := sum(each[:2] == key for each in record.announced)) >= ALERTS_AN_HOUR:
            return False
        record.announced.append((*key, now))
        trouble.alert_at, trouble.is_announced = None, True
        is_last = times + 1 == ALERTS_AN_HOUR
        note = " This keeps happening, so its next alert may wait for up to an hour." * is_last
        self._add_alert(trouble.description + note)
        return True

    def _add_alert(self, text: str) -> None:
        if self._sender is not None:
            time = datetime.fromtimestamp(self._now(), UTC)
            line = f"mcpl-host ({self._sender}), {time:%Y-%m-%d %H:%M:%S} UTC: {text}"
            self._record.unsent_alerts.append(inert(line, LONGEST_DETAIL + 300))
            del self._record.unsent_alerts[:-MAX_UNSENT_ALERTS]

    def _now(self) -> float:
        """Returns the time. If the clock was set back, it first moves the pending alerts too."""
        if seconds := self._set_backs.seconds_set_back():
            for each in self._record.troubles:
                each.alert_at = each.alert_at and each.alert_at - seconds
        return self._clock.now()

    def _save(self) -> None:
        """Overwrites the file in place, which needs no new space on the disk."""
        data = json.dumps(asdict(self._record, filter=lambda _, value: value != [])).encode()
        try:
            with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.write(data.ljust(self._bytes_to_cover))
            self._bytes_to_cover = len(data)
        except OSError as error:
            log.warning("cannot write %s, so `status` may be out of date: %s", self._path, error)
        self.changed.fire()


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
