import json
import logging
from urllib.parse import quote

import anyio
import pytest
from websockets.asyncio.server import serve

from host_core import MessageReceived, ServerLost
from host_core.testing import RpcError, StandInServer, call, channel, reply
from support import Gate, raising, reconnect, results, whole_store


@pytest.fixture(params=["stdio", "tcp", "ws"])
def server(request):
    return StandInServer(
        "s", [channel("c")], tools={"read": "é" * 200_000}, transport=request.param
    )


def frame(method, params):
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode()


async def test_a_conversation_before_and_after_a_lost_connection(rig, server):
    await rig.start(server, model={"context_tokens": 2_000_000})
    await rig.turn(server, "c", reply(call("s--read")), "one")
    await reconnect(rig, server)
    await rig.turn(server, "c", "two")
    assert results(rig) == ["é" * 200_000]
    assert server.posts == [("c", "one"), ("c", "two")]


@pytest.mark.parametrize(
    "junk",
    [b"Server started", b"\xff\xfe{", b"[1]", b'{"id": [], "result": 1}', b"[" * 50_000],
    ids=["banner", "not UTF-8", "no object", "odd id", "deep"],
)
async def test_a_line_that_is_no_frame_is_skipped(rig, chat, junk):
    await rig.start(chat)
    chat.write(junk)
    await rig.turn(chat, "a", "x")
    assert (chat.posts, rig.events(ServerLost)) == ([("a", "x")], [])


async def test_a_skipped_line_is_logged_as_text(rig, chat, caplog):
    caplog.set_level(logging.INFO)
    await rig.start(chat)
    chat.write(b"\x1b[2J100%s ready")
    await chat.catch_up()
    assert "\\x1b[2J100%s ready" in caplog.text


