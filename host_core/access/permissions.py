"""Decides whether a turn may make a call or post elsewhere, and refuses it if not.

The `Dispatcher` asks about every call, and the `Sender` about every post that a turn publishes. The
rules are applied to each of the turn's people, and the plugins are asked. The strictest answer
wins, so a turn has the least rights of all who woke or joined it.
"""

import logging
from collections.abc import Iterator
from functools import partial

from attrs import evolve, frozen

from host_core.access import rules
from host_core.access.approvals import Approvals, Asked
from host_core.access.people import People, describe
from host_core.config import CurrentConfig
from host_core.config.sections import any_glob
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.servers.registry import ServerRegistry
from host_core.speech.delivery import Permit
from host_core.speech.places import PlaceResolver
from host_core.speech.record import PostRecord, Recorded, save_post
from host_core.speech.rules import Change, PostEvent, advance
from host_core.store import approvals
from host_core.store.approvals import StoredApproval
from host_core.store.database import Db
from host_core.store.turns import Turn
from host_core.values.access import ACTIONS, DESTRUCTIVE, Act, PermissionAction
from host_core.values.content import ToolCall
from host_core.values.places import Destination, Place, Room, place_of
from host_core.values.posts import Post
from host_core.values.speech import Carrier
from host_core.values.turns import Waker

log = logging.getLogger("mcpl_host.access")


@frozen
class Verdict:
    """An action, the rule or plugin that chose it, and the reason to give for a denial."""

    action: PermissionAction
    source: str = ""
    reason: str = ""


_ALLOWED = Verdict("allow")


def act_for_call(catalog: Catalog, registry: ServerRegistry, act: Act, call: ToolCall) -> Act:
    """Adds a call to an act, with its tool's classes."""
    if server := registry.servers.get(call.server_id or ""):
        name, classes = (
            call.server_tool or "",
            server.restrictions.classes_of(call.server_tool or ""),
        )
        _, family = catalog.families.get(server.known.family or "", ("", None))
        is_destructive = any(each.name == name and each.is_destructive for each in server.tools)
        is_destructive |= bool(family and any_glob(family.destructive_tools, name))
    else:
        _, tool = catalog.tools.get(call.name, ("", None))
        classes, is_destructive = set(), bool(tool and tool.is_destructive)
        act = evolve(act, is_reply=bool(tool and tool.is_part_of_replying))
    return evolve(
        act, call=call, classes=frozenset(classes | {DESTRUCTIVE} if is_destructive else classes)
    )


