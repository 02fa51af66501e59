"""What the two baseline agents share: their settings, and blocking pipes to a chat server."""

import json
import subprocess
import sys
from pathlib import Path

SETTINGS = json.loads(Path("settings.json").read_text())


def start(command):
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


async def converse(server, answer):
    """Acknowledges each incoming message, and publishes what `answer` returns for its text."""

    def write(**frame):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n")
        server.stdin.flush()

    print("connected to the server", file=sys.stderr, flush=True)
    for line in server.stdout:
        if (frame := json.loads(line)).get("method") == "channels/incoming":
            write(id=frame["id"], result={"results": [{"accepted": True}]})
            [message] = frame["params"]["messages"]
            content = [{"type": "text", "text": await answer(message["content"][0]["text"])}]
            params = {"channelId": message["channelId"], "content": content}
            write(id=frame["id"], method="channels/publish", params=params)