async def test_half_an_emoji_costs_only_itself(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", text="cut \ud83d off, whole \U0001f600, nul \0.")
    assert "cut \ufffd off, whole \U0001f600, nul \0." in rig.model.seen()


async def test_frames_take_effect_in_the_order_they_arrive(rig, chat):
    await rig.start(chat)
    frames = []
    for number in range(50):
        message = chat.message("new", str(number), tags=["chat:ambient"])
        frames += [
            frame("channels/changed", {"added": [channel("new")]}),
            frame("channels/incoming", {"messages": [message]}),
            frame("channels/changed", {"removed": ["new"]}),
        ]
    chat.write(b"\n".join(frames))
    await rig.until(lambda: len(rig.events(MessageReceived)) == 50)
    assert [int(event.message.text) for event in rig.events(MessageReceived)] == list(range(50))


@pytest.mark.parametrize(
    ("method", "params", "code"),
    [
        ("no/such", {}, -32601),
        ("inference/request", {}, -32002),
        ("model/info", {}, -32002),
        ("channels/incoming", {"messages": "hi"}, -32602),
        ("channels/register", [1], -32602),
        ("push/event", {"featureSet": "chat"}, -32602),
    ],
)
async def test_every_request_is_answered(rig, chat, method, params, code):
    await rig.start(chat)
    with pytest.raises(RpcError) as caught:
        await chat.request(method, params)
    assert caught.value.code == code


async def test_the_host_answers_a_server_that_has_not_yet_answered_it(rig, chat):
    async def read(arguments):
        return await chat.request("channels/list", {})

    chat.tools["read"] = read
    await rig.start(chat)
    await rig.turn(chat, "a", reply(call("chat--read")))
    assert [each["id"] for each in json.loads(results(rig)[0])["channels"]] == ["a", "b", "old"]


async def test_a_server_that_is_absent_or_hangs_holds_up_no_other(rig, chat, other):
    other.on["initialize"] = Gate()
    other.settings["request_seconds"] = 0.05
    await rig.start(chat, other, servers={"gone": {"command": ["./no-such-program"]}})
    await rig.turn(chat, "a", "x")
    reasons = {event.server_id: event.reason for event in rig.events(ServerLost)}
    assert chat.posts == [("a", "x")]
    assert "no-such-program" in reasons["gone"]
    assert "handshake failed" in reasons["other"]


async def test_credentials_go_to_the_address_given_and_to_no_log(rig, caplog):
    caplog.set_level(logging.DEBUG, "mcpl_host")
    asked = []

    def redirect(connection, request):
        asked.append((request.path, request.headers["Authorization"]))
        response = connection.respond(302, "")
        response.headers["Location"] = "/elsewhere"
        return response

    async with serve(Gate(), "127.0.0.1", 0, process_request=redirect) as listener:
        url = f"ws://127.0.0.1:{listener.sockets[0].getsockname()[1]}/?token=hunter2"
        await rig.start(servers={"s": {"url": url, "headers": {"Authorization": "Bearer hunter3"}}})
        await rig.stop()
    assert set(asked) == {("/?token=hunter2", "Bearer hunter3")}
    assert "302" in caplog.text
    assert "hunter" not in caplog.text + str(rig.events(ServerLost))


@pytest.mark.parametrize(
    "bad", [b'{"jsonrpc": "2.0", "id": "x"}', b'[{"jsonrpc": "2.0", "id": "x", "method": "ping"}]']
)
async def test_an_invalid_request_is_answered_too(rig, bad):
    answers, answered = [], anyio.Event()

    async def talk(socket):
        await socket.recv()
        await socket.send(bad, text=True)
        answers.append(json.loads(await socket.recv()))
        answered.set()

    async with serve(talk, "127.0.0.1", 0) as listener:
        await rig.start(
            servers={"s": {"url": f"ws://127.0.0.1:{listener.sockets[0].getsockname()[1]}"}}
        )
        await answered.wait()
    assert (answers[0]["id"], answers[0]["error"]["code"]) == ("x", -32600)


@pytest.mark.parametrize("helper", ["", "sleep 60 &"])
async def test_a_child_that_exits_is_lost_and_its_last_words_are_given(rig, helper):
    await rig.start(
        servers={"s": {"command": ["sh", "-c", f"{helper} echo bad token >&2; exit 3"]}}
    )
    await rig.until(lambda: rig.events(ServerLost))
    assert "exited with status 3, after saying: bad token" in rig.events(ServerLost)[0].reason


@pytest.mark.parametrize(
    "settings",
    [
        {"env": {"PRIVATE_KEY": "BEGIN\nhunter2\nEND"}},
        {"env": {"BOT": "${MY_TOKEN}"}},
        {"env": {"DATABASE": "postgres://me:hunter2@db/x"}},
        {"flags": ["--token=hunter2"]},
        {"flags": ["--api-key", "hunter2"]},
    ],
)
async def test_a_child_that_prints_its_secret_leaks_nothing(rig, caplog, monkeypatch, settings):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    command = [
        "sh",
        "-c",
        'echo "$0 $1 $PRIVATE_KEY $BOT $DATABASE" >&2',
        *settings.get("flags", ()),
    ]
    await rig.start(servers={"s": {"command": command, "env": settings.get("env", {})}})
    assert ("[redacted]" in caplog.text, "hunter2" in caplog.text) == (True, False)


@pytest.mark.parametrize(
    "answer", [RpcError(1, "POST /bothunter2"), {"reason": "POST /bothunter2"}]
)
async def test_a_secret_in_a_refusal_reaches_no_draft(rig, answer):
    server = StandInServer("s", [channel("c")], transport="stdio")
    server.settings["env"] = {"BOT_TOKEN": "hunter2"}
    server.on["channels/publish"] = lambda _: answer
    await rig.start(server)
    await rig.turn(server, "c", "x")
    assert "POST /bot[redacted]" in (await rig.host.drafts())[0].reason


async def test_a_secret_in_a_tools_error_is_not_stored(rig):
    failed = {"content": [{"type": "text", "text": "401 from /bothunter2"}], "isError": True}
    server = StandInServer("s", [channel("c")], transport="stdio", tools={"read": failed})
    server.settings["env"] = {"BOT_TOKEN": "hunter2"}
    await rig.start(server)
    await rig.turn(server, "c", reply(call("s--read")))
    assert rig.model.results()[0].text == "401 from /bot[redacted]"


async def test_a_secret_in_an_ordinary_result_is_blanked_and_ordinary_words_are_not(rig):
    link = {"type": "resource_link", "name": "photo", "uri": "https://x/bot12:hunter2/p.jpg"}
    result = {"content": [{"type": "text", "text": "token=12:hunter2, main, 4242"}, link]}
    server = StandInServer("s", [channel("c")], transport="stdio", tools={"read": result})
    server.settings["env"] = {"BOT_TOKEN": "12:hunter2", "SESSION": "main", "API_KEY_ID": "4242"}
    await rig.start(server)
    await rig.turn(server, "c", reply(call("s--read")))
    await rig.stop()
    assert "token=[redacted], main, 4242" in results(rig)[0]
    assert b"hunter2" not in whole_store(rig.folder).read_bytes()


async def test_a_secret_is_blanked_where_it_is_escaped_or_would_be_cut(rig):
    secret = 'hunter2/é"' + "x1" * 20
    texts = json.dumps({"password": secret}), quote(secret, safe="")
    link = {"type": "resource_link", "name": "a", "uri": f"https://x/{'p' * 275}?t={secret}"}
    content = [*({"type": "text", "text": each} for each in texts), link | {secret: 1}]
    tools = {"read": {"content": content}, "data": {"content": [], "structuredContent": [secret]}}
    server = StandInServer("s", [channel("c")], transport="stdio", tools=tools)
    server.settings["env"] = {"PASSWORD": secret}
    await rig.start(server)
    await rig.turn(server, "c", reply(call("s--read"), call("s--data")))
    await rig.stop()
    assert [each.count("[redacted]") for each in results(rig)] == [3, 1]
    assert b"hunter2" not in whole_store(rig.folder).read_bytes()


async def test_what_only_looks_like_a_secret_is_left_in_an_error(rig):
    error = "no channel general: set silent to true on main"
    server = StandInServer("s", [channel("c")], transport="stdio")
    server.tools["read"] = raising(RpcError(1, error))
    server.settings["env"] = {"SESSION_NAME": "main", "SESSION_NAME_B": "general", "AUTH": "true"}
    await rig.start(server, model={"api_key": "general"})
    await rig.turn(server, "c", reply(call("s--read")))
    assert results(rig)[0].endswith(error)


async def test_a_value_in_the_query_of_a_url_is_a_secret_unless_it_is_a_short_word(rig):
    async with StandInServer("s", transport="ws") as server:
        server.on["initialize"] = raising(RpcError(1, "main: bad signature hunter/2 or sesame"))
        query = "?sig=hunter%2F2&v=2&world=main&token=sesame"
        await rig.start(servers={"s": {"url": server.settings["url"] + query}})
        await rig.until(lambda: rig.events(ServerLost))
    assert rig.events(ServerLost)[0].reason.endswith("main: bad signature [redacted] or [redacted]")


async def test_an_answer_with_no_result_is_still_an_answer(rig, chat):
    async def receipt(params):
        chat.write(b'{"jsonrpc": "2.0", "id": 2}')
        await Gate()()

    chat.on["featureSets/update"] = receipt
    await rig.start(chat)
    await rig.turn(chat, "a", "x")
    assert chat.posts == [("a", "x")]
