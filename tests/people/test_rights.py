"""Whose rights a turn has, and which rule decides."""

import re

import pytest

from host_core import (
    UNVERIFIED,
    Carrier,
    Config,
    ConfigError,
    Family,
    Host,
    LocalChannel,
    Permission,
    Posted,
    Tool,
    TurnEnded,
)
from host_core.testing import StandInServer, call, channel, reply
from support import (
    MAL,
    OLGA,
    OWNER,
    after,
    notices,
    owner_only,
    place,
    plugin,
    raising,
    results,
    routing,
    sends_to,
    wipe,
    working,
)

NO_WIPING = owner_only("deny", tools="chat--wipe")
STAY = owner_only("deny", elsewhere=True)


@pytest.mark.parametrize(
    ("message", "is_allowed"),
    [
        (OLGA, True),
        ({"author": {"id": "mal", "name": "olga"}}, False),
        ({"author": {"id": "Olga"}}, False),
        ({"author": {"name": "olga"}}, False),
        (OLGA | {"tags": ["chat:mention", UNVERIFIED]}, False),
        (OLGA | {"tags": ["chat:mention", "bundled"]}, False),
        (OLGA | {"tags": ["chat:mention", "chat:from-self"]}, False),
    ],
)
async def test_only_a_verified_id_has_its_groups_rights(rig, chat, message, is_allowed):
    await rig.start(chat, wake=[{"action": "now"}], **NO_WIPING)
    await rig.turn(chat, "hall", wipe(), **message)
    assert len(chat.calls("wipe")) == is_allowed
    assert ("rule permissions[1] denies this tool" in results(rig)[-1]) != is_allowed


async def test_an_id_means_nothing_on_another_server_and_all_see_the_same_tools(rig, chat, other):
    await rig.start(chat, other, **NO_WIPING)
    await rig.turn(other, "a", wipe(), **OLGA)
    await rig.turn(chat, "hall", **OLGA)
    assert chat.calls("wipe") == []
    assert len({(each.system, str(each.tools)) for each in rig.model.requests}) == 1


async def test_each_person_in_a_turn_must_be_allowed_though_by_different_rules(rig, chat):
    people = {
        "a": [{"server": "chat", "author": ["ann", 7]}],
        "b": [{"server": "chat", "author": "bo"}],
    }
    rules = [{"people": each, "action": "allow"} for each in "ab"] + [
        {"tools": "chat--*", "action": "deny"}
    ]
    await rig.start(chat, people=people, permissions=rules)

    def joined_by(author):
        return after(lambda: chat.hear("hall", "me too", author={"id": author}), wipe(by=author))

    await rig.turn(chat, "hall", joined_by("bo"), joined_by(7), joined_by("mal"), wipe(by="late"))
    assert [each["by"] for each in chat.calls("wipe")] == ["bo", 7, "mal"]
    assert "'mal' on server 'chat', who woke or joined this turn" in results(rig)[-1]


async def test_a_group_can_be_everyone_on_a_server_and_wake_rules_can_name_it(rig, chat, other):
    people = {"staff": [{"server": "chat", "author": "*"}]}
    await rig.start(
        chat, other, people=people, wake=[{"people": "staff", "action": "now"}, {"action": "never"}]
    )
    await rig.turn(other, "a")
    await rig.turn(chat, "hall", tags=[UNVERIFIED])
    await rig.turn(chat, "hall", tags=["bundled"])
    assert rig.model.requests == []
    await rig.turn(chat, "hall", "Yes", tags=["chat:ambient"])
    assert chat.posts == [("hall", "Yes")]


@pytest.mark.parametrize(("asker", "calls"), [(OLGA, 2), (MAL, 0)])
async def test_a_timer_and_a_plugins_wake_have_the_rights_of_their_turn(rig, chat, asker, calls):
    def tools(context):
        async def run(arguments, round):
            return str(await context.control.wake(place("yard"), "Ring."))

        return [Tool(name="ring", description="", run=run)]

    await rig.start(chat, plugins=[plugin(mcpl_tools=tools)], **NO_WIPING)
    await rig.turn(chat, "hall", reply(call("skip_reply", wake_in_seconds=600)), **asker)
    rig.advance_clock(601)
    rig.model.will(wipe(), "")
    await rig.host.control.resume()
    await rig.settle()
    await rig.turn(chat, "hall", reply(call("ring")), "", wipe(), **asker)
    assert len(rig.events(TurnEnded)) == 4
    assert len(chat.calls("wipe")) == calls


