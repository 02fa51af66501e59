"""Brings the stored jobs into line with those in the configuration."""

from collections.abc import Sequence

from attrs import evolve

from host_core import PluginContext
from mcpl_host_schedule.job import Job
from mcpl_host_schedule.settings import ConfiguredJob
from mcpl_host_schedule.times import next_run, zone_named


def with_configured(jobs: Sequence[Job], context: PluginContext) -> list[Job]:
    """Returns the turns' jobs, and the configuration's jobs in place of any earlier ones."""
    earlier = {each.id: each for each in jobs if each.is_configured}
    configured = (_job_for(each, earlier, context) for each in context.settings.jobs)
    return [*configured, *(each for each in jobs if not each.is_configured)]


def _job_for(given: ConfiguredJob, earlier: dict[str, Job], context: PluginContext) -> Job:
    id = f"config.{given.name}"
    # A job with unchanged times keeps its due time, so that a run missed in downtime is made up.
    if (job := earlier.get(id)) and (job.cron, job.timezone) == (given.cron, given.timezone):
        return evolve(job, text=given.text, place=given.place)
    now, zone = context.now(), zone_named(given.timezone) if given.timezone else context.timezone
    return Job(
        id=id,
        text=given.text,
        place=given.place,
        due=next_run(given.cron, now, zone),
        cron=given.cron,
        timezone=given.timezone,
        created=now,
    )
