import sys
from pathlib import Path

from host_core import Image
from host_core.testing import call, reply


async def test_a_server_built_on_the_official_sdk_lends_its_tools(rig, chat):
    command = [sys.executable, Path(__file__).with_name("sdk_server.py")]
    await rig.start(chat, servers={"sdk": {"command": command}})
    calls = call("sdk--add", a=2, b=3), call("sdk--add", a="two"), call("sdk--draw")
    await rig.turn(chat, "a", reply(*calls), "5", text="2 + 3?")
    total, mistake, picture = rig.model.results()
    offered = {tool.name: tool for tool in rig.model.requests[0].tools}
    assert offered["sdk--add"].input_schema["required"] == ["a", "b"]
    assert (total.text, mistake.is_error) == ("5", True)
    assert picture.content == (Image("image/png", "cGl4ZWxz"),)

    note = [reply(call("sdk--post_note", body="x")) for _ in range(2)]
    await rig.turn(chat, "a", *note)
    assert "already posted" in rig.model.results()[-1].text
