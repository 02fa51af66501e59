"""What `status`, `why`, `check` and `chat` say when something is wrong."""

import pytest

from host_core import ModelError, TroubleEnded, TurnEnded
from host_core.testing import StandInServer, channel
from support import Gate, bring_back, take_down

pytestmark = pytest.mark.usefixtures("configured")

PICKY = """
from contextlib import nullcontext
from types import SimpleNamespace

from host_core import ModelError, ModelProvider, ModelReply, hookimpl


async def respond(request):
    if any(tool.name == "s--odd" for tool in request.tools):
        raise ModelError("bad schema", "refused", rejected_tool="s--odd")
    return ModelReply()


@hookimpl
def mcpl_models():
    return [ModelProvider("picky", lambda _: nullcontext(SimpleNamespace(respond=respond)))]
"""


def troubles(report):
    return [(each["kind"], each["subject"], each["count"]) for each in report("status")["troubles"]]


async def test_the_check_passes_only_while_the_host_runs_and_is_well(rig, chat, other, command):
    def exit_code():
        return command("status", "--check").exit_code

    assert exit_code() == 1
    await rig.start(chat, other)
    assert exit_code() == 0
    await take_down(rig, other)
    assert (exit_code(), command("status").exit_code) == (1, 0)
    assert "Server other is away" in command("status").stdout
    await bring_back(rig, other)
    assert exit_code() == 0
    await rig.stop()
    assert exit_code() == 1


async def test_status_and_why_name_the_outage_for_every_question(rig, chat, command, report):
    await rig.start(chat)
    await rig.turn(chat, "a", ModelError("no credit", retry_after=600), text="first")
    await rig.turn(chat, "b", text="second")
    assert troubles(report) == [("model", "scripted/scripted", 0)]
    assert report("status")["turns"][0]["paused"] == "the model failed: no credit"
    assert report("why", "first")["verdict"] == (
        "Its turn is paused, and will be resumed: the model failed: no credit."
    )
    assert "The model scripted/scripted is failing: no credit" in report("why", "second")["verdict"]
    await rig.stop()
    assert report("why", "second")["verdict"].endswith("The host is not running.")


async def test_why_blames_the_turn_that_is_in_the_way(rig, chat, report):
    await rig.start(chat)
    rig.model.will(gate := Gate())
    await chat.hear("a", "first")
    await gate.reached.wait()
    await chat.hear("b", "second")
    assert "Turn 1, for channel 'a' on server 'chat', is under way" in report("why")["verdict"]


async def test_why_says_that_a_question_was_deleted(rig, chat, report):
    await rig.start(chat, wake=[{"tags": "slow", "action": "debounce", "debounce_seconds": 99}])
    await rig.turn(chat, "a", text="oops", tags=["slow"], messageId="7")
    await rig.turn(chat, "a", text="[gone]", tags=["chat:deleted"], messageId="7")
    assert report("why", "oops")["verdict"] == "It was deleted before it was answered."


async def test_why_names_the_model_of_each_round(rig, chat, report):
    await rig.start(chat, model={"fallbacks": [{"provider": "scripted", "name": "spare"}]})
    await rig.turn(chat, "a", "Well.", text="first")
    await rig.turn(chat, "a", ModelError("bad key"), "Standing in.", text="second")
    models = [report("why", text)["turns"][0]["models"] for text in ("first", "second")]
    assert models == [["scripted/scripted"], ["scripted/spare"]]


async def test_failed_turns_and_refused_messages_count_for_an_hour(rig, chat, command, report):
    await rig.start(chat)
    await rig.turn(chat, "a", ModelError("unsafe", "refused"))
    for _ in range(2):
        await chat.hear("nowhere", "hello")
    assert troubles(report) == [("turns", "", 1), ("refused", "chat", 2)]
    assert command("status", "--check").exit_code == 1
    rig.advance_clock(3600)
    await rig.until(lambda: len(rig.events(TroubleEnded)) == 2)
    assert command("status", "--check").exit_code == 0


async def test_what_the_operators_own_rules_refuse_is_no_trouble(rig, chat, report):
    chat.settings["narrow"] = [{"deny": ["channels.incoming"], "channels": ["b"]}]
    await rig.start(chat)
    assert not (await chat.hear("b", "hello"))["accepted"]
    assert (troubles(report), rig.events(TurnEnded)) == ([], [])


@pytest.mark.slow
def test_a_piped_chat_exits_1_in_an_outage_and_the_question_is_answered_later(mcpl_host):
    settings = mcpl_host.folder / "mcpl-host.toml"
    settings.write_text('model = { provider = "echo", name = "fail" }')
    done = mcpl_host("chat", input="still there?\n")
    assert (done.returncode, done.stdout) == (1, "")
    assert "the last turn is paused, and resumes at the next start: " in done.stderr
    mcpl_host.configure()
    done = mcpl_host("chat")
    assert (done.returncode, "echo still there?" in done.stdout) == (0, True)


async def test_check_tries_every_model_with_the_real_tools(mcpl_host, install):
    install("picky", PICKY)
    async with StandInServer("s", [channel("log")], tools={"odd": "", "even": ""}) as server:
        (mcpl_host.folder / "mcpl-host.toml").write_text(f"""
            agent.alerts = {{ server = "s", channel = "logs" }}
            servers.s.url = "{server.settings["url"]}"
            model.provider = "picky"
            model.name = "one"
            model.fallbacks = [{{ provider = "echo", name = "fail" }}]
        """)
        done = await mcpl_host.beside("check")
    assert done.returncode == 1
    for line in (
        "picky/one is not offered s--odd. bad schema",
        "The model one, from picky, answered",
        "The fallback fail, from echo, failed: as asked",
        "agent.alerts: its server has not registered 'logs'",
    ):
        assert line in done.stdout
