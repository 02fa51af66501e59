"""The settings of the `schedule` plugin, and how the run waits for its reminders."""

import json
from datetime import UTC, datetime, timedelta

import anyio

from endurance.scripts import REMIND, Room

SETTINGS = {
    f"plugins.schedule.{limit}": 100_000
    for limit in ("max_jobs_per_person", "max_wakes_per_hour", "max_wakes_per_day")
}
"""A few people ask for all the reminders, so the limits on each person are out of reach."""

LONGEST_WAIT_SECONDS = 5
"""Traffic piles up while the run waits, so a busy host is not waited for any longer."""

_SOON = timedelta(milliseconds=30)


async def wait_for_one_to_fire(host, chat, server):
    """Asks for a reminder, and returns as soon as the wake of any reminder is in the store."""
    # Nobody else writes in this thread, so no later question can take over the turn.
    room = Room(server.id, "a", f"remind{len(host.lives)}")
    await server.deliver([chat.question(room, REMIND)])
    with anyio.move_on_after(LONGEST_WAIT_SECONDS):
        while not (job := next(filter(_is_nearly_due, _jobs(host)), None)):
            await anyio.sleep(0.02)
        while not _has_woken(host, job):
            await anyio.sleep(0.001)


async def wait_for_all_to_fire(host):
    await host.wait_idle()  # A turn that is waiting may yet add one.
    while _jobs(host):
        await anyio.sleep(0.1)


def is_one_half_fired(host):
    """Whether a host ended after it stored a reminder's wake, and before the plugin noted that."""
    return any(_has_woken(host, job) for job in _jobs(host))


def _jobs(host):
    """Reads the plugin's file, because its command is too slow to time a kill by."""
    file = host.folder / "data" / "plugins" / "schedule" / "jobs.json"
    return json.loads(file.read_text())["jobs"] if file.exists() else []


def _is_nearly_due(job):
    return datetime.fromisoformat(job["due"]) < datetime.now(UTC) + _SOON


def _has_woken(host, job):
    latest = "SELECT content FROM messages ORDER BY id DESC LIMIT 100"
    return bool(host.query(f"SELECT 1 FROM ({latest}) WHERE content LIKE '%Reminder {job['id']}%'"))
