"""Converts a recipe's wake policies. One that cannot be said here is left out whole."""

from fnmatch import fnmatchcase

from host_importer.fields import Fields, Table

_ACTIONS = {"always": "now", "defer": "never", "skip": "never"}
_SERVERS_SCOPES = ("mcpl:channel-incoming", "mcpl:push-event")
_OLDER_FLAGS = {"isMention": "chat:mention", "isDM": "chat:dm", "isReplyToBot": "chat:reply"}


class _NoSuchRule(Exception):
    pass


def convert_gate(gate: Fields) -> list[Table]:
    rules = []
    for policy in gate.objects("policies"):
        name = policy.text("name")
        try:
            action = _action(policy)
            rules.append(_conditions(policy.object("match"), action["action"]) | action)
        except _NoSuchRule as why:
            policy.leave("", f"the policy {name or ''!r} is left out, since {why}")
        else:
            policy.leave_the_rest()
    if (default := gate.peek("default") or "always") in list(_ACTIONS):
        rules.append({"action": _ACTIONS[str(default)]})
        gate.take("default")
    gate.leave_the_rest()
    return rules


def _action(policy: Fields) -> Table:
    if isinstance(policy.peek("behavior"), dict):
        kinds = list(behavior := policy.object("behavior"))
        if kinds == ["debounce"]:
            milliseconds = behavior.number("debounce") or 0
            return {"action": "debounce", "debounce_seconds": milliseconds / 1000}
    elif (kinds := policy.texts("behavior") or []) and kinds[0] in _ACTIONS:
        return {"action": _ACTIONS[kinds[0]]}
    raise _NoSuchRule(f"no rule has the action {' and '.join(kinds) or 'that it lacks'}")


def _conditions(match: Fields, action: str) -> Table:
    found = {"server": match.texts("source"), "channel": match.texts("channel")}
    conditions = {key: globs for key, globs in (found | {"tags": _tags(match)}).items() if globs}
    patterns = match.texts("scope") or ["*"]
    scopes = [each for each in _SERVERS_SCOPES if any(fnmatchcase(each, p) for p in patterns)]
    if not scopes:
        raise _NoSuchRule("it is not about what servers send")
    if others := [key for key in match if match.peek(key) != []]:
        raise _NoSuchRule(f"a rule cannot match on {' or '.join(others)}")
    if len(scopes) == 1:
        if not conditions:
            raise _NoSuchRule("a rule cannot tell a push from a channel's message")
        match.leave("scope", f"its rule ({action!r}) holds for pushes and channels' messages alike")
    return conditions


def _tags(match: Fields) -> list[str] | None:
    """A rule has one list, of which any may match. What does not fit in it stays in `match`."""
    if tags := match.texts("tagsAny"):
        return tags
    if isinstance(needed := match.peek("tagsAll"), list) and len(needed) == 1:
        return match.texts("tagsAll")
    if isinstance(flags := match.peek("metadataTrue"), list) and all(
        each in list(_OLDER_FLAGS) for each in flags
    ):
        return [_OLDER_FLAGS[each] for each in match.texts("metadataTrue") or ()]
    return None
