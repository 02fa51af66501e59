"""The rows, and the plugin as a whole."""

import json
import tomllib
from pathlib import Path

from host_core.testing import call, check_plugin, reply
from mcpl_host_slack import SlackPlugin
from support import found, sends_in_effect

ARGUMENTS = {
    "send_message": "channelId content",
    "reply_message": "channelId messageId content",
    "send_dm": "userId content",
    "edit_message": "channelId messageId content",
    "upload_file": "channelId filename content contentBase64 title comment messageId",
    "delete_message": "channelId messageId",
    "add_reaction": "channelId messageId emoji",
    "list_channels": "includeNonMember",
    "refresh_channels": "",
    "fetch_history": "channelId limit oldest latest",
    "fetch_thread": "channelId threadTs limit",
    "fetch_attachment": "url",
    "find_user": "query",
    "subscribe_channel": "channelId",
    "unsubscribe_channel": "channelId",
    "list_subscriptions": "",
}


def test_it_conforms():
    tools = [
        {"name": name, "inputSchema": {"properties": {key: {} for key in keys.split()}}}
        for name, keys in ARGUMENTS.items()
    ]
    check_plugin("slack", tools, server_name="slack-mcpl")


async def test_its_server_gets_these_rows_and_no_others(mcpl_rig):
    assert await sends_in_effect(mcpl_rig, "slack-mcpl") == {
        "send_message": ("content", True),
        "reply_message": ("content", True),
        "send_dm": ("content", True),
        "edit_message": ("content", False),
        "upload_file": ("comment", False),
    }


async def test_the_log_names_a_new_send_tool_and_none_of_the_known(slack, caplog):
    slack.tools["post_ephemeral"] = "ok"
    await slack.start()
    [warning] = [line for line in caplog.messages if "no row" in line]
    assert warning.startswith("slack: post_ephemeral may send")


async def test_a_tool_with_the_operators_row_gets_the_default_reading(mcpl_rig, slack):
    slack.tools["post_note"] = {"channelId": "C2"}
    row = {"server": "slack", "name": "post_note", "words": ["body"], "silences": True}
    await slack.start(send_tools=[row])
    await mcpl_rig.turn(slack, "slack:C1", reply(call("slack--post_note", body="x")), "Noted.")
    assert slack.said == [("C1", None, "Noted.")]


async def test_an_uploads_comment_is_speech_and_its_content_is_not(mcpl_rig, slack):
    await slack.start()
    upload = call("slack--upload_file", channelId="C1", content="kiwi,3", comment="Plum figures")
    await mcpl_rig.turn(slack, "slack:C1", reply(upload))
    assert ["Plum figures" in each for each in await found(mcpl_rig, slack, "plum")] == [True]
    assert "kiwi" not in json.dumps(await found(mcpl_rig, slack, "kiwi"))


def test_the_stanza_keeps_subscriptions_in_a_folder_that_exists_on_a_first_run():
    [family] = SlackPlugin().mcpl_families()
    path = tomllib.loads(family.stanza)["servers"]["slack"]["env"]["SLACK_SUBSCRIPTIONS_FILE"]
    assert Path(path).parent == Path()
    assert family.stanza in (Path(__file__).parents[1] / "README.md").read_text()
