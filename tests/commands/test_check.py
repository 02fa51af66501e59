import json
import re
import tomllib
from contextlib import AsyncExitStack

import pytest

from host_core.testing import RpcError, StandInServer, channel, manifest
from support import KEPT_STORES, raising, restore

pytestmark = pytest.mark.slow

ONLY_ANN = 'wake = [{ author = "ann", action = "now" }, { action = "never" }]'


def listing(server, **properties):
    """Gives its tools these arguments."""
    tools = [
        {"name": name, "inputSchema": {"properties": {key: {"type": "string"} for key in keys}}}
        for name, keys in properties.items()
    ]
    server.on["tools/list"] = lambda _: {"tools": tools}
    return server


ISOLATION = "privacy.isolate_private_rooms = true"


async def checked(mcpl_host, servers, *options, more="", isolation=ISOLATION, **others):
    async with AsyncExitStack() as stack:
        for server in servers:
            await stack.enter_async_context(server)
        more = f"{isolation}\n{more}"
        mcpl_host.configure(more, **{each.id: each.settings for each in servers}, **others)
        return await mcpl_host.beside("check", *options)


async def test_it_shows_each_server_and_neither_posts_nor_takes_a_message(mcpl_host):
    server = StandInServer("d", [channel("1", "#hall\x1b[2J")], name="discord-mcpl")
    listing(server, send_message=["content"], note=["body"], post_memo=["text"], reply=["msg"])
    refusals = []

    async def eager(params):
        try:
            await server.hear("1", "Is anybody there?")
        except RpcError as error:
            refusals.append(error.code)
        return {"accepted": True}

    server.on["featureSets/update"] = eager
    row = 'send_tools = [{ name = "note", words = ["body"], silences = false }]'
    done = await checked(mcpl_host, [server], more=row)
    assert (done.returncode, done.stderr, refusals) == (0, "", [-32030])
    for shown in (
        r"The model echo, from echo, answered",
        r"Family: +discord",
        r"Granted: .*channels\.incoming",
        r"1 +bidirectional +#hall\\x1b",
        r"send_message +content +yes +discord",
        r"note +body +no +operator",
        r"not every server sends them again:\n'Is anybody there\?'",
    ):
        assert re.search(shown, done.stdout), shown
    [policy] = server.sent("featureSets/update")
    assert {"channels.incoming", "pushEvents"}.isdisjoint(policy["effectiveCapabilities"])
    assert not {"channels/open", "channels/publish", "tools/call"} & dict(server.received).keys()
    assert not (mcpl_host.folder / "data").exists()

    to_add = "\n".join(re.findall(r"(?m)^\[\[send_tools\]\](?:\n\w+ = .*)+", done.stdout))
    rows = tomllib.loads(to_add)["send_tools"]
    assert [(each["name"], each["words"]) for each in rows] == [
        ("post_memo", ["text"]),
        ("reply", ["msg"]),
    ]
    del server.on["featureSets/update"]
    async with server:
        mcpl_host.configure(ISOLATION, d=server.settings)
        with (mcpl_host.folder / "mcpl-host.toml").open("a") as file:
            file.write(f"\n{to_add}")
        again = (await mcpl_host.beside("check")).stdout
    assert ("Failures: 0." in again, "[[send_tools]]" in again) == (True, False)


async def test_each_warning_is_given_only_where_it_is_due(mcpl_host):
    def server(name, **settings):
        return StandInServer(name, [channel("c")], settings=settings)

    timer, plain = StandInServer("timer"), StandInServer("plain")
    timer.manifest, plain.manifest = manifest(channels=False), None
    servers = [
        server("denied", deny=["pushEvents"]),
        *map(server, ("open", "by_tag", "by_channel", "closed")),
        server("deaf", deny=["channels.incoming", "channels.register"]),
        listing(server("misspelt"), post=["content"]),
        timer,
        plain,
    ]
    settings = """
        wake = [
            { server = "by_tag", tags = "acme:urgent", action = "debounce" },
            { server = "by_channel", channel = "lobby", action = "now" },
            { server = ["open", "timer", "deaf"], author = "*", action = "now" },
            { author = "4*", action = "now" },
            { server = "gone", action = "now" },
            { action = "never" },
        ]
        send_tools = [
            { server = "misspelt", name = "post", words = ["contnet"], silences = true },
            { server = "misspelt", name = "psot", words = ["content"], silences = true },
        ]
    """
    done = await checked(mcpl_host, servers, "--json", more=settings)
    found = json.loads(done.stdout)
    about_strangers = "a stranger can", "one person can"
    others = [each for each in found["warnings"] if not each.startswith(about_strangers)]
    assert (done.returncode, found["ok"], len(others)) == (0, True, 2)
    warned = {each["id"]: " | ".join(each["warnings"]) for each in found["servers"]}
    expected = {
        "denied": "the whole feature set chat is off: it uses pushEvents, which is in `deny`$",
        "open": "anyone can wake",
        "by_tag": "anyone can wake",
        "by_channel": "anyone in the channel 'lobby' can wake",
        "misspelt": ".*'contnet'.*did you mean 'content'.*no such tool; did you mean 'post'",
    }
    assert [n for n in warned if not re.match(expected.get(n, "$"), warned[n])] == []


