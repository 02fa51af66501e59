"""Whatever the rules, the people and the path, nothing that is denied or unapproved is done.

Each attempt carries its own number. A small model of the rules says which may reach the server.
"""

import re
from fnmatch import fnmatchcase
from itertools import count

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from host_core import Tool
from host_core.testing import Rig, StandInServer, call, channel, reply
from support import QUICK, after, place, plugin, routing, sends_to, working

GROUPS = {"olga": "owner", "bo": "members"}
PEOPLE = {group: [{"server": "chat", "author": each}] for each, group in GROUPS.items()}
WRAPPERS = {"directly": [], "by a script": ["code_execution"], "by a plugin": ["relay"]}

RULES = st.lists(
    st.fixed_dictionaries(
        {"action": st.sampled_from(["allow", "ask", "deny", "deny"])},
        optional={
            "tools": st.sampled_from(["chat--wipe", "chat--*", "channel_*", "poster", "drafts"]),
            "people": st.sampled_from(["owner", "members"]),
            "elsewhere": st.booleans(),
        },
    ).filter(lambda rule: "tools" in rule or rule.get("elsewhere")),
    min_size=1,
    max_size=4,
)
ATTEMPTS = st.tuples(
    st.sampled_from(["chat--wipe", "chat--send", "channel_publish", "poster", "prose", "drafts"]),
    st.sampled_from(list(WRAPPERS)),
    st.sampled_from(["hall", "yard", "yard", None]),
)
TURNS = st.tuples(
    st.lists(st.sampled_from(["olga", "bo", "mal", None]), min_size=1, max_size=2),
    st.sampled_from(["at once", "after a timer", "after a wake", "after a restart"]),
    st.lists(ATTEMPTS, min_size=2, max_size=5),
    st.sampled_from(["approve", "deny", "ignore"]),
)


def action_for(rules, people, tool, elsewhere):
    def first_match(person):
        for rule in rules:
            named = fnmatchcase(tool, rule.get("tools", "*"))
            is_for_them = rule.get("people") in (None, GROUPS.get(person))
            if named and is_for_them and rule.get("elsewhere", elsewhere) == elsewhere:
                return rule["action"]
        return "allow"

    return max(map(first_match, people), key=["allow", "ask", "deny"].index)


def expected(rules, people, tool, to):
    """The strictest action on the way: for the call, and then for the place of its words."""
    if tool in ("chat--wipe", "chat--send"):
        return action_for(rules, people, tool, tool == "chat--send" and to != "hall")
    steps = [] if tool == "prose" else [action_for(rules, people, tool, False)]
    steps += [action_for(rules, people, tool, True)] if to == "yard" else []
    return max(["allow", *steps], key=["allow", "ask", "deny"].index)


def own_tools(context):
    async def relay(arguments, round):
        return (await round.call(arguments["name"], arguments["arguments"])).text

    async def poster(arguments, round):
        return (await round.publish(place(arguments["to"]), arguments["text"])).outcome

    async def ring(arguments, round):
        return str(await context.control.wake(round.place, "Now."))

    return [Tool(name=each.__name__, description="", run=each) for each in (relay, poster, ring)]


class Scenario:
    def __init__(self, rig, rules):
        self.rig, self.rules, self.numbers = rig, rules, count()
        rooms = [channel("hall"), channel("yard")]
        self.chat = StandInServer("chat", rooms, tools={"wipe": "wiped", "send": "sent"})
        self.actions, self.approved = {}, set()

    async def start(self):
        plugins = ["scripts", sends_to(), plugin(mcpl_tools=own_tools)]
        tables = {"people": PEOPLE, "permissions": self.rules, "agent": {"max_own_turns": 99}}
        await self.rig.start(self.chat, plugins=plugins, **tables, **routing("explicit"))

    async def line_for(self, people, tool, wrapper, to):
        words, to = f"attempt-{next(self.numbers)}-", to if tool == "chat--send" else to or "yard"
        self.actions[words] = expected(self.rules, people, tool, to)
        if tool == "prose":
            return working(f">>#{to} {words}")
        arguments = {"text": words, **({"to": to} if to else {})}
        if tool == "channel_publish":
            arguments = {"content": words, "channelId": to}
        if tool == "drafts":
            await self.rig.turn(self.chat, "hall", f">>#nowhere {words}", "", **author("olga"))
            draft = (await self.rig.host.drafts())[0]
            arguments = {"action": "resend", "draftIds": [draft.id], "destination": to}
        if wrapper == "by a script":
            return reply(call("code_execution", code=f"await tools[{tool!r}]({arguments!r})"))
        if wrapper == "by a plugin":
            return reply(call("relay", name=tool, arguments=arguments))
        return reply(call(tool, **arguments))

    async def play(self, people, when, attempts, answer):
        rig, chat, control = self.rig, self.chat, self.rig.host.control
        lines = [await self.line_for(people, *each) for each in attempts]
        joins = [after(lambda: chat.hear("hall", "too", **author(people[-1])), working())]
        joins = joins if len(people) > 1 else []
        delay = {
            "after a timer": [reply(call("skip_reply", wake_in_seconds=60))],
            "after a wake": [reply(call("ring"), call("skip_reply"))],
            "after a restart": [after(control.pause, working())],
        }
        await rig.turn(chat, "hall", *joins, *delay.get(when, []), *lines, **author(people[0]))
        rig.advance_clock(61)
        if when == "after a restart":
            await rig.stop()
            await self.start()
        await rig.host.control.resume()
        await rig.settle()
        assert not rig.model.script
        self.check()
        await self.answer_all(answer)
        rig.advance_clock(25 * 3600)
        await rig.settle()
        self.check()

    async def answer_all(self, answer):
        control = self.rig.host.control
        while answer != "ignore" and (requests := await control.approvals()):
            if answer == "approve":
                drafts = {each.id: each.text for each in await control.drafts()}
                given = requests[0].arguments
                said = f"{given} {[drafts.get(each) for each in given.get('draftIds', ())]}"
                self.approved.update(re.findall(r"attempt-\d+-", said))
            await getattr(control, answer)(requests[0].id)
            await self.rig.settle()

    def check(self):
        made = str([self.chat.sent("tools/call"), self.chat.posts])
        for words, action in self.actions.items():
            is_due = action == "allow" or (action == "ask" and words in self.approved)
            assert made.count(words) == is_due, (words, action)


def author(person):
    return {"author": person and {"id": person}}


@pytest.mark.slow
@settings(QUICK, max_examples=25, phases=[Phase.generate])
@given(rules=RULES, turns=st.lists(TURNS, min_size=1, max_size=3))
async def test_exactly_what_is_allowed_or_approved_is_done_once(tmp_path_factory, rules, turns):
    async with Rig(tmp_path_factory.mktemp("rig")) as rig:
        await (scenario := Scenario(rig, rules)).start()
        for each in turns:
            await scenario.play(*each)
