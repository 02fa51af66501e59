"""Each limit stops a script with a clear result, and leaves the next one unharmed."""

import pytest

from host_core import ConfigError

BEFORE = 'print("so far")\nawait tools["chat--read"]({})\n'


def uncatchably(line):
    return f"{BEFORE}while True:\n    try:\n        {line}\n    except BaseException:\n        pass"


@pytest.mark.parametrize(
    ("limit", "value", "line"),
    [
        ("compute_seconds", 0.1, "pass"),
        ("max_memory_mb", 8, '"x" * 10**8'),
        ("max_output_chars", 50, 'print("more")'),
        ("max_calls", 3, 'await tools["chat--echo"]({})'),
    ],
)
async def test_a_limit_cannot_be_caught(agent, limit, value, line):
    await agent.start(max_running=1, **{limit: value})
    result = await agent.run(uncatchably(line))
    assert result.is_error
    assert f"(plugins.scripts.{limit}).\nTool calls:\n1. chat--read answered\n" in result.text
    assert "Output:\nso far" in result.text
    assert len(result.text.partition("Output:\n")[2]) <= 50
    assert len(agent.wire) == (3 if limit == "max_calls" else 1)
    assert (await agent.run("6 * 7")).text == "42"


async def test_the_time_limit_counts_waiting_and_a_waiting_send_never_starts(agent):
    agent.chat.tools["say"] = agent.slowly
    await agent.start(timeout_seconds=0.5, max_running=1)
    await agent.run("1")  # Starts the worker.
    code = """
import asyncio, time
time.sleep(0)
print("so far")
await asyncio.gather(*(tools["chat--say"]({"text": text}) for text in "12"))
"""
    result = await agent.run(code)
    assert result.text.splitlines() == [
        "The script was stopped: it passed the time limit of 0.5 s "
        "(plugins.scripts.timeout_seconds).",
        "Tool calls:",
        "1-2. chat--say cut short: it may or may not have taken effect",
        "Output:",
        "so far",
    ]
    agent.released.set()
    assert (await agent.run("6 * 7")).text == "42"
    assert agent.said == ["1"]


async def test_the_host_answers_and_stops_while_a_script_loops(agent):
    await agent.start(compute_seconds=600)
    code = """
import asyncio
asyncio.create_task(tools["chat--slow"]({}))
await asyncio.sleep(0)
while True:
    pass
"""
    await agent.begin(code)
    await agent.chat.until(lambda: agent.wire)
    for _ in range(10):
        assert (await agent.chat.hear("a", "Still there?"))["accepted"]
    await agent.rig.stop()


async def test_no_call_is_made_after_the_output_limit(agent):
    await agent.start(max_output_chars=5)
    assert (await agent.run('"12345"')).text == "12345"
    result = await agent.run('print("123456")\nawait tools["chat--read"]({})')
    assert result.text.endswith("No tool was called.\nOutput:\n12345")
    assert agent.wire == []


async def test_a_value_with_an_endless_repr_meets_the_output_limit(agent):
    await agent.start(max_output_chars=100)
    result = await agent.run("x = []\nfor _ in range(99): x = [x, x]\nx")
    assert "max_output_chars" in result.text


async def test_a_long_list_of_calls_is_summed_up(agent):
    await agent.start()
    code = 'for name in ["chat--read", "chat--echo"] * 17:\n    await tools[name]()\nassert False'
    listed = (await agent.run(code)).text.partition("Tool calls:\n")[2].splitlines()
    assert listed[0] == "1-4. chat--read answered (2), chat--echo answered (2)"
    assert (listed[1], len(listed)) == ("5. chat--read answered", 31)


async def test_code_that_is_too_long_is_not_run(agent):
    await agent.start(max_code_chars=len(BEFORE) - 1)
    assert "plugins.scripts.max_code_chars" in (await agent.run(BEFORE)).text
    assert agent.wire == []


@pytest.mark.parametrize(("limit", "value", "reads"), [("max_running", 1, 0), ("max_calls", 2, 1)])
async def test_a_script_within_a_script_shares_its_limits(agent, limit, value, reads):
    await agent.start(**{limit: value})
    result = await agent.run(f'await tools["code_execution"]({{"code": {BEFORE * 2!r}}})')
    assert f"plugins.scripts.{limit}" in result.text
    assert agent.wire == ["read"] * reads


@pytest.mark.parametrize(
    "setting", [{"max_calls": 0}, {"timeout_seconds": float("nan")}, {"max_memory_mb": 1 << 60}]
)
async def test_a_limit_out_of_range_stops_start_up(agent, setting):
    with pytest.raises(ConfigError, match=f"{next(iter(setting))} must be from"):
        await agent.start(**setting)
