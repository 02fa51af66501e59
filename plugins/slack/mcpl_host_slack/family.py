"""The family, its quirks and its send tools."""

from host_core import Family
from send_tool_specs import SendTool

BARE_PUSH_CHANNEL = "bare_push_channel"
PUSH_THREAD_TS = "push_thread_ts"
UNREGISTERED_CHANNELS = "unregistered_channels"
SPEECH_THROUGH_TOOLS = "speech_through_tools"

_STANZA = """\
[servers.slack]
command = ["slack-mcpl", "--stdio"]
env = { SLACK_BOT_TOKEN = "${SLACK_BOT_TOKEN}", SLACK_APP_TOKEN = "${SLACK_APP_TOKEN}" }
"""

FAMILY = Family(
    "slack",
    server_names=("slack-mcpl",),
    quirks=(BARE_PUSH_CHANNEL, PUSH_THREAD_TS, UNREGISTERED_CHANNELS, SPEECH_THROUGH_TOOLS),
    stanza=_STANZA,
)

SEND_TOOLS = (
    SendTool("send_message", words=("content",), silences=True, family=FAMILY.name),
    SendTool("reply_message", words=("content",), silences=True, family=FAMILY.name),
    SendTool("send_dm", words=("content",), silences=True, family=FAMILY.name),
    SendTool("edit_message", words=("content",), silences=False, family=FAMILY.name),
    # Its `content` is the file.
    SendTool("upload_file", words=("comment",), silences=False, family=FAMILY.name),
)
