"""A script's calls are its round's."""

from host_core.testing import call, reply


async def test_the_model_gets_what_was_printed_and_the_last_value(agent):
    await agent.start()
    code = """
import json
dict = str = "a script may use these names"
print(await tools["chat--read"]())
echoed = json.loads(await tools["chat--echo"]({"n": [1.5, None, "é"]}))
print("echoed", end="")
[echoed, (1,), {2}]
"""
    result = await agent.run(code)
    assert result.text == "contents\nechoed\n[{'n': [1.5, None, 'é']}, (1,), {2}]"
    assert not result.is_error
    assert "NameError: name 'echoed'" in (await agent.run("echoed")).text


async def test_an_error_comes_with_its_line_the_calls_and_the_output(agent):
    await agent.start()
    code = 'def halve():\n    return 1 / 0\nprint(await tools["chat--read"]({}))\nhalve()'
    result = await agent.run(code)
    assert result.is_error
    assert result.text.splitlines() == [
        "The script failed:",
        "  line 4: halve()",
        "  line 2: return 1 / 0",
        "ZeroDivisionError: division by zero",
        "Tool calls:",
        "1. chat--read answered",
        "Output:",
        "contents",
    ]
    assert "line 2: x = (\nSyntaxError" in (await agent.run("1\nx = (")).text
    gathered = await agent.run('import asyncio\n"é"\nawait asyncio.gather(tools["chat--broken"]())')
    assert "line 3: await asyncio.gather" in gathered.text
    assert "code must be a string" in (await agent.run(7)).text


async def test_a_failed_or_forgotten_call_does_not_look_like_success(agent):
    await agent.start()
    code = """
try:
    await tools["chat--broken"]({})
except RuntimeError as error:
    print(error)
unused = tools["chat--say"]({"text": "Forgotten."})
"""
    result = await agent.run(code)
    assert result.text.splitlines() == [
        "Never awaited, so not made: calls of chat--say.",
        "Tool calls:",
        "1. chat--broken failed: no such page",
        "Output:",
        "chat--broken: no such page",
    ]
    assert (result.is_error, agent.said) == (False, [])


async def test_a_send_in_a_helper_that_never_ran_does_not_look_like_success(agent):
    await agent.start()
    code = """
import asyncio
async def send():
    await tools["chat--say"]({"text": "Forgotten."})
await tools["chat--read"]({})
%s
print("sent")
"""
    for line in ("send()", "asyncio.create_task(send())"):
        result = await agent.run(code % line)
        assert result.text == "In the code, but never called: chat--say.\nOutput:\nsent"
    assert agent.said == []
    assert (await agent.run(code % "await send()")).text == "sent"


async def test_a_script_sees_no_more_of_a_result_than_the_model_would(agent):
    blocks = [
        {"type": "text", "text": "Two files."},
        {"type": "image", "mimeType": "image/png", "data": "SECRET"},
        {"type": "audio", "mimeType": "audio/wav", "data": "SECRET"},
    ]
    agent.chat.tools["read"] = {"content": blocks}
    await agent.start()
    text = (await agent.run('await tools["chat--read"]({})')).text
    assert [line[:11] for line in text.splitlines()] == ["Two files.", "[an image: ", "[attachment"]
    assert "SECRET" not in text


async def test_arguments_that_are_no_json_object_are_refused(agent):
    await agent.start(max_argument_chars=5000)
    setting_up = "cycle, deep = [], []\ncycle.append(cycle)\nfor _ in range(70): deep = [deep]\n"
    complaints = {
        'tools["chat--echo"]([1])': "takes one dict",
        'tools["chat--echo"](a=1)': "takes one dict",
        'tools["chat--echo"]({"a": {1}})': "are not JSON: Object of type set",
        'tools["chat--echo"]({"a": b""})': "are not JSON: Object of type bytes",
        'tools["chat--echo"]({"a": float("nan")})': "are not JSON: Out of range",
        'tools["chat--echo"]({"a": cycle})': "are not JSON: Circular",
        'tools["chat--echo"]({"a": deep})': "nested more than 64 deep",
        'tools["chat--echo"]({"a": "x" * 5000})': "plugins.scripts.max_argument_chars",
        '_tools_call("chat--echo", "[]")': "not a JSON object",
        '_tools_call("chat--echo", "[1e999]")': "JSON has no inf",
        '_tools_call("chat--echo", "[" * 5000)': "The call was not made",
    }
    trying = "try: await {}\nexcept Exception as error: print(error)\n".format
    result = await agent.run(setting_up + "".join(map(trying, complaints)))
    printed = result.text.partition("Output:\n")[2].splitlines()
    for complaint, line in zip(complaints.values(), printed, strict=True):
        assert complaint in line
    assert agent.wire == []