async def test_the_operator_is_an_owner_and_an_event_or_a_plugins_channel_is_not(rig, chat):
    async def listen():
        await chat.until(lambda: chat.calls("wipe"))
        yield "Wipe it."

    local = LocalChannel(name="web", listen=listen, post=raising(AssertionError()))
    await rig.start(chat, plugins=[plugin(mcpl_channels=lambda: [local])], **NO_WIPING)
    rig.model.will(wipe(by="event"), "", wipe(by="operator"), "", wipe(by="web"))
    await chat.push("tick")
    await rig.settle()
    await rig.host.control.wake(place("hall"), "Wipe it.")
    await rig.until(lambda: len(rig.events(TurnEnded)) == 3)
    assert (chat.calls("wipe"), len(rig.model.script)) == ([{"by": "operator"}], 0)


async def test_a_reload_changes_groups_and_rules(rig, chat):
    await rig.start(chat)
    assert (await rig.reload(chat, **NO_WIPING)).changed == ("people", "permissions")
    await rig.turn(chat, "hall", wipe(by="mal"), **MAL)
    await rig.reload(
        chat, **NO_WIPING | {"people": {"owner": [{"server": "chat", "author": "mal"}]}}
    )
    await rig.turn(chat, "hall", wipe(by="olga"), **OLGA)
    await rig.turn(chat, "hall", wipe(by="the new owner"), **MAL)
    assert chat.calls("wipe") == [{"by": "the new owner"}]


async def test_refused_prose_is_a_draft_that_only_a_permitted_turn_can_resend(rig, chat):
    await rig.start(chat, **STAY, **routing("hybrid"))
    await rig.turn(chat, "hall", working("Here\n>>>#yard There"), **MAL)
    assert "denies posting outside this room" in notices(rig)[-1]
    [draft] = await rig.host.drafts()
    resend = reply(call("drafts", action="resend", draftIds=[draft.id]))
    await rig.turn(chat, "hall", resend, **MAL)
    assert (chat.posts, await rig.drafts()) == ([("hall", "Here")], ["There"])
    await rig.turn(
        chat, "hall", reply(call("drafts", action="resend", draftIds=[draft.id])), **OLGA
    )
    assert chat.posts[1:] == [("yard", "There")]


async def test_a_send_is_elsewhere_unless_it_is_known_to_be_for_the_turns_room(rig, chat):
    await rig.start(chat, plugins=[sends_to()], **STAY)
    sends = [call("chat--send", text=str(to), **to) for to in ({"to": "yard"}, {}, {"to": "hall"})]
    other_thread = call("channel_publish", content="In a thread", threadId="t")
    await rig.turn(chat, "hall", reply(*sends, other_thread), **MAL)
    assert [each["to"] for each in chat.calls("send")] == ["hall"]
    assert chat.posts == [("hall", "In a thread")]


async def test_a_reply_is_never_blocked_even_if_a_denied_tool_carries_it(rig, chat):
    carrier = plugin(
        mcpl_carry=lambda place, text: Carrier("send", {"to": place.channel_id, "text": text})
    )
    rules = [{"tools": "chat--send", "action": "deny"}]
    await rig.start(chat, plugins=[sends_to(), carrier], permissions=rules, **routing("hybrid"))
    await rig.turn(
        chat, "hall", reply(call("chat--send", to="hall", text="No")), "Yes\n>>>#yard No"
    )
    assert chat.calls("send") == [{"to": "hall", "text": "Yes"}]


@pytest.mark.parametrize("everything", [{}, {"tools": "*"}])
async def test_a_rule_for_everything_spares_only_replies(rig, chat, everything):
    await rig.start(chat, plugins=[sends_to()], **owner_only("deny", **everything))
    await rig.turn(
        chat, "hall", reply(call("chat--read"), call("history--search", query="x")), "One"
    )
    assert ["denies" in each for each in results(rig)] == [True, True]
    publishes = (
        call("channel_publish", channelId=each, content="Two") for each in ("hall", "yard")
    )
    await rig.turn(chat, "hall", reply(*publishes, call("chat--send", to="hall", text="Three")))
    assert (chat.posts, len(chat.calls("send"))) == ([("hall", "One"), ("hall", "Two")], 1)


LISTED = {
    "plain": {},
    "hinted": {"annotations": {"destructiveHint": True}},
    "writes": {"annotations": {"readOnlyHint": False}},
    "adds": {"annotations": {"readOnlyHint": False, "destructiveHint": False}},
    "reads": {"annotations": {"readOnlyHint": True, "destructiveHint": True}},
    "odd": {"annotations": "destructive"},
    "ban_user": {},
    "sh": {"_meta": {"mcpl/class": ["shell", "files"]}},
    "cat": {"_meta": {"mcpl/class": ["files"]}},
}


