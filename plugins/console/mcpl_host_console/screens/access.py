"""The Access screen: which room reads which, and what each group of people may do."""

from collections.abc import Sequence

from host_core import GroupRights
from mcpl_host_console.parameters import matches, paged
from mcpl_host_console.views import Values, Visit


async def show(visit: Visit) -> Values:
    query, wanted = visit.query, visit.query.text("q")
    circles = [
        (name, rooms)
        for name, rooms in visit.directory.circles.items()
        if matches(wanted, name) or any(matches(wanted, r.label, r.channel_id) for r in rooms)
    ]
    groups = await visit.control.rights()
    tools = [t for t in {tool for group in groups for tool in group.tools} if matches(wanted, t)]
    # The tools that somebody may not simply use come first.
    tools.sort(key=lambda tool: (all(g.tools.get(tool) == "allow" for g in groups), tool))
    rows = []
    for name, rooms in (page := paged(circles, query, 15, "circles")).rows:
        # The rooms of one circle can differ in what they read.
        readers: dict[tuple[str, ...], list[object]] = {}
        for room in sorted(rooms, key=lambda room: not matches(wanted, room.label)):
            readers.setdefault(room.reads, []).append(room)
        rows += [(name, reads, members) for reads, members in readers.items()]
    return {
        "circles": page,
        "rows": rows,
        "is_all_shared": {room.reads for room in visit.directory.rooms} == {("*",)},
        "groups": groups,
        "rules": {group.name: _rules_that_can_decide(group) for group in groups},
        "tools": paged(tools, query, 25, "tools"),
    }


def _rules_that_can_decide(group: GroupRights) -> Sequence[object]:
    """Returns a group's rules, up to the first that allows everything."""
    for count, rule in enumerate(group.rules, 1):
        if rule.action == "allow" and rule.tools is None and rule.elsewhere is None:
            return group.rules[:count]
    return group.rules
