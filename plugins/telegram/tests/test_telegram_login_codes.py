import pytest

from host_core.testing import call, reply

ANN, CLUB, SERVICE = "home:dm:42", "home:supergroup:77", "home:dm:777000"
TELEGRAM = {"id": "777000", "name": "Telegram"}
CODE = "Login code: 54321"


@pytest.mark.parametrize("off", [[], ["drop_login_codes"]])
async def test_a_login_code_is_dropped_however_it_comes_and_whatever_the_rules(tg, off):
    past = tg.server.message(f"telegram:{SERVICE}", f"{CODE} past", author=TELEGRAM)
    tg.server.on["channels/open"] = lambda _: {"history": [past]}
    tg.server.manifest["pushEvents"] = True
    tg.server.manifest["featureSets"]["telegram.transcripts"] = {"uses": ["pushEvents"]}
    await tg.start(SERVICE, off=off, wake=[{"action": "now"}])
    await tg.turn(SERVICE, text=f"{CODE} new", author=TELEGRAM, tags=["chat:dm"])
    await tg.turn(SERVICE, text=f"{CODE} edit", author=None, tags=["chat:edited"])
    await tg.turn("work:dm:777000", text=f"{CODE} unregistered", author=TELEGRAM)
    origins = [{"mcplChannelId": "telegram:other:dm:777000"}, {"chatId": 777000}]
    for number, origin in enumerate(origins):
        await tg.server.push(
            f"{CODE} push{number}", featureSet="telegram.transcripts", origin=origin
        )
    await tg.turn(ANN, reply(call("channel_open", channelId=f"telegram:{SERVICE}")))
    await tg.turn(ANN, reply(call("history--search", query="code", limit=20)))
    assert tg.server.sent("channels/open")
    seen, found = tg.rig.model.seen(), tg.rig.model.results()[-1].text
    for way in "past", "new", "edit", "unregistered", "push0", "push1":
        assert (f"{CODE} {way}" in seen, f"{CODE} {way}" in found) == (bool(off), bool(off)), way


async def test_other_messages_with_that_name_or_number_are_heard(tg):
    await tg.start()
    await tg.turn(CLUB, text="A relayed post", author=TELEGRAM)
    await tg.turn("home:group:777000", text=CODE)
    await tg.turn("home:dm:7770001", text=CODE, author={"id": "7770001", "name": "Telegram"})
    assert len(tg.heard) == 3


@pytest.mark.parametrize("off", [[], ["drop_login_codes"]])
async def test_no_tool_may_name_that_chat(tg, off):
    names = [777000, 777000.0, " +777_000", "+42 777", f"tg:telegram:{SERVICE}"]
    names += ["@Service_N", "https://t.me/service_n/"]
    calls = [call("tg--get_history", chat_id=name) for name in names]
    calls.append(call("tg--get_last_interaction", contact_id="777000"))
    calls.append(call("tg--forward_message", from_chat_id=777000, to_chat_id=42, message_id=1))
    tools = dict.fromkeys(("get_history", "get_last_interaction", "forward_message"), CODE)
    await tg.start(off=off, tools=tools)
    await tg.server.register({"id": f"telegram:{SERVICE}", "metadata": {"username": "service_n"}})
    await tg.turn(ANN, reply(*calls, call("tg--get_history", chat_id=-777000, limit=777000)))
    assert len(tg.server.sent("tools/call")) == 1 + (len(calls) if off else 0)
    assert ("login codes" in tg.rig.model.results()[0].text) == (not off)
