from host_core.testing import check_plugin


def tool(name, *arguments):
    return {"name": name, "inputSchema": {"properties": {key: {} for key in arguments}}}


TOOLS = [
    tool("send_message", "type", "to", "topic", "reply_to", "content", "attachments"),
    tool("send_dm", "to", "content", "attachments"),
    tool("edit_message", "message_id", "content"),
    tool("upload_file", "file", "data", "name", "mime_type"),
    tool("move_messages", "message_id", "topic", "stream_id", "propagate_mode"),
    tool("delete_message", "message_id"),
]


def test_it_conforms():
    check_plugin("zulip", TOOLS, server_name="zulip-mcp-server")
