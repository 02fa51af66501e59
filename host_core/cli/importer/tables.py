"""Converts another host's agent, servers and wake policies to this host's TOML tables."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import quote
from zoneinfo import available_timezones

from attrs import frozen

from host_core.cli.importer.fields import Fields

Table = dict[str, Any]

_PROVIDERS: dict[str, Table] = {
    "anthropic": {"provider": "anthropic"},
    "openai-responses": {"provider": "openai"},
    "openrouter": {
        "provider": "openai",
        "base_url": "https://openrouter.ai/api/v1",
        "api_key": "${OPENROUTER_API_KEY}",
    },
}
_DEFAULT_PROVIDER, _DEFAULT_MODEL = "anthropic", "claude-opus-4-6"
_MODES = ("locus", "explicit", "hybrid", "disabled")
_AGENT_REASONS = {
    "strategy": "mcpl-host folds its context into summaries in one way only",
    "timezone": "this system has no such time zone",
}

_ADDRESS = re.compile(r"(mcpl|wss?|https?|tcp)://.|\$\{", re.IGNORECASE)
_VARIABLE = re.compile(r"(\$\{[^}]*\})")
_LAUNCH_KEYS = ("command", "args", "env")
_ALL_ARE_ON = "EVERY FEATURE SET IS NOW ON. Narrow the server with `deny` or `deny_tools`"
_SERVER_REASONS = {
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

_ACTIONS = {"always": "now", "defer": "never", "skip": "never"}
_SERVERS_SCOPES = ("mcpl:channel-incoming", "mcpl:push-event")
_OLDER_FLAGS = {"isMention": "chat:mention", "isDM": "chat:dm", "isReplyToBot": "chat:reply"}


def convert_agent(recipe: Fields) -> Table:
    """Converts a recipe's `agent` to the tables `agent`, `model` and `speech`."""
    agent = recipe.object("agent")
    name = agent.text("name") or recipe.text("name")
    tables: Table = {"agent": _without_none(name=name or None, system_prompt=_prompt(agent))}
    if isinstance(zone := agent.peek("timezone"), str) and zone in available_timezones():
        tables["agent"]["timezone"] = agent.text("timezone")
    if model := _model(agent):
        tables["model"] = model
    if agent.peek("proseRouting") in _MODES:
        tables["speech"] = {"routing": agent.text("proseRouting")}
    agent.skip_the_rest(_AGENT_REASONS | {"proseRouting": f"the modes are {', '.join(_MODES)}"})
    return tables


def _prompt(agent: Fields) -> str | None:
    """Returns the system prompt, and notes anything in it that works differently here."""
    prompt = agent.text("systemPrompt") or ""
    if re.fullmatch(r"https?://\S+", prompt.strip()):
        agent.skip("systemPrompt", "it is an address. Paste the text there into `system_prompt`")
        return None
    caveats = {
        "${": "a ${VARIABLE} in it is no longer filled in",
        "mcpl--": "tools are now named SERVER--TOOL, with no mcpl-- before them",
    }
    if found := [why for mark, why in caveats.items() if mark in prompt]:
        agent.skip("systemPrompt", f"it is copied, but {', and '.join(found)}")
    return prompt or None


def _model(agent: Fields) -> Table | None:
    """Returns the `model` table, or None if the provider is unknown or no model is named."""
    provider = (agent.text("provider") or _DEFAULT_PROVIDER).strip().lower()
    name = agent.text("model") or (_DEFAULT_MODEL if provider == _DEFAULT_PROVIDER else None)
    if provider not in _PROVIDERS or not name:
        why = "it names no model" if provider in _PROVIDERS else f"no plugin provides {provider!r}"
        agent.skip("provider", f"{why}, so fill in [model] yourself")
        for key in ("model", "maxTokens", "contextBudgetTokens"):
            if key in agent or (key == "model" and name):
                agent.skip(key, "its provider was not carried over")
        return None
    return _PROVIDERS[provider] | _without_none(
        name=name,
        context_tokens=agent.number("contextBudgetTokens"),
        max_output_tokens=agent.number("maxTokens"),
        options=_options(agent, provider) or None,
    )


