"""Works out what the operator's rules let each group do. Plugins are not asked."""

from collections.abc import Mapping, Sequence

from attrs import evolve

from host_core.access.permissions import act_for_call
from host_core.access.rules import decide
from host_core.config.sections import Member, PermissionRule
from host_core.plugins.catalog import Catalog
from host_core.servers.registry import ServerRegistry
from host_core.turns.tools import OfferedTools
from host_core.values.access import OWNER, Act
from host_core.values.content import ToolCall
from host_core.values.reports import GroupRights, RuleReport
from host_core.values.turns import Person, TurnInfo

_PROSE = Act(turn=TurnInfo(id=0, place=None))
PROSE_ELSEWHERE = evolve(_PROSE, is_elsewhere=True)


def acts_for_tools(catalog: Catalog, registry: ServerRegistry) -> dict[str, Act]:
    """Returns, for each tool that is offered, the act of calling it in the turn's own room."""
    offered, acts = OfferedTools(catalog, registry.servers.values()), {}
    for name in offered.names:
        call = offered.identify(ToolCall("", name))
        act = act_for_call(catalog, registry, _PROSE, call)
        row = catalog.send_tools.find(call.server_tool or name, call.server_id)
        acts[name] = evolve(act, is_reply=act.is_reply or bool(row and row.tool.silences))
    return acts


def rights_of_groups(
    people: Mapping[str, Sequence[Member]],
    rules: Sequence[PermissionRule],
    acts: Mapping[str, Act],
) -> list[GroupRights]:
    """Implements `Control.rights`."""

    def rights_of(name: str | None) -> GroupRights:
        groups, members = ([], ()) if name is None else ([name], people.get(name, ()))
        return GroupRights(
            name=name,
            members=tuple(Person(m.server, author) for m in members for author in m.author),
            rules=tuple(
                RuleReport(number=n, action=rule.action, tools=rule.tools, elsewhere=rule.elsewhere)
                for n, rule in enumerate(rules)
                if rule.people is None or name in rule.people
            ),
            tools={tool: decide(rules, act, groups)[0] for tool, act in acts.items()},
            elsewhere=decide(rules, PROSE_ELSEWHERE, groups)[0],
        )

    return [rights_of(name) for name in dict.fromkeys([OWNER, *people, None])]
