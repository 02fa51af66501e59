"""The jobs' panel in the web console. It is plain data, so the console need not be installed."""

from typing import Any

from mcpl_host_schedule.job import Job
from mcpl_host_schedule.planner import Planner
from mcpl_host_schedule.wording import origin


def schedule_panel(planner: Planner) -> dict[str, Any]:
    async def read() -> list[dict[str, Any]]:
        return [_row(each) for each in await planner.everything()]

    async def cancel(job_id: str) -> str:
        await planner.cancel_for_operator([job_id])
        return f"Job {job_id} is cancelled."

    return {
        "title": "Schedule",
        "empty": "Ask the agent for a reminder, or add a recurring job to the configuration.",
        "read": read,
        "actions": {"Cancel": cancel},
    }


def _row(job: Job) -> dict[str, Any]:
    details = {
        "Due": job.due,
        "Repeats": job.cron,
        "Time zone": job.timezone,
        "In": job.place,
        "Origin": origin(job),
        "Waiting because": job.problem,
    }
    return {"id": job.id, "text": job.text, "details": details, "is_locked": job.is_configured}