def _options(agent: Fields, provider: str) -> Table:
    """Returns the provider's own request options: thinking, reasoning effort and service tier."""
    if provider == "anthropic":
        thinking = agent.object("thinking")
        if thinking.take("enabled") is not True:
            return {}
        kind, budget = thinking.text("type"), None
        if kind != "adaptive" and (budget := thinking.number("budgetTokens")) is None:
            kind = "adaptive"
        asked = _without_none(
            type=kind or "enabled", budget_tokens=budget, display=thinking.text("display")
        )
        thinking.skip_the_rest()
        return {"thinking": asked}
    if provider == "openai-responses":
        responses = agent.object("responses")
        effort, tier = responses.text("reasoningEffort"), responses.text("serviceTier")
        responses.skip_the_rest()
        return _without_none(reasoning={"effort": effort} if effort else None, service_tier=tier)
    return {}


def _without_none(**settings: object) -> Table:
    return {key: value for key, value in settings.items() if value is not None}


@frozen
class Folders:
    """The folder that the servers used to run in, and the one that they will run in."""

    old: Path
    new: Path

    @property
    def has_moved(self) -> bool:
        return self.old.resolve() != self.new.resolve()

    def relocate(self, argument: str) -> str:
        """Rewrites an argument that looks like a relative path, so that it finds the same file."""
        if option := re.fullmatch(r"(--[\w-]+=)(.+)", argument):
            return option[1] + self.relocate(option[2])
        is_path = f"{argument}/".startswith(("./", "../")) or (
            bool(re.fullmatch(r"(?:\w.*)?[./].*", argument)) and os.path.exists(self.old / argument)  # noqa: PTH110 (Path.exists can raise)
        )
        if not is_path or not self.has_moved:
            return argument
        return os.path.normpath(self.old / argument)


def resolve_overlap(in_file: Fields, in_recipe: Fields) -> list[Fields]:
    """Removes the losing members when both the servers file and the recipe define a server.

    The file wins on how the server is launched, and the recipe wins on everything else.
    """
    for key in in_recipe:
        if key not in _LAUNCH_KEYS:
            in_file.take(key)
        elif in_recipe.take(key) != in_file.peek(key):
            in_recipe.skip(key, "mcpl-servers.json has this server, and outranks the recipe")
    return [in_file, in_recipe]


def convert_server(entry: Fields, name: str, folders: Folders, *overrides: Fields) -> Table | None:
    """Returns a server's table, or None if it is disabled or this host cannot reach it.

    `overrides` hold more members of the same server, which take precedence over those of `entry`.
    """

    def source_of(key: str) -> Fields:
        return next((each for each in overrides if key in each), entry)

    if (
        source_of("disabled").take("disabled") is True
        or source_of("enabled").take("enabled") is False
    ):
        entry.skip("", "it is disabled")
        return None
    kind = source_of("transport").text("transport") or source_of("type").text("type") or ""
    address = next((key for key in ("url", "serverUrl", "httpUrl") if key in source_of(key)), None)
    if address and ("command" not in entry or kind not in ("", "stdio")):
        server = _url_server(source_of(address), address, source_of("token"), kind)
    else:
        server = _command_server(entry, folders)
    if server is None:
        return None
    for old, new in ("enabledTools", "allow_tools"), ("disabledTools", "deny_tools"):
        if (patterns := source_of(old).texts(old)) is not None:
            server[new] = patterns
    if milliseconds := source_of("reconnectIntervalMs").number("reconnectIntervalMs"):
        server["reconnect_seconds"] = milliseconds / 1000
    for key, unchanged in ("toolPrefix", name), ("reconnect", True):
        if source_of(key).peek(key) == unchanged:
            source_of(key).take(key)
    unused = f"it is reached by its {'command' if 'command' in server else 'url'}"
    reasons = dict.fromkeys((*_LAUNCH_KEYS, "url", "token", "headers"), unused) | _SERVER_REASONS
    for each in entry, *overrides:
        each.skip_the_rest(reasons | {"toolPrefix": f"its tools are named {name}--TOOL"})
    return server


