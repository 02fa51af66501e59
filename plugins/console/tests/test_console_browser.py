"""Each screen and each action, in Chromium."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import pytest
from anyio.abc import SocketAttribute

from host_core import ModelReply, Text, Thinking, Usage
from host_core.testing import call, channel, reply

pytestmark = [pytest.mark.browser, pytest.mark.timeout(120)]

EXAMPLE = Path(__file__).parents[3] / "examples" / "console.py"
HALL = "room?server=chat&channel=hall"
HOSTILE = "</textarea><img src=x onerror=alert(1)><script>alert(2)</script>\"'{{7*7}}\u202e\x1b"


async def go(page, address):
    response = await page.goto(re.sub(r"[^/]*$", "", page.url.split("?")[0]) + address)
    assert response.status == 200


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name).first


async def test_pausing_resuming_and_cancelling(agent, page, expect):
    assert "token" not in page.url and await page.evaluate("document.cookie") == ""
    await expect(page.locator("#servers")).to_contain_text("connected")
    await button(page, "Pause").click()
    await expect(page.locator("#host-state")).to_have_text("Paused")
    agent.rig.model.will(anyio.sleep_forever)
    await agent.chat.hear("hall", "Think hard.")
    await expect(page.locator("#turns")).to_contain_text("1 message waiting")
    await button(page, "Resume").click()
    await expect(page.locator("#turns")).to_contain_text("Turn 1 began")
    await button(page, "Cancel").click()
    await expect(page.locator("#notice")).to_contain_text("Cancelled 1 turn.")
    assert (await agent.control.status()).turns == ()


async def test_a_room_folds_out_and_leads_to_why(agent, page, expect):
    thinking = Thinking("scripted", {"text": "The minutes will say."})
    await agent.turn("dm", "When?", ModelReply((thinking, call("chat--read"))), "On Friday.")
    await link(page, "#dm").click()
    await expect(page.locator("#room-heading")).to_contain_text("circle secrets · Reads secrets")
    for fold, inside in ("Reasoning", "The minutes will say."), ("Called", "The minutes"):
        await expect(page.get_by_text(inside, exact=True)).to_be_hidden()
        await page.locator("summary", has_text=fold).click()
        await expect(page.get_by_text(inside, exact=True)).to_be_visible()
    await link(page, "Why").click()
    await expect(page.locator("#verdict")).to_have_text("It was answered.")
    await expect(page.locator(".timeline")).to_contain_text(
        re.compile("Woke.*Called.*Posted", re.S)
    )
    await expect(page.locator("#request svg.bar rect")).to_have_count(5)
    await expect(page.locator("#request")).not_to_contain_text("Result of chat--read")
    await link(page, "Round 2").click()
    await expect(page.locator("#request")).to_contain_text("Result of chat--read")
    await link(page, "Show in the room").click()
    await link(page, "Context").click()
    await expect(page.locator("#request")).to_contain_text("On Friday.")


async def test_speaking_in_a_room_and_a_thread(agent, page, expect):
    await agent.turn("hall", "In a thread", threadId="t/1")
    await go(page, HALL)
    await page.get_by_label("Speak as wren").fill("Hello all")
    await button(page, "Post").dblclick()
    await expect(page.locator("#transcript")).to_contain_text("Hello all")
    await page.reload()
    await link(page, "thread t/1").click()
    await page.get_by_label("Speak as wren").fill("Hello thread")
    await page.keyboard.press("Control+Enter")
    await expect(page.locator("#transcript")).to_contain_text("Hello thread")
    assert agent.chat.posts == [("hall", "Hello all"), ("hall", "Hello thread")]
    assert [each.get("threadId") for each in agent.chat.sent("channels/publish")] == [None, "t/1"]


async def test_approving_and_denying(agent, page, expect):
    await link(page, "Inbox").click()
    for what in "first", "second":
        await agent.turn("hall", "Wipe it.", reply(call("chat--wipe", what=what)))
    await expect(page.locator("#inbox-count")).to_have_text("2")
    await button(page.locator("article", has_text="first"), "Deny").click()
    await expect(page.locator("#notice")).to_contain_text("is denied")
    await button(page.locator("article", has_text="second"), "Approve").click()
    await agent.chat.until(lambda: agent.chat.calls("wipe"))
    await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    assert agent.chat.calls("wipe") == [{"what": "second"}]


async def test_sending_and_dismissing_drafts(agent, page, expect):
    await agent.turn("news", "News", "To dismiss.")
    await agent.turn("news", "News", "To move.")
    agent.chat.on["channels/publish"] = lambda params: agent.chat.disconnect()
    await agent.turn("hall", "Hello", "To repeat.")
    agent.chat.on.clear()
    await go(page, "room?server=chat&channel=news")
    await expect(page.locator(".unposted", has_text="To move.")).to_contain_text("held")

    await link(page, "Inbox").click()
    await button(page.locator("article", has_text="To dismiss."), "Dismiss").click()
    await link(page.locator("article", has_text="To move."), "Send elsewhere").click()
    await page.get_by_label("#dm").check()
    await button(page, "Send").click()
    await expect(page.locator("#notice")).to_contain_text("The words were posted.")
    await button(page, "Send").click()  # The browser stops this, since the box is not ticked.
    await page.get_by_label("may appear twice").check()
    await button(page, "Send").click()
    await expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    assert agent.chat.posts == [("hall", "To repeat."), ("dm", "To move."), ("hall", "To repeat.")]


async def test_searching_and_forgetting(agent, page, expect):
    await agent.turn("hall", "The cake is in the hall")
    await agent.turn("dm", "The cake is a surprise", author={"id": "bo", "name": "Bo"})
    results = page.locator("#results li")

    async def search(text):
        await page.get_by_label("Words to search for").fill(text)
        async with page.expect_navigation():
            await button(page, "Search").click()

    await link(page, "Search").click()
    await search("cake")
    await expect(results.locator("mark")).to_have_text(["cake", "cake"])
    await page.get_by_text("Filters", exact=True).click()
    await page.get_by_label("As seen from").select_option(label="#hall (chat)")
    await search("cake")
    await expect(results).to_have_text([re.compile("in the hall")])
    await page.get_by_label("As seen from").select_option(index=0)
    await page.get_by_label("Author").fill("bo")
    await search("cake")
    await expect(results).to_have_text([re.compile("a surprise")])
    await page.get_by_label("Author").clear()
    await page.get_by_label("Ranked", exact=True).check()
    await search("which cake was the surprise?")
    await expect(results.first).to_contain_text("a surprise")

    await link(results.first, "Forget this person").click()
    await expect(page.locator("#report")).to_contain_text("This would erase 1 message")
    assert await agent.control.why("a surprise")
    await page.get_by_label("cannot be undone").check()
    await button(page, "Forget for good").click()
    await expect(page.locator("#notice")).to_contain_text("Forgot 1 message")
    await search("cake")
    await expect(results).to_have_text([re.compile("in the hall")])


async def test_deleting_a_note_and_cancelling_a_job(agent, page, expect):
    note, job = call("notes--save", text="Tea"), call("schedule--add", text="Bins", in_seconds=999)
    await agent.turn("hall", "Remember.", reply(note, job))
    await link(page, "Memory").click()
    for title, text, action in ("Notes", "Tea", "delete"), ("Schedule", "Bins", "cancel"):
        panel = page.get_by_role("region", name=title)
        await expect(panel).to_contain_text(text)
        await panel.locator("summary").click()
        await button(panel, f"Yes, {action}").click()
        await expect(panel).to_contain_text("Ask the agent")


async def test_usage_and_access(agent, visit, expect):
    await agent.start(model={"price": {"input": 1000, "cached_input": 0, "output": 2000}})
    usage = Usage(input_tokens=4000, cache_read_tokens=3000, output_tokens=500)
    await agent.turn("hall", "Hello", ModelReply((Text("Hi."),), usage=usage))
    page = await visit(await agent.console())
    await link(page, "Usage").click()
    await link(page, "30 days").click()
    for by, name in {"room": "#hall", "person": "Ann", "model": "scripted", "day": ""}.items():
        row = page.locator(f"#by-{by} tbody tr")
        await expect(row).to_have_text(re.compile(rf"{name}.*4\.5k\s+75%\s+2\.00", re.S))
    await expect(page.get_by_role("img", name="Tokens by day").locator("rect")).to_have_count(3)
    await link(page, "Access").click()
    for room, reads in ("#dm", "Reads secrets shared"), ("#hall", "Reads shared"):
        await expect(page.locator("#circles tr", has_text=room).locator("td").last).to_have_text(
            reads
        )
    rights = page.locator("#rights tr", has_text="chat--wipe").locator("td")
    await expect(rights).to_have_text(["allow", "ask"])


async def test_hostile_text_stays_text_on_every_screen(agent, page, expect):
    odd_id, author = "a/b?c=d#e &%20\"'<i>\n", {"id": HOSTILE, "name": HOSTILE}
    await agent.chat.register(channel(odd_id, HOSTILE))
    agent.chat.tools["read"] = HOSTILE
    calls = call("chat--read", x=HOSTILE), call("chat--wipe", x=HOSTILE)
    first = reply(*calls, call("notes--save", text=HOSTILE))
    last = ModelReply((Text(HOSTILE),), usage=Usage(input_tokens=1))
    await agent.turn(odd_id, f"{HOSTILE}\ud800{'W' * 30_000}", first, last, author=author)
    await page.set_viewport_size({"width": 360, "height": 700})

    async def check():
        await expect(page.locator("#content")).to_contain_text("<img src=x onerror=alert(1)>")
        await expect(page.locator("main :is(script, img[src=x])")).to_have_count(0)
        assert not re.search("[\u202e\x1b]", await page.content())
        assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    for each in "inbox", "search?q=onerror", "memory", "usage", "access", "message?id=m1", "rooms":
        await go(page, each)
        await check()
    await page.locator(".room-row").first.click()
    await check()
    await page.get_by_label("Speak as wren").fill("It arrives.")
    await button(page, "Post").click()
    await expect(page.locator("#notice")).to_contain_text("posted")
    assert agent.chat.posts[-1] == (odd_id, "It arrives.")


async def test_the_live_view_keeps_the_operators_place_across_a_restart(agent, page, expect):
    await agent.turn("hall", "Read it.", reply(call("chat--read")), "Done.")
    await agent.overhear("hall", *(f"Remark {n}." for n in range(40)))
    await go(page, HALL)
    await agent.overhear("hall", "The newest remark.")
    transcript = page.locator("#transcript")
    await expect(transcript.get_by_text("The newest remark.")).to_be_in_viewport()

    await page.locator("summary", has_text="Called").click()
    words = page.get_by_label("Speak as wren")
    await words.fill("Half a thou")
    await page.evaluate("scrollTo(0, 300)")
    reading = transcript.get_by_text("Remark 5.")
    position = await reading.bounding_box()

    await agent.rig.stop()
    await expect(page.locator("#banner")).to_contain_text("The host is stopped")
    await expect(button(page, "Post")).to_be_disabled()
    await agent.start()
    await agent.overhear("hall", *(f"After the restart {n}." for n in range(60)))
    await expect(transcript).to_contain_text("After the restart 59.")
    await expect(page.locator("#host-state")).to_have_text("Running")

    assert (await reading.bounding_box())["y"] == pytest.approx(position["y"], abs=2)
    await expect(page.locator("details[open]")).to_contain_text("The minutes")
    await expect(words).to_be_focused()
    await page.keyboard.type("ght")
    await button(page, "Post").click()
    await expect(page.locator("#notice")).to_contain_text("posted")
    assert agent.chat.posts[-1] == ("hall", "Half a thought")


async def test_the_keyboard_and_the_theme(page, expect):
    await page.keyboard.press("Tab")
    await expect(link(page, "Skip to the content")).to_be_in_viewport()
    for key in "Enter", "Tab", "Enter":
        await page.keyboard.press(key)
    await expect(page.locator("#host-state")).to_have_text("Paused")
    await page.wait_for_load_state()
    async with page.expect_navigation():
        await page.keyboard.type("gr")
    await page.keyboard.type("/gi")
    await expect(page.get_by_role("searchbox")).to_have_value("gi")
    await page.keyboard.press("Tab")
    await page.keyboard.press("?")
    await expect(page.get_by_role("dialog")).to_be_visible()
    await page.keyboard.press("Escape")

    await button(page, "Switch between light and dark").press("Enter")
    await page.reload()
    await expect(page.locator("html")).to_have_css("color-scheme", "dark")
    await button(page, "Sign out").press("Enter")
    await expect(page.get_by_label("Token")).to_be_focused()


async def test_it_works_without_javascript(agent, console, visit, expect):
    page = await visit(console, java_script_enabled=False)
    await go(page, HALL)
    await page.get_by_label("Speak as wren").fill("No script")
    await button(page, "Post").click()
    await expect(page.locator("#transcript")).to_contain_text("No script")
    assert agent.chat.posts == [("hall", "No script")]


async def test_a_page_on_another_port_gets_no_cookie_and_cannot_act(agent, console, page, expect):
    requests = []

    async def serve(stream):
        with suppress(anyio.EndOfStream, anyio.BrokenResourceError):
            async with stream:
                requests.append(await stream.receive())
                await stream.send(
                    "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n"
                    f"<a href={console.address}>Open</a>"
                    f"<form method=post action={console.origin}{console.root}pause>"
                    "<input name=once value=1><button>Pause</button></form>".encode()
                )

    other = await page.context.browser.new_page()
    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, serve)
        address = f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}/"
        await other.goto(address)
        await link(other, "Open").click()  # A link with the token works from anywhere.
        await expect(other.locator("#host-state")).to_have_text("Running")
        await other.goto(f"{address}again")
        await button(other, "Pause").click()
        await expect(other.locator("#problem")).to_contain_text("did not come from the console")
        tasks.cancel_scope.cancel()
    assert len(requests) >= 2 and b"mcpl_console" not in b"".join(requests)
    assert (await agent.control.status()).paused_since is None


async def test_the_example_on_a_phone_with_reloading(agent, visit, expect, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    example = await agent.launch([sys.executable, EXAMPLE, "--no-open"], TMPDIR=str(temporary))
    page = await visit(example, viewport={"width": 360, "height": 740}, has_touch=True)
    for address, words in {
        "rooms": ["Bo Lindqvist", "#staff"],
        "room?server=discord&channel=discord:1:10": ["I will remind you here tomorrow"],
        "message?id=m2": ["System prompt"],
        "inbox": ["discord--delete_message", "come by tram"],
        "search?q=cake&author=Bo": ["No nuts"],
        "forget?server=telegram&author=42": ["This would erase"],
        "memory": ["Ines has the key", "put out the signs", "new lens"],
        "usage?days=90": ["Cache hit rate", "Cost by day"],
        "access": ["moderators"],
        "overview": ["Servers"],
    }.items():
        await go(page, address)
        for each in words:
            await expect(page.locator("#content")).to_contain_text(each)
        assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address
        await expect(link(page, "Access")).to_be_in_viewport()
    await expect(page.locator("#recent li").first).to_contain_text("#workshop")  # It talks on.

    [config] = temporary.glob("*/mcpl-host.toml")
    settings = config.read_text()
    for text, outcome in {
        settings + "[mistake": "not valid TOML",
        settings.replace("You are wren", "You are Wren"): "agent.system_prompt",
    }.items():
        config.write_text(text)
        await button(page, "Reload settings").tap()
        await expect(page.locator("#notice")).to_contain_text(outcome)
        await link(page, "Close this notice").tap()
    await page.close()
    assert "Traceback" not in await example.interrupt()
    assert list(temporary.iterdir()) == []
