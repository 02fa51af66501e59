"""Forgetting a person or a world removes the plugin's record of who was seen there."""

import json


async def test_a_forgotten_person_or_world_leaves_the_sightings(mcpl_rig, world):
    def seen():
        [file] = mcpl_rig.folder.rglob("people-*")
        return sorted(json.loads(file.read_text()))

    await world.speaks("al")
    await world.speaks("bo")
    await mcpl_rig.host.control.forget(server_id="w", author_id="al")
    assert seen() == ["bo"]
    await world.move("garden")
    await world.speaks("cy")
    assert seen() == ["bo", "cy"]
    await mcpl_rig.host.control.forget(server_id="w", channel_id="world:commons")
    assert seen() == ["cy"]