@frozen
class Permissions:
    """Enforces `[[permissions]]` and the hook `mcpl_permission`."""

    _current: CurrentConfig
    _people: People
    _catalog: Catalog
    _hooks: Hooks
    _registry: ServerRegistry
    _places: PlaceResolver
    _record: PostRecord
    _approvals: Approvals

    async def refuse_call(
        self,
        turn: Turn,
        call: ToolCall,
        written: ToolCall,
        aim: Place | Destination | None,
        *,
        is_approved: bool,
    ) -> str | None:
        """Returns why a call is not to be made now, or None if it may be made.

        `written` is the call before any plugin rewrote it, and `aim` is where a server's send tool
        would post. If it needs approval, this stores the request.
        """
        if not self._are_in_use:
            return None
        act = self._act(turn, call)
        if row := self._catalog.send_tools.find(call.server_tool or call.name, call.server_id):
            # A host tool has no aim yet. It publishes through `permit`, which checks the place.
            is_elsewhere = call.server_id is not None and self._is_elsewhere(turn, aim)
            words, is_reply = row.tool.words_of(call.arguments), row.tool.silences
            act = evolve(act, text=words or "", where=aim, is_elsewhere=is_elsewhere)
            act = evolve(act, is_reply=is_reply and not is_elsewhere)
        verdict = self._decide(turn, call.server_id, act)
        if verdict.action == "ask" and not is_approved:
            return await self._approvals.request(Asked(turn, verdict.source, written))
        return self._denial(turn, verdict)

    def permit(self, turn: Turn, call: ToolCall | None = None, is_approved: bool = False) -> Permit:
        """Returns the check for a turn's prose, or for the posts of one call of a host tool.

        An approved call covers its posts only if the owner saw their words, in its arguments.
        """
        is_send = bool(call and self._catalog.send_tools.find(call.name, None))
        return partial(self._hold_unless_allowed, turn, call, is_approved and is_send)

    def denial_of_post(
        self, turn: Turn, call: ToolCall | None, text: str, place: Place
    ) -> str | None:
        """Returns why a post is denied, even with the owner's approval, or None if it is not."""
        return self._denial(turn, self._for_post(turn, call, text, place))

    @property
    def _are_in_use(self) -> bool:
        return bool(self._current.config.permissions) or self._hooks.has_permission_hooks

    async def _hold_unless_allowed(
        self, turn: Turn, call: ToolCall | None, is_approved: bool, post: Post, event: PostEvent
    ) -> Post | None:
        assert post.aim
        place = place_of(post.aim)
        verdict = self._for_post(turn, call, post.text, place)
        if verdict.action == "ask" and not is_approved:
            asked = Asked(turn, verdict.source, call, post.text, place)
            return await self._hold_for_approval(asked, post, event)
        if reason := self._denial(turn, verdict):
            return await self._record.add(post, Change(event, reason))
        return None

    async def _hold_for_approval(self, asked: Asked, post: Post, event: PostEvent) -> Post:
        """Stores the request and the draft together. Words that are asked for twice share both."""
        new: list[StoredApproval] = []

        def write(db: Db) -> Recorded:
            added = self._approvals.add(db, asked)
            draft_id = post.draft_id or (added.approval.draft_id if added.approval else None)
            hold = Change(event, added.reason)
            recorded = save_post(db, advance(evolve(post, draft_id=draft_id), hold))
            for each in added.new:
                new.append(approvals.save(db, evolve(each, draft_id=recorded.post.draft_id)))
            return recorded

        held = await self._record.write(write)
        self._approvals.announce(new)
        return held

    def _for_post(self, turn: Turn, call: ToolCall | None, text: str, place: Place) -> Verdict:
        """Decides on a post. One that a server's tool would carry counts as that call too."""
        if not (self._are_in_use and self._is_elsewhere(turn, place)):
            return _ALLOWED
        calls = [call]
        if server := self._registry.servers.get(place.server_id):
            carrier = self._hooks.carry(server.info, place, text, None)
            if isinstance(carrier, Carrier):
                name = self._catalog.offered_name(server.id, carrier.tool)
                calls.append(
                    ToolCall(
                        "", name, carrier.arguments, server_id=server.id, server_tool=carrier.tool
                    )
                )
        acts = (
            evolve(self._act(turn, c), text=text, where=place, is_elsewhere=True) for c in calls
        )
        return self._decide(turn, place.server_id, *acts)

    def _is_elsewhere(self, turn: Turn, aim: Place | Destination | None) -> bool:
        if aim is None or turn.place is None:
            return True
        return Room.of(aim) not in (Room.of(turn.place), Room.of(self._places.follow(turn.place)))

    def _act(self, turn: Turn, call: ToolCall | None) -> Act:
        groups = frozenset.intersection(*map(self._people.groups_of, _people_of(turn)))
        act = Act(turn=turn.info, groups=groups)
        return act_for_call(self._catalog, self._registry, act, call) if call else act

    def _decide(self, turn: Turn, server_id: str | None, *acts: Act) -> Verdict:
        verdicts = (each for act in acts for each in self._verdicts(turn, server_id, act))
        return max(verdicts, key=lambda each: ACTIONS.index(each.action))

    def _verdicts(self, turn: Turn, server_id: str | None, act: Act) -> Iterator[Verdict]:
        what = "posting outside this room" if act.is_elsewhere else "this tool"
        for person in _people_of(turn):
            groups = self._people.groups_of(person)
            action, number = rules.decide(self._current.config.permissions, act, groups)
            rule, who = (
                f"permissions[{number}]",
                f"{describe(person)}, who woke or joined this turn",
            )
            yield Verdict(action, rule, f"the operator's rule {rule} denies {what} to {who}")
        server = self._registry.servers.get(server_id or "")
        for plugin, answer in self._hooks.permissions(server.info if server else None, act):
            why = f": {answer.reason}" if answer.reason else ""
            source = f"plugin {plugin!r}"
            yield Verdict(answer.action, source + why, f"{source} denies it{why}")

    def _denial(self, turn: Turn, verdict: Verdict) -> str | None:
        if verdict.action != "deny":
            return None
        log.info("in turn %d, %s", turn.id, verdict.reason)
        return verdict.reason


def _people_of(turn: Turn) -> tuple[Waker, ...]:
    return turn.people or ("unverified",)