async def test_a_failure_is_named_and_the_rest_is_still_checked(mcpl_host):
    good, refusing = StandInServer("good", [channel("c")]), StandInServer("refusing")
    refusing.on["initialize"] = raising(RpcError(-32001, "bad token sesame-1"))
    async with good, refusing:
        refusing.settings["url"] += "?token=sesame-1"
        dying = {"command": ["sh", "-c", "echo no such bot >&2; exit 3"]}
        mcpl_host.configure(ONLY_ANN, good=good.settings, refusing=refusing.settings, dying=dying)
        path = mcpl_host.folder / "mcpl-host.toml"
        path.write_text(path.read_text().replace('name = "echo"', 'name = "failing"'))
        done = await mcpl_host.beside("check", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["model"]["error"]) == (1, "as asked, with [redacted]")
    good, refusing, dying = found["servers"]
    assert (good["error"], [each["id"] for each in good["channels"]]) == (None, ["c"])
    assert refusing["error"] == "it refused the connection: bad token [redacted]"
    assert "exited with status 3, after saying: no such bot" in dying["error"]


async def test_tools_that_fill_the_context_are_a_wrong_setting(mcpl_host):
    server = StandInServer("s", tools={f"read_{n}": "" for n in range(2500)})
    done = await checked(mcpl_host, [server], more=ONLY_ANN)
    assert (done.returncode, "offer fewer tools" in done.stdout) == (2, True)


async def test_it_stays_away_where_connecting_again_would_cost_messages(mcpl_host, rig):
    world = StandInServer("w", [channel("world:a")], name="eidoverse-worlds")
    older = StandInServer("o", [channel("older:a")])
    heeding = StandInServer("h", [channel("heeding:a")])
    older.manifest = heeding.manifest = manifest(version="0.4")
    older.on["featureSets/update"] = raising(RpcError(-32601, "Method not found"))
    await rig.start(world, older, heeding, plugins=["eidoverse"])
    await rig.stop()
    mcpl_host.configure(ONLY_ANN, w=world.settings, o=older.settings, h=heeding.settings)
    done = await mcpl_host.beside("check")
    assert (done.returncode, done.stdout.count("add --force")) == (0, 2)
    assert "heeding:a" in done.stdout
    assert len(world.sent("initialize") + older.sent("initialize")) == 2
    forced = (await mcpl_host.beside("check", "--force")).stdout
    assert ("world:a" in forced, "older:a" in forced) == (True, True)
    assert forced.count("connecting to it is not harmless") == 2


@pytest.mark.parametrize("kept", KEPT_STORES, ids=lambda path: path.stem)
def test_it_runs_before_an_older_store_is_migrated(mcpl_host, kept):
    restore(kept, mcpl_host.folder)
    done = mcpl_host("check")
    assert (done.returncode, done.stderr) == (0, "")


async def test_a_setting_that_matches_no_channel_gets_the_nearest_id(mcpl_host):
    narrow = 'servers.s.narrow = [{ deny = ["channels.typing"], channels = ["g:1:*", "g:2:*"] }]'
    settings = """
        agent.home = { server = "s", channel = "g:1:halll" }
        wake = [
            { channel = ["g:1:hall", "#kitchen", "77", "*"], action = "never" },
            { server = "away", channel = "unknown", action = "never" },
            { action = "never" },
        ]
    """.replace("{ channel", '{ server = "s", channel')
    server = StandInServer("s", [channel("g:1:hall"), channel("g:1:77", "#kitchen")])
    done = await checked(
        mcpl_host, [server], "--json", more=settings + narrow, away={"command": ["false"]}
    )
    warnings = [
        re.sub(r": .*?('.*?')[^;]*", r" \1", w) for w in json.loads(done.stdout)["warnings"]
    ]
    assert warnings == [
        "agent.home 'g:1:halll'; did you mean 'g:1:hall'?",
        "wake[0].channel '#kitchen'; did you mean 'g:1:77'?",
        "wake[0].channel '77'; did you mean 'g:1:77'?",
        "servers.s.narrow[0].channels 'g:2:*'",
    ]


async def test_a_running_hosts_servers_are_left_alone_without_force(mcpl_host, rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a")
    mcpl_host.configure('agent.home = { server = "chat", channel = "olde" }', chat=chat.settings)
    done = await mcpl_host.beside("check")
    assert (done.returncode, len(chat.sent("initialize"))) == (0, 1)
    assert "a host is running" in done.stdout and "did you mean 'old'" in done.stdout
    await mcpl_host.beside("check", "--force")
    assert len(chat.sent("initialize")) == 2


async def test_it_shows_circles_and_warns_of_the_holes_in_them(mcpl_host):
    server = StandInServer("s", [channel("hall"), channel("staff")])
    listing(server, fetch_history=["roomId"], search=["q"], get_weather=["city"], list_rooms=[])
    rules = """
        agent.home = { server = "s", channel = "hall" }
        circles = [
            { name = "staff", channel = ["staff", "hal"] },
            { name = "x", server = "z" },
            { name = "late", channel = "staff" },
            { name = "shared", channel = "hall" },
            { name = "events", server = "s" },
        ]
        read_tools = [{ server = "s", name = ["list_*", "serch"], reads = "all" }]
        wake = [{ action = "never" }]
    """
    found = json.loads(
        (await checked(mcpl_host, [server], "--json", more=rules, isolation="")).stdout
    )
    [report] = found["servers"]
    assert [each["circle"] for each in report["channels"]] == ["shared", "staff"]
    expected = r"circles\[1\].server", r"circles\[0\].channel: 'hal' matches no", "not isolated"
    expected += r"circles\[2\] decides nothing", "'events', and are answered at agent.home"
    assert all(re.search(*each) for each in zip(expected, found["warnings"], strict=True))
    misspelt, warning = report["warnings"]
    assert "did you mean 'search'" in misspelt
    assert tomllib.loads(warning.partition("\n")[2])["read_tools"] == [
        {"server": "s", "name": "fetch_history", "argument": "roomId"},
        {"server": "s", "name": "search", "reads": "all"},
    ]
