"""Converts one server's entry."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from attrs import frozen

from host_importer.fields import Fields, Table

_ADDRESS = re.compile(r"(mcpl|wss?|https?|tcp)://.|\$\{", re.IGNORECASE)
_VARIABLE = re.compile(r"(\$\{[^}]*\})")
_FROM_THE_FILE = ("command", "args", "env")
_ALL_ARE_ON = "EVERY FEATURE SET IS NOW ON. Narrow the server with `deny` or `deny_tools`"
_REASONS = {
    "enabledFeatureSets": _ALL_ARE_ON,
    "disabledFeatureSets": _ALL_ARE_ON,
    "disabledCapabilities": "THEY ARE NOT DENIED until you put them in `deny`",
    "enabledCapabilities": "the default grant applies. Change it with `allow` and `deny`",
    "reconnect": "mcpl-host always reconnects",
    "reconnectMaxIntervalMs": "the longest pause is a minute",
    "access": "mcpl-host fetches no credentials. Put a token in `url` or `headers`",
    "channelSubscription": "channels open as their server suggests, or as the agent asks",
    "cwd": "a server runs in the folder of the new file",
}


@frozen
class Folders:
    old: Path
    new: Path

    def moved(self, argument: str) -> str:
        """So that a relative path still leads where it did."""
        is_path = argument.startswith(("./", "../")) or (
            bool(re.fullmatch(r"\w.*[./].*", argument)) and os.path.isfile(self.old / argument)  # noqa: PTH113 (Path's raises)
        )
        if not is_path or self.old.resolve() == self.new.resolve():
            return argument
        return os.path.normpath(self.old / argument)


def overridden(on_file: Fields, in_recipe: Fields) -> list[Fields]:
    """The file says how a server starts, and the recipe has the last word on the rest."""
    for key in in_recipe:
        if key not in _FROM_THE_FILE:
            on_file.take(key)
        elif in_recipe.take(key) != on_file.peek(key):
            in_recipe.leave(key, "mcpl-servers.json has this server, and outranks the recipe")
    return [on_file, in_recipe]


def convert_server(entry: Fields, name: str, folders: Folders, *more: Fields) -> Table | None:
    """`more` have further members of it. None if it is left out."""

    def having(key: str) -> Fields:
        return next((each for each in more if key in each), entry)

    if having("disabled").take("disabled") is True or having("enabled").take("enabled") is False:
        entry.leave("", "it is disabled")
        return None
    kind = having("transport").text("transport") or having("type").text("type") or ""
    address = next((key for key in ("url", "serverUrl", "httpUrl") if key in having(key)), None)
    if address and ("command" not in entry or kind not in ("", "stdio")):
        server = _remote(having(address), address, having("token"), kind)
    else:
        server = _child(entry, folders)
    if server is None:
        return None
    for old, new in ("enabledTools", "allow_tools"), ("disabledTools", "deny_tools"):
        if (patterns := having(old).texts(old)) is not None:
            server[new] = patterns
    if milliseconds := having("reconnectIntervalMs").number("reconnectIntervalMs"):
        server["reconnect_seconds"] = milliseconds / 1000
    for key, as_here in ("toolPrefix", name), ("reconnect", True):
        if having(key).peek(key) == as_here:
            having(key).take(key)
    unused = f"it is reached by its {'command' if 'command' in server else 'url'}"
    reasons = dict.fromkeys((*_FROM_THE_FILE, "url", "token", "headers"), unused) | _REASONS
    for each in entry, *more:
        each.leave_the_rest(reasons | {"toolPrefix": f"its tools are named {name}--TOOL"})
    return server


def _child(entry: Fields, folders: Folders) -> Table | None:
    if not any(program := entry.texts("command") or ()):
        entry.leave("", "it has no `command` and no `url`, here or in an mcpl-servers.json")
        return None
    command = [folders.moved(each) for each in (*program, *(entry.texts("args") or ()))]
    env = {name: folders.moved(value) for name, value in entry.texts_by_name("env").items()}
    return {"command": command} | ({"env": env} if env else {})


def _remote(entry: Fields, key: str, with_token: Fields, kind: str) -> Table | None:
    url = (entry.text(key) or "").strip()
    if kind == "sse" or not _ADDRESS.match(url):
        entry.leave("", "mcpl-host reaches a WebSocket, Streamable HTTP or TCP, and this is none")
        return None
    if token := with_token.text("token"):
        parts = _VARIABLE.split(token)
        parts[::2] = (quote(part, safe="") for part in parts[::2])
        url += f"{'&' if '?' in url else '?'}token={''.join(parts)}"
    headers = entry.texts_by_name("headers")
    return {"url": url} | ({"headers": headers} if headers else {})
