"""The service that wakes the agent when a job is due."""

import logging
from datetime import datetime, timedelta

import anyio
from attrs import evolve

from host_core import HostError, PluginContext, UnknownTarget
from mcpl_host_schedule import rate
from mcpl_host_schedule.configured import with_configured
from mcpl_host_schedule.job import Job, write_time
from mcpl_host_schedule.store import Contents, Store, StoreError, UnusableFile
from mcpl_host_schedule.times import next_run
from mcpl_host_schedule.wording import wake_text

log = logging.getLogger("mcpl_host_schedule")

BATCH = 50
"""The most jobs that are handled under one lock, so that a tool or the command never waits long."""

RETRY_A_JOB = timedelta(minutes=1)
RETRY_THE_FILE = timedelta(seconds=10)


class Runner:
    """Fires each job once.

    It first wakes the agent, with a key made of the job's id and due time, and then records that
    in the file. After a crash between the two, the host ignores the repeated key. The file is
    locked meanwhile, so a job never fires after it has been cancelled or erased.
    """

    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._store = Store(lambda: context.data_dir)
        self._has_started = False
        self._changed, self._is_damaged = anyio.Event(), anyio.Event()
        self._file_problem = ""

    def look_again(self) -> None:
        """Tells the runner that a job has been added."""
        self._changed.set()

    async def run(self) -> None:
        while True:
            self._changed = anyio.Event()
            try:
                next_attempt = await self._fire_what_is_due()
                self._file_problem = ""
            except StoreError as error:
                if str(error) != self._file_problem:
                    log.error("Jobs are waiting: %s", error)
                self._file_problem = str(error)
                if isinstance(error, UnusableFile):
                    self._is_damaged.set()
                next_attempt = self._context.now() + RETRY_THE_FILE
            await self._wait_until(next_attempt)

    async def report_damage(self) -> None:
        """Fails if the file is unusable, so that the host alerts the operator and `run` goes on."""
        await self._is_damaged.wait()
        raise UnusableFile(self._file_problem)

    async def _wait_until(self, time: datetime | None) -> None:
        if time is None:
            return await self._changed.wait()
        # A sleep does not notice when the clock is set or the machine is suspended, so it is short.
        while not self._changed.is_set() and (left := time - self._context.now()) > timedelta():
            with anyio.move_on_after(
                min(left.total_seconds(), self._context.settings.poll_seconds)
            ):
                await self._changed.wait()
        return None

    async def _fire_what_is_due(self) -> datetime | None:
        """Handles one batch of jobs, and returns the time at which there will be more to do."""
        async with self._store.edit() as contents:
            if not self._has_started:  # New settings may have solved a job's problem.
                jobs = with_configured(contents.jobs, self._context)
                contents.jobs = [evolve(each, retry_at=None) for each in jobs]
            now = self._context.now()
            contents.wakes = rate.still_counted(contents.wakes, now)
            due = (each for each in contents.jobs if each.next_attempt <= now)
            for job in sorted(due, key=lambda each: each.due)[:BATCH]:
                at, remaining = contents.jobs.index(job), await self._fire(job, contents)
                contents.jobs[at : at + 1] = [remaining] if remaining else []
        self._has_started = True
        return min((each.next_attempt for each in contents.jobs), default=None)

    async def _fire(self, job: Job, contents: Contents) -> Job | None:
        """Tries to fire a job. Returns the job as it is afterwards, or None if it is finished."""
        context, now = self._context, self._context.now()
        if (allowed := rate.allowed_from(job.askers, contents.wakes, context.settings, now)) > now:
            return _delayed(job, allowed, "a person who asked for it is at their limit on wakes")
        try:
            zone = job.zone(context.timezone)
            following = next_run(job.cron, max(now, job.due), zone) if job.cron else None
            await context.control.wake(
                job.place,
                wake_text(job, now, context.timezone),
                key=f"{job.id} {write_time(job.due)}",
                asked_in_turn=job.turn_id or 0,
            )
        except (UnknownTarget, HostError, ValueError) as error:
            return _delayed(job, now + RETRY_A_JOB, str(error))
        contents.wakes += rate.wakes_for(job.askers, now)
        return evolve(job, due=following, problem=None, retry_at=None) if following else None


def _delayed(job: Job, until: datetime, problem: str) -> Job:
    if problem != job.problem:
        log.warning("Job %s is waiting: %s", job.id, problem)
    return evolve(job, problem=problem, retry_at=until)
