"""The jobs' panel for the web console."""

from host_core import hookimpl


def console_panels():
    """Stands in for the console's declaration of its hook."""


async def test_the_panel_cancels_a_reminder_and_locks_a_configured_job(agent):
    contexts = []

    class Console:
        @hookimpl
        def mcpl_hookspecs(self):
            return [console_panels]

        @hookimpl
        def mcpl_services(self, context):
            contexts.append(context)

    digest = {"name": "digest", "text": "Sum up", "cron": "0 9 1 1 *"}
    await agent.start(plugins=[Console()], jobs=[digest | {"server": "chat", "channel": "hall"}])
    job_id = await agent.add("hall", "ann", "The bins")
    [panel] = contexts[0].call_hook("console_panels")["schedule"]
    locked = {row["text"]: row["is_locked"] for row in await panel["read"]()}
    assert locked == {"The bins": False, "Sum up": True}
    await panel["actions"]["Cancel"](job_id)
    assert [row["id"] for row in await panel["read"]()] == ["config.digest"]
