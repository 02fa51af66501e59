"""The command `mcpl-host schedule`. It works on the file, so it needs no running host."""

import json
from collections.abc import Sequence
from datetime import tzinfo

import anyio
import click

from host_core import PluginContext
from mcpl_host_schedule.job import Job
from mcpl_host_schedule.planner import Planner
from mcpl_host_schedule.wording import line_for, one_line

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def schedule_command(context: PluginContext, planner: Planner) -> click.Command:
    @click.group(invoke_without_command=True)
    @_json_option
    @click.pass_context
    def schedule(invocation: click.Context, as_json: bool) -> None:
        """List and cancel reminders and recurring jobs. With no subcommand, list them."""
        if invocation.invoked_subcommand is None:
            invocation.invoke(list_jobs, as_json=as_json)
        elif as_json:
            invocation.default_map = {invocation.invoked_subcommand: {"as_json": True}}

    @schedule.command("list")
    @_json_option
    def list_jobs(as_json: bool) -> None:
        """List the jobs of every circle, the soonest first."""
        jobs = anyio.run(planner.everything)
        lines = "\n".join(_describe(each, context.timezone) for each in jobs)
        click.echo(_as_json(jobs) if as_json else lines or "There are no jobs.")

    @schedule.command()
    @click.argument("ids", nargs=-1, required=True)
    @_json_option
    def cancel(ids: tuple[str, ...], as_json: bool) -> None:
        """Cancel the jobs with these ids."""
        jobs = anyio.run(planner.cancel_for_operator, ids)
        lines = "\n".join(f"Cancelled job {each.id}." for each in jobs)
        click.echo(_as_json(jobs) if as_json else lines)

    return schedule


def _as_json(jobs: Sequence[Job]) -> str:
    return json.dumps([each.to_json() for each in jobs], indent=2)


def _describe(job: Job, zone: tzinfo) -> str:
    problem = f"\n    It is waiting: {one_line(job.problem)}" if job.problem else ""
    return line_for(job, zone) + problem