async def test_gathered_calls_overlap_and_sends_keep_their_written_order(agent):
    await agent.start()
    code = """
import asyncio
async def say(text):
    return await tools["chat--say"]({"text": text})
slow = tools["chat--slow"]
await asyncio.gather(slow(), say("1"), tools["chat--say"]({"text": "2"}), say("3"), slow())
"""
    await agent.begin(code)
    await agent.chat.until(lambda: len(agent.wire) == 5)
    assert agent.said == ["1", "2", "3"]


async def test_skip_reply_keeps_the_prose_private_and_ends_the_turn(agent):
    await agent.start()
    await agent.run('await tools["skip_reply"]({})', prose="A thought.")
    assert (agent.wire, await agent.rig.drafts(), len(agent.rig.model.requests)) == ([], [], 1)


async def test_a_script_opens_a_channel_and_resends_a_draft_there(agent):
    await agent.start()
    await agent.run('await tools["chat--say"]({"text": "Done."})', prose="Held.")
    code = """
import json
await tools["channel_open"]({"channelId": "closed"})
(draft,) = json.loads(await tools["drafts"]({"action": "list"}))["drafts"]
await tools["drafts"]({"action": "resend", "draftIds": [draft["id"]], "destination": "closed"})
"""
    await agent.run(code)
    assert agent.chat.sent("channels/open")[-1]["channelId"] == "closed"
    assert (agent.chat.posts, await agent.rig.drafts()) == ([("closed", "Held.")], [])


async def test_denied_tools_and_repeats_are_refused_as_for_a_direct_call(agent):
    agent.chat.settings["deny_tools"] = ["echo"]
    await agent.start()
    say = 'await tools["chat--say"]({"text": "Once."})'
    round = reply(call("chat--say", text="Once."), call("code_execution", code=say))
    await agent.rig.turn(agent.chat, "a", round)
    assert "not sent again" in agent.result.text
    assert "denied this tool" in (await agent.run('await tools["chat--echo"]({})')).text
    assert agent.wire == ["say"]


async def test_search_finds_a_scripts_send_under_the_tools_own_name(agent):
    await agent.start()
    await agent.run('await tools["chat--say"]({"text": "moon" + "beam"})')
    await agent.rig.turn(agent.chat, "a", reply(call("history--search", query="moonbeam")))
    assert "[chat--say] moonbeam" in agent.result.text


async def test_a_script_may_run_a_script_but_not_without_end(agent):
    await agent.start()
    inner = 'await tools["chat--say"]({"text": "Done."})'
    await agent.run(f'await tools["code_execution"]({{"code": {inner!r}}})', prose="Held.")
    assert (agent.wire, await agent.rig.drafts()) == (["say"], ["Held."])
    body = 'await tools["code_execution"]({"code": f"body = {body!r}\\n{body}"})'
    assert "scripts nest at most 3 deep" in (await agent.run(f"body = {body!r}\n{body}")).text


async def test_the_calls_that_a_script_leaves_behind_are_over_when_it_returns(agent):
    agent.chat.tools["say"] = agent.slowly
    agent.chat.tools["read"] = lambda _: agent.chat.until(lambda: agent.said)
    await agent.start()
    code = """
import asyncio
async def later():
    await asyncio.sleep(1000)
asyncio.create_task(later())
asyncio.create_task(tools["chat--say"]({"text": "1"}))
asyncio.create_task(tools["chat--say"]({"text": "2"}))
await tools["chat--read"]({})
"""
    result = await agent.run(code, prose="Held, as the first may have posted.")
    assert "2-3. chat--say cut short: it may or may not have taken effect" in result.text
    agent.released.set()
    await agent.run("1")
    assert (agent.said, agent.chat.posts) == (["1"], [])


async def test_a_send_that_is_still_waiting_never_starts_once_the_host_stops(agent):
    agent.chat.tools["say"] = agent.slowly
    await agent.start()
    code = """
import asyncio
say = tools["chat--say"]
await asyncio.gather(say({"text": "1"}), say({"text": "2"}), tools["chat--read"]({}))
"""
    await agent.begin(code)
    await agent.chat.until(lambda: sorted(agent.wire) == ["read", "say"])
    await agent.rig.stop()
    agent.released.set()
    await agent.start()
    await agent.rig.settle()
    assert agent.said == ["1"]


async def test_a_result_arrives_whole_whether_awaited_alone_or_beside_others(agent):
    agent.chat.tools["repeat"] = lambda arguments: arguments["text"] * arguments["times"]
    await agent.start()
    code = r"""
import asyncio
same = []
for text, times in ("", 1), (" 'é\"\\ \0😀\n", 1), ("0123456789", 200_000):
    arguments = {"text": text, "times": times}
    alone = await tools["chat--repeat"](arguments)
    beside, _ = await asyncio.gather(tools["chat--repeat"](arguments), asyncio.sleep(0))
    same.append(alone == beside == text * times)
same
"""
    assert (await agent.run(code)).text == "[True, True, True]"
