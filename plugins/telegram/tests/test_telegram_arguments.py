"""The channel ids that the model is shown also work in the server's tools."""

import tomllib

from host_core.testing import call, reply
from mcpl_host_telegram import mcpl_families

ANN, FAMILY, CLUB = "home:dm:42", "home:group:55", "home:supergroup:77"
SENT = "Message sent successfully."


async def received(tg, tool, **arguments):
    await tg.turn(ANN, reply(call(f"tg--{tool}", **arguments)))
    return tg.server.calls(tool)[-1]


async def test_each_kind_of_channel_id_becomes_its_signed_id_and_account(tg):
    await tg.start(tools={"get_chat": "{}"})
    for channel_id, chat_id, account in [
        ("telegram:home:dm:42", 42, "home"),
        ("tg:telegram:home:group:55", -55, "home"),
        ("telegram:home:supergroup:77", -1000000000077, "home"),
        ("telegram:home:channel:1234567890", -1001234567890, "home"),
        ("telegram:home:saved", 7, "home"),
        ("telegram:work:saved", "me", "work"),
        ("telegram:default:dm:42", 42, "default"),
    ]:
        expected = {"chat_id": chat_id, "account": account}
        assert await received(tg, "get_chat", chat_id=channel_id) == expected
    for other in 42, "@ann_k", "other:telegram:home:dm:42", "telegram:home:dm:ann", None:
        assert await received(tg, "get_chat", chat_id=other) == {"chat_id": other}


async def test_a_persons_id_is_not_used_if_a_group_has_the_same_number(tg):
    await tg.start("home:group:42", "home:group:7", "home:dm:55", tools={"get_chat": "{}"})
    for chat, chat_id in (
        (ANN, "@Ann_K"),
        ("home:saved", "me"),
        ("home:dm:55", "telegram:home:dm:55"),
    ):
        assert (await received(tg, "get_chat", chat_id=f"telegram:{chat}"))["chat_id"] == chat_id


async def test_a_lone_unlabelled_account_is_not_named(tg):
    await tg.start(tools={"get_chat": "{}"})
    removed = [each["id"] for each in tg.server.channels]
    added = [{"id": (ann := "telegram:default:dm:42")}]
    tg.server.notify("channels/changed", {"removed": removed, "added": added})
    await tg.turn("default:dm:42", reply(call("tg--get_chat", chat_id=ann)))
    assert tg.server.calls("get_chat") == [{"chat_id": 42}]


async def test_every_chat_argument_is_translated_and_no_other(tg):
    await tg.start(
        tools=dict.fromkeys(("forward_message", "create_group", "set_contact_alias"), "")
    )
    ann, family, home = f"telegram:{ANN}", f"telegram:{FAMILY}", {"account": "home"}
    forward = await received(tg, "forward_message", from_chat_id=ann, to_chat_id=family)
    assert forward == {"from_chat_id": 42, "to_chat_id": -55} | home
    group = await received(tg, "create_group", title=ann, user_ids=[ann, "@bo"], account="HOME")
    assert group == {"title": ann, "user_ids": [42, "@bo"]} | home
    assert await received(tg, "set_contact_alias", chat_id=ann) == {"chat_id": "42"} | home


async def test_a_send_by_channel_id_holds_the_prose_of_that_chat_only(tg):
    await tg.start(work := "work:dm:42", tools={"send_message": SENT})
    send = {"chat_id": f"telegram:{work}", "message": "x"}
    assert [await tg.send(chat, "send_message", send) for chat in (ANN, work)] == [False, True]
    assert tg.server.calls("send_message")[0] == {"chat_id": 42, "message": "x", "account": "work"}


async def test_a_call_that_mixes_accounts_is_refused(tg):
    await tg.start("work:dm:42", tools={"send_message": SENT, "forward_message": ""})
    ann = f"telegram:{ANN}"
    send = call("tg--send_message", chat_id=ann, message="x", account="work")
    forward = call("tg--forward_message", from_chat_id=ann, to_chat_id="telegram:work:dm:42")
    await tg.turn(ANN, reply(send, forward))
    assert tg.server.sent("tools/call") == []
    assert ["(home, work)" in each.text for each in tg.rig.model.results()] == [True, True]


async def test_the_stanzas_tools_are_enough_to_answer_anywhere(tg):
    [family] = mcpl_families()
    allowed = tomllib.loads(family.stanza)["servers"]["telegram"]["allow_tools"]
    tg.server.settings["allow_tools"] = allowed
    others = "get_history", "search_global", "delete_chat_history", "send_file"
    await tg.start(tools=dict.fromkeys((*allowed, *others), SENT))
    calls = [call(f"tg--{tool}", chat_id=42, message="x") for tool in ("send_message", *others)]
    await tg.turn(CLUB, reply(*calls), "In the topic.", threadId="500")
    assert [each["name"] for each in tg.server.sent("tools/call")] == ["send_message"]
    assert tg.posts == [(CLUB, "In the topic.")]
    assert tg.publishes[0]["replyToMessageId"] == "1001"
