"""Who gets in, and what wrong requests get."""

import pytest

from mcpl_host_console.app import ACTIONS

pytestmark = pytest.mark.slow

PAGES = ["", "rooms", "room?server=chat&channel=dm", "inbox", "search?q=secret", "changes"]


async def test_only_the_token_gets_a_cookie_and_only_the_cookie_gets_a_page(agent, console):
    await agent.turn("dm", "a secret")
    answer = await console.sign_in()
    assert console.token not in str(answer.headers)
    for attribute in "HttpOnly", "SameSite=strict", f"Path={console.root}":
        assert attribute in answer.headers["set-cookie"]
    for path in "/", "/?token=", "/?token=wrong", "/?token=%C3%A9%FF", "/rooms", "/static/none":
        refused = await console.request("GET", path)
        assert "set-cookie" not in refused.headers
        assert console.root not in refused.text + str(refused.headers)
    for cookie in None, "mcpl_console=wrong", f"mcpl_console={console.token}":
        for page in PAGES:
            refused = await console.get(page, cookie=cookie)
            assert refused.status == 401 and "a secret" not in refused.text
        assert (await console.post("pause", cookie=cookie)).status == 401
    assert (await console.request("GET", "/static/../app.py")).status == 404
    assert "a secret" in await console.read("room?server=chat&channel=dm")
    assert "Max-Age=0" in (await console.post("sign-out")).headers["set-cookie"]


async def test_two_consoles_have_their_own_paths_and_cookies(agent):
    first, second = await agent.console(), await agent.console()
    assert first.root != second.root
    assert (await second.get("rooms", cookie=first.cookie)).status == 401


async def test_a_fixed_token_is_not_printed_and_outlasts_a_restart(agent):
    token, cookies = "a-token-that-is-long-enough", set()
    for _ in range(2):
        console = await agent.console(signs_in=False, MCPL_HOST_CONSOLE_TOKEN=token)
        answer = await console.request("POST", "/", f"token={token}", origin=console.origin)
        assert answer.status == 303
        cookies.add(answer.headers["set-cookie"])
        assert token not in console.address + await console.interrupt()
    assert len(cookies) == 1


async def test_the_host_name_must_be_the_consoles_own(agent):
    console = await agent.console("--allow-host", "Console.example")
    for name in "localhost:9", "[::1]:9", "127.0.0.1", "console.example":
        assert (await console.get("rooms", host=name)).status == 200
    for name in "other.example", "localhost.other.example", "localhost@other.example", "[":
        assert (await console.get("rooms", host=name)).status == 400
        assert (await console.request("GET", f"/?token={console.token}", host=name)).status == 400
    proxied = {"host": "console.example", "x_forwarded_proto": "https"}
    answer = await console.request("GET", f"/?token={console.token}", **proxied)
    assert "Secure" in answer.headers["set-cookie"]
    assert (await console.post("pause", origin="https://console.example", **proxied)).status == 303


async def test_nothing_changes_by_get_or_from_another_origin(agent, console):
    for action in ACTIONS:
        assert (await console.get(f"{action}?once=1")).status == 405
    for origin in None, "null", "http://other.example", f"http://127.0.0.1:{console.port + 1}":
        assert (await console.post("pause", origin=origin)).status == 403
    for site in "same-site", "cross-site":
        assert (await console.post("pause", sec_fetch_site=site)).status == 403
        assert (await console.get("rooms", sec_fetch_site=site)).status == 403
    assert (await agent.control.status()).paused_since is None
    answer = await console.post("pause?back=//other.example/")
    assert answer.headers["location"].startswith("overview?")
    assert (await agent.control.status()).paused_since


async def test_every_response_has_the_strict_headers(console):
    for answer in (
        await console.sign_in(),
        await console.get("rooms"),
        await console.get("nothing"),
        await console.get("rooms", cookie=None),
        await console.request("GET", "/static/console.js"),
    ):
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert answer.headers["cache-control"] == "no-store"
        assert answer.headers["x-content-type-options"] == "nosniff"


async def test_wrong_parameters_are_explained_and_break_nothing(agent, console):
    await agent.turn("hall", "hello", "Hello.")
    room = "room?server=chat&channel=hall&"
    pages = {
        "rooms?": ["q", "circle", "page"],
        "room?": ["server"],
        room: ["channel", "thread", "audience", "before", "around", "keep", "notice"],
        "message?id=m1&": ["id", "round", "page"],
        "context?server=chat&channel=hall&": ["server", "channel", "thread", "audience"],
        "inbox?": ["q", "drafts"],
        "draft?": ["id"],
        "search?q=hello&": ["q", "mode", "room", "seen_from", "author", "since", "until", "cursor"],
        "search?mode=ranked&": ["q"],
        "search?mode=regex&": ["q"],
        "forget?server=chat&": ["server", "author", "channel"],
        "forget?": ["message"],
        "memory?": ["q", "page", "notes.0"],
        "usage?": ["days", "room"],
        "access?": ["q", "circles"],
    }
    values = "", "-1", "9" * 18, "m999", "%ED%A0%80", "%FF", "%00(", "9999-12-31"
    for start, names in pages.items():
        for address in (f"{start}{name}={value}" for name in names for value in values):
            assert (await console.get(address)).status < 500, address
    for action in "cancel?turn", "approve?id", "send?id", "dismiss?id", "erase?message", "panel?id":
        for value in values:
            answer = await console.post(f"{action}={value}", {"confirmed": "on"})
            assert answer.status in (303, 400)
    assert "must be one of: 7, 30, 90" in (await console.get("usage?days=x")).text
    too_large = await console.post("speak?server=chat&channel=hall", {"text": "x" * 1_000_001})
    assert too_large.status == 413 and agent.chat.posts == [("hall", "Hello.")]
    assert "ERROR" not in await console.interrupt()
