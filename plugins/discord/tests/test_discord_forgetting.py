"""Forgetting a person or a channel removes the plugin's records of who wrote there."""

from host_core import Destination, Place

ANN, BO, CY = ({"id": f"4{n}", "name": name} for n, name in enumerate(("ann", "bo", "cy")))


async def test_a_forgotten_person_or_channel_leaves_the_records(discord, mcpl_rig):
    async def known():
        await mcpl_rig.host.speak(Place(Destination("d", discord.general)), "@ann @bo @cy")
        return [each for each in discord.posts[-1][1].split() if each.isascii()]

    await discord.start()
    heard = (discord.dm, ANN), (discord.general, ANN), (discord.dev, BO), (discord.general, CY)
    for channel_id, author in heard:
        await mcpl_rig.turn(discord, channel_id, author=author)
    await mcpl_rig.host.control.forget(server_id="d", author_id=CY["id"], channel_id=discord.dev)
    assert await known() == ["@ann", "@bo", "@cy"]

    await mcpl_rig.host.control.forget(server_id="d", author_id=ANN["id"])
    assert await known() == ["@bo", "@cy"]
    await mcpl_rig.host.control.forget(server_id="d", channel_id=discord.dev)
    assert await known() == ["@cy"]
    [left] = mcpl_rig.folder.rglob("members/*")
    assert "ann" not in left.read_text()