def _command_server(entry: Fields, folders: Folders) -> Table | None:
    if not any(program := entry.texts("command") or ()):
        entry.skip("", "it has no `command` and no `url`, here or in an mcpl-servers.json")
        return None
    command = [folders.relocate(each) for each in (*program, *(entry.texts("args") or ()))]
    if folders.has_moved:
        # A program's name with a slash in it is a path, even if that file is not built yet.
        if re.match(r"[\w.][^$]*/", command[0]):
            command[0] = os.path.normpath(folders.old / command[0])
        words = (each for each in command[1:] if re.fullmatch(r"[\w-]{1,200}", each))
        if unsure := [each for each in words if (folders.old / each).exists()]:
            names = " and ".join(map(repr, unsure))
            entry.skip("args", f"if {names} means what is in {folders.old}, write its full path")
    env = {name: folders.relocate(value) for name, value in entry.texts_by_name("env").items()}
    return {"command": command} | ({"env": env} if env else {})


def _url_server(entry: Fields, key: str, with_token: Fields, kind: str) -> Table | None:
    url = (entry.text(key) or "").strip()
    if kind == "sse" or not _ADDRESS.match(url):
        entry.skip("", "mcpl-host reaches a WebSocket, Streamable HTTP or TCP, and this is none")
        return None
    if token := with_token.text("token"):
        parts = _VARIABLE.split(token)
        parts[::2] = (quote(part, safe="") for part in parts[::2])
        url += f"{'&' if '?' in url else '?'}token={''.join(parts)}"
    headers = entry.texts_by_name("headers")
    return {"url": url} | ({"headers": headers} if headers else {})


class _UnsupportedPolicy(Exception):
    """A wake policy that no wake rule can express. The message says why."""


def convert_wake_policies(wake: Fields) -> list[Table]:
    """Converts a recipe's wake policies to rules. One that no rule can express is skipped whole."""
    rules = []
    for policy in wake.objects("policies"):
        name = policy.text("name")
        try:
            action = _action(policy)
            rules.append(_conditions(policy.object("match"), action["action"]) | action)
        except _UnsupportedPolicy as why:
            policy.skip("", f"the policy {name or ''!r} is left out, since {why}")
        else:
            policy.skip_the_rest()
    if (default := wake.peek("default") or "always") in list(_ACTIONS):
        rules.append({"action": _ACTIONS[str(default)]})
        wake.take("default")
    wake.skip_the_rest()
    return rules


def _action(policy: Fields) -> Table:
    if isinstance(policy.peek("behavior"), dict):
        kinds = list(behavior := policy.object("behavior"))
        if kinds == ["debounce"]:
            milliseconds = behavior.number("debounce") or 0
            return {"action": "debounce", "debounce_seconds": milliseconds / 1000}
    elif (kinds := policy.texts("behavior") or []) and kinds[0] in _ACTIONS:
        return {"action": _ACTIONS[kinds[0]]}
    raise _UnsupportedPolicy(f"no rule has the action {' and '.join(kinds) or 'that it lacks'}")


def _conditions(match: Fields, action: str) -> Table:
    found = {"server": match.texts("source"), "channel": match.texts("channel")}
    conditions = {key: globs for key, globs in (found | {"tags": _tags(match)}).items() if globs}
    patterns = match.texts("scope") or ["*"]
    scopes = [each for each in _SERVERS_SCOPES if any(fnmatchcase(each, p) for p in patterns)]
    if not scopes:
        raise _UnsupportedPolicy("it is not about what servers send")
    if others := [key for key in match if match.peek(key) != []]:
        raise _UnsupportedPolicy(f"a rule cannot match on {' or '.join(others)}")
    if len(scopes) == 1:
        if not conditions:
            raise _UnsupportedPolicy("a rule cannot tell a push from a channel's message")
        match.skip("scope", f"its rule ({action!r}) holds for pushes and channels' messages alike")
    return conditions


def _tags(match: Fields) -> list[str] | None:
    """Returns the tags for a rule, which has a single list and matches if any tag in it does.

    Tag conditions that do not fit that form stay in `match`, so the caller rejects the policy.
    """
    if tags := match.texts("tagsAny"):
        return tags
    if isinstance(needed := match.peek("tagsAll"), list) and len(needed) == 1:
        return match.texts("tagsAll")
    if isinstance(flags := match.peek("metadataTrue"), list) and all(
        each in list(_OLDER_FLAGS) for each in flags
    ):
        return [_OLDER_FLAGS[each] for each in match.texts("metadataTrue") or ()]
    return None
