import pytest

from host_core import Posted
from host_core.testing import call, reply

ANN, CLUB, STRANGER = "home:dm:42", "home:supergroup:77", "home:dm:99"
SAM = {"chatTitle": "Sam", "senderUsername": "sam_new"}
HYBRID = {"routing": "hybrid"}


@pytest.mark.parametrize("off", [[], ["unadvertised_messages"]])
async def test_an_early_build_is_heard_though_it_does_not_offer_messages(tg, off):
    offers = {"register": True, "publish": True, "lifecycle": True}
    tg.server.manifest = {"version": "0.4", "channels": offers}
    await tg.start(off=off)
    await tg.turn(ANN, "Hello")
    assert tg.posts == ([] if off else [(ANN, "Hello")])
    assert bool(tg.server.sent("channels/typing")) == (not off)


async def test_a_later_build_is_taken_at_its_word(tg):
    tg.server.manifest["channels"]["incoming"] = False
    await tg.start()
    await tg.turn(ANN, "Hello")
    assert tg.heard == []


async def test_the_made_up_answer_to_an_open_is_no_channel(tg):
    await tg.start()
    await tg.turn(ANN, reply("Hello", call("channel_list")))
    assert len(tg.server.sent("channels/open")) == 1
    assert tg.posts == [(ANN, "Hello")]
    listed = tg.rig.model.results()[-1].text
    assert "Family" in listed and "telegram:telegram" not in listed


@pytest.mark.parametrize("off", [[], ["unregistered_chats"]])
async def test_a_strangers_first_message_is_answered(tg, off):
    await tg.start(off=off, targets=True)
    await tg.turn(STRANGER, "Welcome", metadata=SAM)
    assert tg.posts == ([] if off else [(STRANGER, "Welcome")])
    assert off or 'label="Sam"' in tg.rig.model.seen()
    assert tg.server.sent("channels/open") == []


async def test_a_stranger_is_then_known_by_username(tg):
    await tg.start(tools={"send_message": "Message sent successfully."})
    await tg.turn(STRANGER, "", metadata=SAM)
    assert await tg.send(STRANGER, "send_message", {"chat_id": "sam_new", "message": "x"})
    assert not await tg.send(ANN, "send_message", {"chat_id": "sam_new", "message": "x"})


async def test_an_unregistered_broadcast_is_only_heard_and_a_malformed_id_not_at_all(tg):
    await tg.start()
    await tg.turn("home:channel:5", "Noted")
    await tg.turn("home:dm:someone")
    assert (len(tg.heard), tg.posts, await tg.rig.drafts()) == (1, [], ["Noted"])


@pytest.mark.parametrize("target", ["@ann_k", "<@42>", "Ann"])
async def test_a_person_can_be_named_as_a_target(tg, target):
    await tg.start(speech=HYBRID)
    await tg.turn(CLUB, f">>>{target} Psst")
    assert tg.posts == [(ANN, "Psst")]


async def test_a_display_name_does_not_capture_someone_elses_username(tg):
    await tg.start(speech=HYBRID)
    await tg.turn(STRANGER, "", metadata=SAM | {"chatTitle": "ann_k"})
    await tg.turn(CLUB, ">>>@ann_k Psst")
    assert tg.posts == [(ANN, "Psst")]


@pytest.mark.parametrize("off", [[], ["root_is_exact"]])
async def test_a_chat_that_declares_root_proves_a_refusal(tg, off):
    tg.server.on["channels/publish"] = lambda _: {"delivered": False, "reason": "blocked"}
    await tg.start(off=off, targets=True)
    await tg.turn(ANN, "Hello")
    assert tg.publishes[0].get("threadId", "absent") == ("absent" if off else None)
    assert tg.rig.events(Posted)[0].delivery.outcome == ("unconfirmed" if off else "failed")
