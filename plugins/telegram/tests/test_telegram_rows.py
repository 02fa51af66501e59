from host_core.testing import check_plugin
from support import sends_in_effect


async def test_its_server_gets_these_rows_and_no_others(mcpl_rig):
    assert await sends_in_effect(mcpl_rig, "telegram") == {
        "send_message": ("message", True),
        "reply_to_message": ("text", True),
        "send_file": ("caption", False),
        "send_album": ("caption", False),
        "send_scheduled_message": ("message", False),
        "create_poll": ("question", False),
        "edit_message": ("new_text", False),
    }


def test_it_conforms():
    arguments = {
        "send_message": "message parse_mode",
        "reply_to_message": "message_id text parse_mode",
        "send_file": "file_path caption topic_id",
        "send_album": "file_paths caption topic_id",
        "send_scheduled_message": "message schedule_date",
        "create_poll": "question options",
        "edit_message": "message_id new_text",
        "send_voice": "file_path",
        "send_reaction": "message_id emoji",
        "forward_message": "message_id to_chat_id",
        "save_draft": "message",
        "get_messages": "page",
    }
    names = {tool: ["chat_id", "account", *more.split()] for tool, more in arguments.items()}
    tools = [
        {"name": tool, "inputSchema": {"properties": {name: {} for name in names[tool]}}}
        for tool in names
    ]
    check_plugin("telegram", {"tools": tools}, server_name="telegram")
