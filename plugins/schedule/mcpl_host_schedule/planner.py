"""What a turn, the operator and the host's forgetting can each do with the jobs."""

import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from host_core import Erasure, HostError, PluginContext, ToolError, TurnInfo
from mcpl_host_schedule.askers import Asker, askers_of
from mcpl_host_schedule.configured import with_configured
from mcpl_host_schedule.job import Job
from mcpl_host_schedule.settings import Settings
from mcpl_host_schedule.store import Store
from mcpl_host_schedule.wording import one_line, quoted


class View(NamedTuple):
    """The jobs that a turn can read: of its own circle, of other circles, and configured ones."""

    own: list[Job]
    others: list[Job]
    configured: list[Job]


class Planner:
    """Decides each thing for a turn from its `View` alone, so no answer reveals a hidden job."""

    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._store = Store(lambda: context.data_dir)

    # For a turn.

    async def readable(self, turn: TurnInfo) -> list[Job]:
        view = await self._view(turn, await self.everything())
        return sorted([*view.own, *view.others, *view.configured], key=lambda each: each.due)

    async def add(
        self, turn: TurnInfo, text: str, due: datetime, cron: str | None, timezone: str | None
    ) -> Job:
        """Adds a job. If the same people already have it in this place, it returns that one."""
        settings: Settings = self._context.settings
        if turn.place is None:
            raise ToolError(
                "this turn has no channel, so a job would have nowhere to wake you. Add it in the "
                "conversation that it is for"
            )
        if not 0 < len(text := one_line(text)) <= settings.max_text_chars:
            raise ToolError(
                f"text must have 1 to {settings.max_text_chars} characters, not {len(text)}"
            )
        askers = askers_of(turn)
        async with self._store.edit() as contents:
            own = (await self._view(turn, contents.jobs)).own
            wanted = text, turn.place, due, cron, timezone, askers
            for job in own:
                if (job.text, job.place, job.due, job.cron, job.timezone, job.askers) == wanted:
                    return job
            most = settings.max_jobs_per_person
            if any(sum(asker in job.askers for job in own) >= most for asker in askers):
                raise ToolError(
                    f"the job was not added, because one person can have at most {most} jobs here"
                )
            job = Job(
                id=_new_id(contents.jobs),
                text=text,
                place=turn.place,
                due=due,
                cron=cron,
                timezone=timezone,
                created=self._context.now(),
                askers=askers,
                turn_id=turn.id,
            )
            contents.jobs.append(job)
        return job

    async def cancel(self, turn: TurnInfo, job_id: str) -> None:
        async with self._store.edit() as contents:
            view = await self._view(turn, [each for each in contents.jobs if each.id == job_id])
            if view.configured:
                raise ToolError("that job is in the configuration, so only the operator can end it")
            if view.others:
                raise ToolError("that job is from another circle, and can be cancelled only there")
            if not view.own:
                raise ToolError(f"there is no job {job_id[:80]!r}")
            if not view.own[0].belongs_to(turn):
                raise ToolError(
                    "a job can be cancelled only by the operator, or in a turn that nobody but "
                    "those who asked for it has woken or joined"
                )
            contents.jobs.remove(view.own[0])

    async def _view(self, turn: TurnInfo, jobs: Sequence[Job]) -> View:
        history = self._context.history
        turn_ids = {each.turn_id for each in jobs if each.turn_id is not None}
        circles = await history.circles_of_turns({turn.id, *turn_ids})
        view = View([], [], [j for j in jobs if j.is_configured and history.may_read(j.place)])
        for job in jobs:
            if job.turn_id is not None and job.turn_id in circles:
                is_own = circles[job.turn_id] == circles.get(turn.id)
                (view.own if is_own else view.others).append(job)
        return view

    # For the operator.

    async def everything(self) -> list[Job]:
        """Returns every job, the soonest first."""
        jobs = with_configured((await self._store.read()).jobs, self._context)
        return sorted(jobs, key=lambda each: each.due)

    async def cancel_for_operator(self, job_ids: Sequence[str]) -> list[Job]:
        """Cancels all of these jobs, or none if one cannot be cancelled."""
        async with self._store.edit() as contents:
            jobs = {each.id: each for each in with_configured(contents.jobs, self._context)}
            for id in job_ids:
                if id not in jobs:
                    raise HostError(f"there is no job {id!r}")
                if jobs[id].is_configured:
                    raise HostError(
                        f"{id} is in the configuration. Take it out of "
                        "[[plugins.schedule.jobs]], and restart the host"
                    )
            contents.jobs = [each for each in contents.jobs if each.id not in job_ids]
        return [jobs[id] for id in dict.fromkeys(job_ids)]

    # For the host.

    async def erase(self, erasure: Erasure) -> list[str]:
        """Removes the jobs that an erasure covers. Returns their texts, as saved and as shown."""
        async with self._store.edit() as contents:
            texts = [each.text for each in contents.jobs if each.is_erased_by(erasure)]
            contents.jobs = [each for each in contents.jobs if not each.is_erased_by(erasure)]
            if (person := erasure.person) and not erasure.channel:
                gone = Asker("person", person.server_id, person.id)
                contents.wakes = [each for each in contents.wakes if each.asker != gone]
        return list(dict.fromkeys([*texts, *(quoted(each)[1:-1] for each in texts)]))


def _new_id(jobs: Sequence[Job]) -> str:
    """Returns a random id, because a gap in a sequence would reveal a job in another circle."""
    taken = {each.id for each in jobs}
    while (id := secrets.token_hex(4)) in taken:
        pass
    return id