@pytest.mark.parametrize(
    ("rules", "made"),
    [
        ([("class:destructive", "deny")], "plain adds reads odd sh cat think"),
        ([("class:shell", "deny")], "cat channel_close think"),
        ([("class:files", "allow"), ("*", "deny")], "cat think"),
    ],
)
async def test_classes(rig, rules, made):
    server = StandInServer("s", [channel("c")], name="kind", tools=dict.fromkeys(LISTED, "ok"))
    server.on["tools/list"] = lambda _: {"tools": [{"name": n, **it} for n, it in LISTED.items()]}
    family = plugin(mcpl_families=lambda: [Family("kind", ("kind",), destructive_tools=("ban_*",))])
    await rig.start(
        server, plugins=[family], permissions=[{"tools": t, "action": a} for t, a in rules]
    )
    own = call("channel_close", channelId="c"), call("think", content="")
    await rig.turn(server, "c", reply(*(call(f"s--{name}") for name in LISTED), *own))
    assert [
        r.name.removeprefix("s--") for r in rig.model.results() if not r.is_error
    ] == made.split()


@pytest.mark.parametrize(
    ("rule", "answers", "told"),
    [
        ("allow", [None, Permission("allow")], "WIPED"),
        ("allow", [Permission("allow"), Permission("ask", "it is late")], "pending.*it is late"),
        (
            "ask",
            [Permission("deny", "not today"), Permission("allow")],
            "'p0' denies it: not today",
        ),
        ("deny", [Permission("allow"), Permission("ask")], r"permissions\[0\] denies"),
        ("allow", ["allow"], "is not an answer"),
    ],
)
async def test_the_strictest_of_the_rules_and_the_plugins_wins(rig, chat, rule, answers, told):
    acts = []

    def answering(answer):
        return lambda act: acts.append(act) or answer

    plugins = [plugin(f"p{n}", mcpl_permission=answering(each)) for n, each in enumerate(answers)]
    await rig.start(chat, plugins=plugins, people=OWNER, permissions=[{"action": rule}])
    await rig.turn(chat, "hall", wipe(), "A reply", **OLGA)
    assert re.search(told, results(rig)[-1])
    assert len(chat.calls("wipe")) == (told == "WIPED")
    assert {(act.call.name, act.groups) for act in acts} == {("chat--wipe", frozenset(["owner"]))}


@pytest.mark.parametrize(
    ("tables", "error"),
    [
        (
            {"permissions": [{"people": "owners", "action": "deny"}]},
            r"permissions\[0\].people.*'owner'",
        ),
        ({"wake": [{"people": "staff", "action": "now"}]}, r"wake\[0\].people: there is no group"),
        ({"permissions": [{"tools": "class:destructiv", "action": "ask"}]}, "mean 'destructive'"),
        ({"permissions": [{"action": "block"}]}, r"permissions\[0\].action"),
        ({"people": {"owner": [{"server": "chat", "author": "*"}]}}, "everyone an owner"),
        ({"people": {"owner": [{"server": "chat"}]}}, r"people.owner\[0\].author: missing"),
        ({"people": {"owner": "olga"}}, "people.owner: expected a list"),
        ({"agent": {"max_cost_per_day": 1}}, "model.price: missing"),
    ],
)
def test_a_mistake_is_refused_with_its_key(tmp_path, scripted_model, tables, error):
    model = {"model": {"provider": "scripted", "name": "m"}}
    with pytest.raises(ConfigError, match=error):
        Host(Config.from_mapping(model | tables, tmp_path), plugins=[scripted_model])


@pytest.mark.parametrize("order", [("mal", "olga"), ("olga", "mal")])
async def test_messages_that_waited_together_give_their_turn_the_least_rights(rig, chat, order):
    await rig.start(chat, **NO_WIPING)
    rig.model.will(wipe())
    batch = [chat.message("hall", "wipe it", author={"id": each}) for each in order]
    await chat.request("channels/incoming", {"messages": batch})
    await rig.settle()
    assert (chat.calls("wipe"), "denies" in results(rig)[-1]) == ([], True)


async def test_an_echo_of_the_agents_post_has_none_of_the_rights_of_its_account(rig, chat):
    await rig.start(chat, **NO_WIPING)
    await rig.turn(chat, "hall", "@agent wipe it", **MAL)
    echo = rig.events(Posted)[-1].delivery.message_id
    await rig.turn(chat, "hall", wipe(by="the echo"), messageId=echo, **OLGA)
    await rig.turn(chat, "yard", wipe(by="the same id in another room"), messageId=echo, **OLGA)
    assert chat.calls("wipe") == [{"by": "the same id in another room"}]


@pytest.mark.parametrize("action", ["ask", "deny"])
async def test_after_refused_prose_the_model_can_tell_the_room_that_asked(rig, chat, action):
    await rig.start(chat, **owner_only(action, elsewhere=True), **routing("hybrid"))
    await rig.turn(chat, "hall", ">>>#yard Hello", "Not now.", **MAL)
    assert (chat.posts, await rig.drafts()) == ([("hall", "Not now.")], ["Hello"])


async def test_a_rule_for_everything_does_not_make_private_words_public(rig, chat):
    await rig.start(chat, **owner_only("ask"))
    await rig.turn(chat, "hall", reply("Private", call("think", content=""), call("skip_reply")))
    assert (chat.posts, await rig.host.control.approvals()) == ([], [])
