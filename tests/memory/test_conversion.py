"""The kernel's side of converting a message's files."""

import pytest

from host_core import Converter, Image, Text, ToolError, TurnEnded
from support import BO, Gate, files_with, found, plugin, raising, seen_in, shown

PHOTO = [
    {"type": "text", "text": "Look"},
    {"type": "image", "mimeType": "image/png", "data": "ORIGINAL"},
]


def converting(convert, **more):
    converter = Converter(
        name="c", accepts=lambda block: isinstance(block, Image), convert=convert, **more
    )
    return {"plugins": [plugin(mcpl_converters=lambda: [converter])]}


async def test_only_its_own_room_waits_and_a_restart_carries_on(rig, chat):
    await rig.start(chat, **converting((gate := Gate()).then([])))
    assert (await chat.hear("hall", "", content=PHOTO, tags=["chat:ambient"], **BO))["accepted"]
    await chat.hear("hall", "What is it?")
    await chat.hear("yard", "hello")
    await rig.until(lambda: rig.events(TurnEnded))
    assert (gate.reached.is_set(), "Look" in shown(rig), len(rig.model.requests)) == (
        True,
        False,
        1,
    )
    await rig.stop()
    gate.opened.set()
    await rig.start(chat, **converting(gate.then([Text("a greyhound")])))
    await rig.settle()
    assert ("a greyhound" in shown(rig), "ORIGINAL" in shown(rig)) == (True, False)
    assert (await found(rig, chat, "Look"), bool(files_with(rig, "ORIGINAL"))) == (
        ["Look a greyhound"],
        True,
    )
    await rig.host.control.forget(server_id="chat", author_id="bo")
    assert files_with(rig, '"ORIGINAL"') + files_with(rig, "greyhound") == []


@pytest.mark.parametrize(
    ("convert", "note"),
    [
        (raising(ToolError("it is damaged.")), "converted: it is damaged.]"),
        (raising(OSError("secret path")), " failed.]"),
        (lambda block: Gate()(), "it took over 0.01 s"),
    ],
)
async def test_a_failure_leaves_a_note(rig, chat, convert, note):
    await rig.start(chat, **converting(convert, timeout_seconds=0.01))
    seen = await seen_in(rig, chat, "hall", content=PHOTO)
    assert (note in seen, "image/png" in seen) == (True, False)


async def test_a_message_waits_for_no_plugin_that_has_gone(rig, chat):
    await rig.start(chat, **converting(gate := Gate()))
    await chat.hear("hall", "", content=PHOTO)
    await gate.reached.wait()
    await rig.stop()
    await rig.start(chat)
    await rig.settle()
    assert "Look" in shown(rig)
