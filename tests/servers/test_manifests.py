import base64
import hashlib

import pytest

from host_core import ManifestChanged
from host_core.servers import connection
from host_core.testing import RpcError, StandInServer, channel, manifest
from support import Gate, fail_once, notices, raising, refusal

MUTE = manifest(channels={"register": True, "incoming": True}, pushEvents=False)


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(connection, "BETWEEN_FETCHES_SECONDS", 0)


def announce(server, new):
    server.manifest = new
    server.notify("mcpl/manifestChanged", {"revision": "unread", "domains": ["capabilities"]})


async def test_what_is_withdrawn_goes_before_the_receipt(rig, chat):
    await rig.start(chat)
    chat.on["featureSets/update"] = (gate := Gate()).then({"accepted": True})
    announce(chat, MUTE)
    await gate.reached.wait()
    assert await refusal(chat.push("x")) == -32002
    gate.opened.set()
    await rig.until(lambda: rig.events(ManifestChanged))
    await rig.turn(chat, "a", "x")
    assert (chat.posts, await rig.drafts()) == ([], ["x"])
    assert {
        ("capability-revoked", "channels.publish", "applied"),
        ("feature-degraded", "chat", "applied"),
    } < set(rig.events(ManifestChanged)[0].impacts)
    assert any("no longer offers" in each and "channels.publish" in each for each in notices(rig))


async def test_what_is_added_waits_for_the_receipt_and_keeps_to_the_operators_policy(rig, chat):
    chat.manifest, chat.settings["deny"] = MUTE, ["modelInfo"]
    await rig.start(chat)
    chat.on["featureSets/update"] = (gate := Gate()).then({"accepted": True})
    announce(chat, manifest(modelInfo=True, inferenceRequest=True))
    await gate.reached.wait()
    assert await refusal(chat.push("x")) == -32002
    gate.opened.set()
    await rig.until(lambda: rig.events(ManifestChanged))
    assert await chat.push("x") == {"accepted": True}
    assert await refusal(chat.request("model/info", {})) == -32002
    assert {
        ("capability-expansion-pending", "inferenceRequest", "decision-needed"),
        ("feature-restored", "chat", "applied"),
    } < set(rig.events(ManifestChanged)[0].impacts)


@pytest.mark.parametrize("answer", [raising(RpcError(-32601, "no")), lambda _: [1]])
async def test_a_manifest_that_cannot_be_had_changes_nothing(rig, chat, answer):
    chat.on["mcpl/manifest"] = answer
    await rig.start(chat)
    announce(chat, MUTE)
    await chat.until(lambda: chat.sent("mcpl/manifest"))
    await rig.turn(chat, "a", "x")
    assert (chat.posts, rig.events(ManifestChanged)) == ([("a", "x")], [])


async def test_a_fetch_that_fails_is_tried_again(rig, chat):
    fail_once(chat, "mcpl/manifest")
    await rig.start(chat)
    announce(chat, MUTE)
    await rig.until(lambda: rig.events(ManifestChanged))
    assert await refusal(chat.push("x")) == -32002


async def test_a_receipt_that_never_comes_holds_up_no_later_change(rig, chat, monkeypatch):
    monkeypatch.setattr(connection, "RECEIPT_SECONDS", 0.01)
    await rig.start(chat)
    chat.on["featureSets/update"] = gate = Gate()
    announce(chat, manifest(modelInfo=True))
    await gate.reached.wait()
    announce(chat, MUTE | {"modelInfo": True})
    await rig.until(lambda: len(rig.events(ManifestChanged)) == 2)
    assert [await refusal(each) for each in (chat.push("x"), chat.request("model/info", {}))] == [
        -32002
    ] * 2


async def test_a_server_that_gains_channels_is_asked_for_them(rig):
    server = StandInServer("s")
    server.manifest = manifest(channels=False)
    server.on["channels/list"] = lambda _: {"channels": [channel("c")]}
    await rig.start(server)
    announce(server, manifest())
    await server.until(lambda: server.sent("channels/open"))
    assert [each.id for each in rig.host.channels.all()] == ["c"]


async def test_a_flood_of_announcements_is_not_a_flood_of_fetches(rig, chat, monkeypatch):
    monkeypatch.setattr(connection, "BETWEEN_FETCHES_SECONDS", 60)
    await rig.start(chat)
    for _ in range(20):
        announce(chat, MUTE)
        await chat.catch_up()
    assert len(chat.sent("mcpl/manifest")) == 1


@pytest.mark.parametrize(
    ("more", "canonical", "complaint"),
    [
        ({"n": [1.0, 1e21, 2**60]}, '{"n":[1,1e+21,1152921504606847000],"version":"0.5"}', None),
        (
            {"featureSets": {"f": {"uses": ["tools", "modelInfo", "tools"], "x": ["é", "a"]}}},
            '{"featureSets":{"f":{"uses":["modelInfo","tools"],"x":["é","a"]}},"version":"0.5"}',
            None,
        ),
        ({"pushEvents": True}, "{}", "revision should be sha256:"),
        ({"featureSets": {"a b": {}}}, "{}", "identifier_charset: 'a b'"),
    ],
)
async def test_a_wrong_revision_is_only_a_warning(rig, chat, caplog, more, canonical, complaint):
    digest = base64.urlsafe_b64encode(hashlib.sha256(canonical.encode()).digest()).decode()
    chat.manifest = {"revision": f"sha256:{digest.rstrip('=')}", "version": "0.5", **more}
    await rig.start(chat)
    assert chat.sent("featureSets/update")
    assert complaint in caplog.text if complaint else "revision" not in caplog.text
