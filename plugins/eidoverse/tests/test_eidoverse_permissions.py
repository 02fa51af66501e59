"""What a stranger can make the agent do, and how an owner answers a request."""

import re

from host_core.testing import call, reply

RULES = [
    {"people": ["owner"], "action": "allow"},
    {"tools": ["class:destructive"], "action": "ask"},
    {"elsewhere": True, "action": "ask"},
]


async def test_travel_waits_for_an_owner_whose_replayed_words_do_not_count(make_world):
    world = make_world()
    await world.start(
        people={"owner": [{"server": "w", "author": "olga"}]},
        permissions=RULES,
        agent={"alerts": {"server": "w", "channel": world.here}},
    )
    await world.whispers_in("bo", reply(call("w--whisper", to="bo", text="soon")))
    await world.speaks("bo", reply(call("w--travel", world="attic")))
    await world.until(lambda: world.posts)
    [(_, alert)] = world.posts
    answer = "!approve " + re.search(r"request (\w+) needs", alert)[1]
    assert answer in alert
    assert world.whispers == [("bo", "soon")]

    await world.speaks("olga", text=f"@wren {answer}", tags=["chat:mention", "eidoverse:catchup"])
    assert not world.calls("travel")
    await world.whispers_in("olga", text=answer)
    await world.until(lambda: world.calls("travel"))
