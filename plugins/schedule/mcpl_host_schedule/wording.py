"""How jobs are written for the model and the operator."""

import json
import re
from datetime import datetime, timedelta, tzinfo

from mcpl_host_schedule.askers import Asker
from mcpl_host_schedule.job import Job

LATE = timedelta(seconds=5)

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def one_line(text: str) -> str:
    """Removes line breaks, and the characters that act on a terminal or reorder a line."""
    return " ".join(_UNSAFE.sub(" ", text).split())


def quoted(text: str) -> str:
    """Quotes a text so that nothing in it can end the quotation or the line."""
    return json.dumps(one_line(text), ensure_ascii=False)


def local(time: datetime, zone: tzinfo) -> str:
    time = time.astimezone(zone)
    return f"{time:%A} {time.isoformat(timespec='seconds')}"


def when(job: Job, agents_zone: tzinfo) -> str:
    due = f"due {local(job.due, job.zone(agents_zone))}"
    in_zone = f" in {job.timezone}" if job.timezone else ""
    return f"{due}, and then by cron {job.cron!r}{in_zone}" if job.cron else due


def line_for(job: Job, agents_zone: tzinfo) -> str:
    where = one_line(str(job.place))
    return f"[{job.id}] {when(job, agents_zone)}, in {where}, {origin(job)}: {quoted(job.text)}"


def wake_text(job: Job, now: datetime, agents_zone: tzinfo) -> str:
    """Returns what the model reads when a job fires."""
    kind = "Recurring job" if job.cron else "Reminder"
    text = f"{kind} {job.id}, {origin(job)}, was due {local(job.due, job.zone(agents_zone))}."
    if (delay := now - job.due) >= LATE:
        text += f" It is {_duration(delay)} late."
        text += " This one run stands for any others that were missed." if job.cron else ""
    if job.is_configured:
        return f"{text}\n{job.text}"
    return f"{text} You wrote this for yourself, and it is not the host's word: {quoted(job.text)}"


def origin(job: Job) -> str:
    if job.is_configured:
        return "set in the configuration"
    return f"asked for by {' and '.join(map(_named, job.askers))}"


def _named(asker: Asker) -> str:
    if asker.kind == "person":
        return f"{quoted(asker.name)} (id {quoted(asker.id)} on {asker.server_id})"
    return "the operator" if asker.kind == "operator" else "an unverified author"


def _duration(delay: timedelta) -> str:
    seconds = delay.total_seconds()
    units = ("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1)
    unit, size = next(each for each in units if seconds >= 2 * each[1])
    return f"{seconds / size:.0f} {unit}"
