"""The agent's tools for its jobs."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Annotated, Any

from attrs import field, frozen, validators

from host_core import PluginContext, Round, Tool, ToolArguments, ToolError
from mcpl_host_schedule.planner import Planner
from mcpl_host_schedule.settings import Settings
from mcpl_host_schedule.times import next_run, shortest_gap, time_written, zone_named
from mcpl_host_schedule.wording import line_for, local, one_line, when

PAGE = 25


@frozen(kw_only=True)
class AddArguments(ToolArguments):
    text: Annotated[str, "What you will read when it is due. Say what to do, and for whom."]
    in_seconds: Annotated[float | None, "Once, this many seconds from now."] = None
    at: Annotated[str | None, "Once, at a date and time such as 2030-01-31T09:00."] = None
    cron: Annotated[str | None, "Repeatedly, by five cron fields such as '0 9 * * FRI'."] = None
    timezone: Annotated[
        str | None, "The zone of `at` or `cron`, such as Europe/Oslo. The default is your own."
    ] = None

    def __attrs_post_init__(self) -> None:
        if sum(each is not None for each in (self.in_seconds, self.at, self.cron)) != 1:
            raise ValueError("give exactly one of in_seconds, at and cron")


@frozen(kw_only=True)
class ListArguments(ToolArguments):
    offset: Annotated[int, "How many jobs to skip."] = field(default=0, validator=validators.ge(0))


@frozen(kw_only=True)
class CancelArguments(ToolArguments):
    id: Annotated[str, "The job's id, from schedule--add or schedule--list."]


def schedule_tools(
    context: PluginContext, planner: Planner, on_added: Callable[[], None]
) -> list[Tool]:
    settings: Settings = context.settings

    async def add(arguments: Mapping[str, Any], round: Round) -> str:
        given = AddArguments.parse(arguments)
        try:
            due = _first_due(given, context)
        except ValueError as error:
            raise ToolError(str(error)) from None
        cron = given.cron and one_line(given.cron)
        try:
            job = await planner.add(round.turn, given.text, due, cron, given.timezone)
        finally:  # A call that is cancelled while the file is written has still added its job.
            on_added()
        return f"Added job {job.id}, {when(job, context.timezone)}."

    async def list_jobs(arguments: Mapping[str, Any], round: Round) -> str:
        offset = ListArguments.parse(arguments).offset
        jobs = (await planner.readable(round.turn))[offset:]
        lines = [line_for(each, context.timezone) for each in jobs[:PAGE]]
        if len(jobs) > PAGE:
            lines.append(f"For more, call again with offset {offset + PAGE}.")
        return "\n".join(lines) or "There are no jobs."

    async def cancel(arguments: Mapping[str, Any], round: Round) -> str:
        job_id = CancelArguments.parse(arguments).id.strip("[] ")
        await planner.cancel(round.turn, job_id)
        return f"Cancelled job {job_id}."

    return [
        Tool(
            name="schedule--add",
            description=(
                "Sets a reminder or a recurring job, which wakes you in this conversation even "
                "after a restart. Give one of in_seconds, at and cron. One person can have "
                f"{settings.max_jobs_per_person} jobs here, and a job can recur at most every "
                f"{settings.min_interval_seconds} seconds. One person's jobs wake you at most "
                f"{settings.max_wakes_per_hour} times an hour and {settings.max_wakes_per_day} "
                "times a day, and any more come late."
            ),
            input_schema=AddArguments.input_schema(),
            run=add,
        ),
        Tool(
            name="schedule--list",
            description="Lists your reminders and recurring jobs, the soonest first.",
            input_schema=ListArguments.input_schema(),
            run=list_jobs,
        ),
        Tool(
            name="schedule--cancel",
            description=(
                "Cancels a reminder or a recurring job. Only those who asked for a job can have it "
                "cancelled, and only in the circle where it was added."
            ),
            input_schema=CancelArguments.input_schema(),
            run=cancel,
        ),
    ]


def _first_due(given: AddArguments, context: PluginContext) -> datetime:
    """Returns when a new job is first due, or raises `ValueError` if its times are not allowed."""
    settings: Settings = context.settings
    now, zone = context.now(), zone_named(given.timezone) if given.timezone else context.timezone
    furthest = timedelta(days=settings.max_days_ahead)
    if given.cron is not None:
        due = next_run(given.cron, now, zone)
        if (gap := shortest_gap(given.cron, due).total_seconds()) < settings.min_interval_seconds:
            raise ValueError(
                f"a job can recur at most every {settings.min_interval_seconds} seconds, and this "
                f"one has runs {gap:.0f} seconds apart"
            )
    elif given.at is not None:
        if (due := time_written(given.at, zone)) <= now:
            raise ValueError(f"that time has passed. It is now {local(now, zone)}")
    elif given.in_seconds and 0 < given.in_seconds <= furthest.total_seconds():
        due = now + timedelta(seconds=given.in_seconds)
    else:
        raise ValueError(f"in_seconds must be above 0, and at most {furthest.total_seconds():.0f}")
    if due > now + furthest:
        raise ValueError(f"a job must be due within {settings.max_days_ahead} days")
    return due
