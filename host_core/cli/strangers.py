"""The part of `mcpl-host check` that says what a stranger can make the agent do.

A stranger is someone whom `[people]` does not name. Only the operator's rules are applied, since a
plugin's answer can depend on a call's arguments.
"""

import re
from collections.abc import Iterator, Mapping

from attrs import evolve, frozen

from host_core.access import rules
from host_core.access.people import People
from host_core.cli import output
from host_core.config import Config
from host_core.config.sections import CLASS, any_glob
from host_core.control.rights import PROSE_ELSEWHERE, acts_for_tools
from host_core.plugins.catalog import Catalog
from host_core.servers.registry import ServerRegistry
from host_core.values.access import ACTIONS, DESTRUCTIVE, PROSE, Act, PermissionAction
from host_core.values.parsing import suggestion
from host_core.values.text import as_toml
from host_core.values.turns import Person

_LOOKS_DESTRUCTIVE = re.compile(
    r"(?:^|[_-])(delete|destroy|drop|wipe|purge|erase|ban|kick)(?:$|[_A-Z-])"
)
_HEADINGS = {"allow": "allowed", "ask": "needs approval", "deny": "denied"}


@frozen
class StrangersRights:
    """The action for each tool, and for each way of posting `elsewhere`, by the tool's name.

    `destructive` has the tools that are marked as such.
    """

    tools: Mapping[str, PermissionAction]
    elsewhere: Mapping[str, PermissionAction]
    destructive: frozenset[str]


def strangers_rights(
    config: Config, people: People, catalog: Catalog, registry: ServerRegistry
) -> StrangersRights:
    """Returns the most that a stranger on any of the servers may do."""
    kinds = {frozenset[str](), *(people.groups_of(Person(name, "\0")) for name in config.servers)}

    def most_lenient(act: Act) -> PermissionAction:
        actions = (rules.decide(config.permissions, act, groups)[0] for groups in kinds)
        return min(actions, key=ACTIONS.index)

    tools, elsewhere, destructive = {}, {PROSE: most_lenient(PROSE_ELSEWHERE)}, set()
    for name, act in acts_for_tools(catalog, registry).items():
        call = act.call
        assert call
        row = catalog.send_tools.find(call.server_tool or name, call.server_id)
        _, host_tool = catalog.tools.get(name, ("", None))
        tools[name] = most_lenient(act)
        if row or (host_tool and host_tool.sends):
            is_reply = bool(host_tool and host_tool.is_part_of_replying)
            elsewhere[name] = most_lenient(evolve(act, is_elsewhere=True, is_reply=is_reply))
            if host_tool:  # It must pass as a call before it can post.
                elsewhere[name] = max(elsewhere[name], tools[name], key=ACTIONS.index)
        if DESTRUCTIVE in act.classes and not (row and row.tool.silences):
            destructive.add(name)
    return StrangersRights(tools, elsewhere, frozenset(destructive))


def print_rights(rights: StrangersRights) -> None:
    rows = [
        (f"{what}: {_HEADINGS[action]}", ", ".join(names))
        for what, actions in (("Calling", rights.tools), ("Posting elsewhere", rights.elsewhere))
        for action in ACTIONS
        if (names := [name for name, each in actions.items() if each == action])
    ]
    output.table(("What", "Tools"), rows, "What a stranger can make the agent do")


def about_rules(config: Config, rights: StrangersRights, *, knows_all_tools: bool) -> Iterator[str]:
    """Warns of permissions that cannot work as they are written."""
    for number, rule in enumerate(config.permissions) if knows_all_tools else ():
        for pattern in (each for each in rule.tools or () if not each.startswith(CLASS)):
            if not any(any_glob((pattern,), name) for name in rights.tools):
                meant = [name for name in rights.tools if any_glob((f"*--{pattern}",), name)]
                hint = suggestion(meant[0] if meant else pattern, rights.tools, list_all=False)
                yield f"permissions[{number}].tools: {pattern!r} matches no tool{hint}"
    if config.servers and config.permissions and not config.people.get("owner"):
        yield (
            "no owner is named, so you are a stranger in every chat. Write to the agent, find your "
            'id with `mcpl-host why "words that you wrote"`, and add:\n'
            '[people]\nowner = [{ server = "NAME", author = "YOUR_ID" }]'
        )
    asks = any(rule.action == "ask" for rule in config.permissions)
    if config.servers and asks and not config.agent.alerts:
        yield "agent.alerts is not set, so only `mcpl-host approvals` shows requests for approval"


def about_strangers(config: Config, rights: StrangersRights) -> Iterator[str]:
    """Warns of the protections that are off. Call it only if a stranger can wake the agent."""
    allowed = [name for name, action in rights.tools.items() if action == "allow"]
    if names := [each for each in allowed if each in rights.destructive]:
        yield _advice(f"call {', '.join(names)}", 'tools = ["class:destructive"]')
    unmarked = (each for each in allowed if each not in rights.destructive)
    if names := list(filter(_LOOKS_DESTRUCTIVE.search, unmarked)):
        problem = f"call {', '.join(names)}, which may be destructive though not marked so"
        yield _advice(problem, f"tools = {as_toml(names)}")
    if "allow" in rights.elsewhere.values():
        yield _advice("post in other rooms", "elsewhere = true")
    if config.agent.max_turns_per_person is None:
        yield (
            "one person can start any number of turns, and so run up the bill. To limit that, add "
            "to [agent]:\nmax_turns_per_person = 30"
        )


def _advice(problem: str, condition: str) -> str:
    return (
        f"a stranger can make the agent {problem}. To require your approval, add this after a rule "
        f'that allows the owner:\n[[permissions]]\n{condition}\naction = "ask"'
    )
