"""The panel for the web console, as any plugin that declares the hook gets it."""

import pytest

from host_core import HostError, hookimpl


class Reader:
    @hookimpl
    def mcpl_hookspecs(self):
        def console_panels(): ...

        return [console_panels]

    @hookimpl
    def mcpl_tools(self, context):
        self.context = context


async def test_the_panel_lists_and_deletes_notes(agent):
    await agent.rig.start(agent.chat, plugins=["notes", reader := Reader()])
    note_id = await agent.save("hall", "ann", "Ann is vegetarian")
    [panel] = reader.context.call_hook("console_panels")["notes"]
    [row] = await panel["read"]()
    assert (row["id"], row["text"]) == (note_id, "Ann is vegetarian")
    assert row["details"]["In"].channel_id == "hall" and "Ann" in row["details"]["Prompted by"]
    await panel["actions"]["Delete"](note_id)
    assert await panel["read"]() == []
    with pytest.raises(HostError, match="there is no note"):
        await panel["actions"]["Delete"](note_id)
