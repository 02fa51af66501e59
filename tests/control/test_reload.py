"""A reload changes everything between two turns, or nothing."""

from contextlib import asynccontextmanager

import anyio
import pytest
import tomli_w
from attrs import define

from host_core import (
    Config,
    ConfigError,
    Host,
    HostError,
    Limits,
    ModelError,
    ModelProvider,
    NotRunning,
    Pace,
    Reloaded,
    ServerConnected,
    TroubleEnded,
    control_client,
)
from host_core.testing import RpcError, call, reply
from support import (
    SEND_ROW,
    A,
    Gate,
    bring_back,
    plugin,
    raising,
    results,
    routing,
    take_down,
    working,
)


def provider(rig, log):
    """A plugin whose models are the rig's, and log when they are opened and closed."""

    @asynccontextmanager
    async def open_model(settings):
        if settings.name == "broken":
            raise ConfigError("model.api_key is wrong")
        log.append(f"open {settings.name}")
        yield rig.model
        log.append(f"close {settings.name}")

    return plugin(mcpl_models=lambda: [ModelProvider("mine", open_model)])


def model(name, *fallbacks):
    spares = [{"provider": "mine", "name": each} for each in fallbacks]
    return {"model": {"provider": "mine", "name": name, "fallbacks": spares}}


async def test_the_prompt_rules_and_limits_change_and_no_server_reconnects(rig, chat):
    await rig.start(chat, agent={"system_prompt": "You are Wren."})
    await rig.turn(chat, "a", "One.")
    agent = {"system_prompt": "You are Robin.", "max_rounds": 2, "timezone": "Asia/Tokyo"}
    wake = [{"channel": "b", "action": "never"}]
    result = await rig.reload(chat, agent=agent, wake=wake, send_tools=[SEND_ROW])
    assert set(result.changed) == {*(f"agent.{key}" for key in agent), "wake", "send_tools"}
    assert (result.needs_restart, rig.events(Reloaded)) == ((), [Reloaded(result.changed)])

    await rig.turn(chat, "b")
    await rig.turn(chat, "a", reply("Held.", call("chat--send", text="Hi", to="a")), working(), "x")
    assert [request.system[:14] for request in rig.model.requests] == [
        "You are Wren.\n",
        *["You are Robin."] * 2,
    ]
    assert rig.model.seen().count("+09:00") == 3
    assert (await rig.drafts(), len(chat.sent("initialize"))) == (["Held."], 1)


async def test_the_routing_mode_changes(rig, chat):
    await rig.start(chat)
    await rig.reload(chat, **routing("hybrid"))
    await rig.turn(chat, "a", ">>>b There.")
    assert chat.posts == [("b", "There.")]


async def test_a_reload_that_changes_nothing_keeps_the_cache(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", "One.")
    assert (await rig.reload(chat)).changed == ()
    await rig.turn(chat, "a", "Two.")
    first, second = rig.model.requests
    assert (second.system, second.tools) == (first.system, first.tools)
    assert second.messages[: len(first.messages)] == first.messages


async def test_a_turn_under_way_keeps_its_settings(rig, chat):
    await rig.start(chat, agent={"system_prompt": "Old."})
    rig.model.will((gate := Gate()).then(working()), "One.", "Two.")
    await chat.hear("a", "hello")
    await gate.reached.wait()
    await chat.hear("b", "and me")
    for prompt in "Middle.", "New.":
        assert (await rig.reload(chat, agent={"system_prompt": prompt})).is_pending
    gate.opened.set()
    await rig.settle()
    assert [request.system[:4] for request in rig.model.requests] == ["Old.", "Old.", "New."]


async def test_only_a_server_that_changed_reconnects(rig, chat, other):
    await rig.start(chat, other)
    chat.settings["deny_tools"] = "read"
    assert (await rig.reload(chat, other)).changed == ("servers.chat",)
    assert (len(chat.sent("initialize")), len(other.sent("initialize"))) == (2, 1)
    await rig.turn(chat, "a", reply(call("chat--read")), "Denied.")
    assert ("denied" in results(rig)[0], chat.posts) == (True, [("a", "Denied.")])
    await chat.until(
        lambda: [each["channelId"] for each in chat.sent("channels/open")].count("a") == 2
    )


async def test_servers_come_and_go(rig, chat, other):
    await rig.start(chat)
    await rig.reload(other)
    await rig.turn(other, "a", reply(call("chat--read")), "Here.")
    assert {tool.name for tool in rig.model.requests[0].tools if "--" in tool.name} >= {
        "other--send"
    }
    assert ("there is no tool" in results(rig)[0], other.posts) == (True, [("a", "Here.")])
    assert [(each.id, each.state) for each in (await rig.host.control.status()).servers] == [
        ("other", "connected")
    ]
    await rig.reload(chat, other)
    await rig.turn(chat, "a", "Back.")
    assert chat.posts == [("a", "Back.")]


async def test_queued_words_survive_a_change_of_their_server(rig, chat):
    await rig.start(chat)
    await take_down(rig, chat)
    await rig.host.speak(A, "Before.")
    chat.settings["tool_seconds"] = 5
    await rig.reload(chat)
    assert (await rig.host.speak("#a", "After.")).outcome == "queued"
    await bring_back(rig, chat)
    assert chat.posts == [("a", "Before."), ("a", "After.")]


async def test_removing_a_server_that_is_away_ends_its_trouble(rig, chat, other):
    await rig.start(chat, other)
    await take_down(rig, other)
    await rig.reload(chat)
    assert (await rig.host.control.status()).ok


async def test_only_a_model_that_changed_is_opened_again(rig, chat):
    await rig.start(chat, plugins=[provider(rig, log := [])], **model("one", "spare"))
    assert (await rig.reload(chat, **model("two", "spare"))).changed == ("model.name",)
    await rig.turn(chat, "a", "Hi.")
    assert (await rig.host.control.context()).model == "mine/two"
    assert log == ["open one", "open spare", "open two", "close one"]
    await rig.stop()
    assert sorted(log[4:]) == ["close spare", "close two"]


async def test_a_model_that_cannot_be_opened_changes_nothing(rig, chat):
    await rig.start(chat, plugins=[provider(rig, log := [])], **model("one"))
    with pytest.raises(ConfigError, match=r"fallbacks\[0\]: model.api_key is wrong"):
        await rig.reload(chat, agent={"system_prompt": "New."}, **model("two", "broken"))
    await rig.turn(chat, "a", "Hi.")
    assert log == ["open one", "open two", "close two"]
    assert "New." not in rig.model.requests[0].system


async def test_a_new_model_ends_an_outage_at_once(rig, chat):
    await rig.start(chat, plugins=[provider(rig, [])], **model("one"))
    await rig.turn(chat, "a", ModelError("bad key", retry_after=600), "At last.")
    await rig.reload(chat, **model("two"))
    await rig.settle()
    assert (chat.posts, rig.events(TroubleEnded)) == (
        [("a", "At last.")],
        [TroubleEnded("model", "mine/one")],
    )


async def test_a_higher_budget_lets_waiting_questions_be_answered(rig, chat):
    await rig.start(chat, agent={"max_tokens_per_day": 1})
    await rig.turn(chat, "a", "One.")
    await rig.turn(chat, "a", "Two.")
    assert chat.posts == [("a", "One.")]
    await rig.reload(chat, agent={"max_tokens_per_day": 1_000_000})
    await rig.settle()
    assert (chat.posts[1:], (await rig.host.control.status()).ok) == ([("a", "Two.")], True)


async def test_alerts_go_to_their_new_place(rig, chat):
    await rig.start(chat)
    await rig.reload(chat, agent={"alerts": {"server": "chat", "channel": "b"}})
    await rig.turn(chat, "a", ModelError("bad key", retry_after=600))
    await chat.until(lambda: chat.posts)
    assert (chat.posts[0][0], "bad key" in chat.posts[0][1]) == ("b", True)


@define
class Settings:
    size: int = 1


async def test_what_needs_a_restart_is_listed_each_time_and_not_applied(rig, chat):
    await rig.start(chat, plugins=[plugin(mcpl_settings=lambda: Settings)], agent={"name": "wren"})
    for _ in range(2):
        agent = {"name": "robin", "data_dir": "elsewhere"}
        result = await rig.reload(chat, agent=agent, settings={"mine": {"size": 2}})
        assert (result.changed, result.needs_restart) == (
            (),
            ("agent.name", "agent.data_dir", "plugins.mine"),
        )
    await rig.turn(chat, "a", "Hi.")
    assert "You are wren" in rig.model.requests[0].system
    assert not (rig.folder / "elsewhere").exists()


@pytest.mark.parametrize(
    ("tables", "problem"),
    [
        (routing("hybird"), "did you mean 'hybrid'"),
        ({"model": {"provider": "nonesuch"}}, "no picked plugin provides"),
        ({"model": {"context_tokens": 4100}}, "cannot hold the system prompt"),
        ({"settings": {"mine": {"size": "big"}}}, "plugins.mine.size: expected a whole number"),
        ({"settings": {"mnie": {}}}, "did you mean 'mine'"),
        ({"settings": {"enable": ["nonesuch"]}}, "'nonesuch' is not installed"),
    ],
)
async def test_a_mistake_anywhere_changes_nothing(rig, chat, other, tables, problem):
    await rig.start(chat, plugins=[plugin(mcpl_settings=lambda: Settings)])
    with pytest.raises(ConfigError, match=problem):
        await rig.reload(other, agent={"system_prompt": "New."}, **tables)
    await rig.turn(chat, "a", "Still here.")
    assert ("New." in rig.model.requests[0].system, chat.posts) == (False, [("a", "Still here.")])
    assert (rig.events(Reloaded), len(rig.events(ServerConnected))) == ([], 1)


async def test_the_file_is_read_again_from_wherever_the_host_now_is(
    tmp_path, monkeypatch, scripted_model
):
    def write(prompt):
        tables = {
            "model": {"provider": "scripted", "name": "m"},
            "agent": {"system_prompt": prompt},
        }
        (tmp_path / "agent.toml").write_text(tomli_w.dumps(tables))

    write("Old.")
    monkeypatch.chdir(tmp_path)
    host, remote = (
        Host(Config.load("agent.toml"), plugins=[scripted_model]),
        control_client("agent.toml"),
    )
    monkeypatch.chdir("/")
    async with host:
        write("New.")
        assert (await remote.reload()).changed == ("agent.system_prompt",)
        (tmp_path / "agent.toml").write_text("[agent")
        with pytest.raises(ConfigError, match="not valid TOML"):
            await remote.reload()
        write("New.")
        assert (await remote.reload()).changed == ()
    with pytest.raises(NotRunning):
        await remote.reload()


async def test_settings_that_came_from_no_file_cannot_be_read_again(rig):
    await rig.start()
    with pytest.raises(HostError, match=r"Host\.reload"):
        await rig.host.control.reload()


async def test_long_words_carry_on_through_a_change_of_their_server(rig, chat):
    parts = [f"{word} " * 7 + "end." for word in ("first", "again", "third")]
    paced = plugin(mcpl_limits=lambda: Limits(length=50, pace=Pace(1, 0.3)))
    await rig.start(chat, plugins=[paced])
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(rig.host.speak, A, "\n\n".join(parts))
        await chat.until(lambda: chat.posts)
        chat.settings["tool_seconds"] = 5
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("host_core.tasks.ANSWER_GRACE_SECONDS", 0.1)
            await rig.reload(chat)
    await rig.settle()
    assert ([text for _, text in chat.posts], len(chat.sent("initialize"))) == (parts, 2)


async def test_a_server_that_was_given_up_on_is_tried_again(rig, chat):
    chat.on["initialize"] = raising(RpcError(-32000, "revoked"))
    await rig.start(chat, plugins=[plugin(mcpl_give_up=lambda: "the token is revoked")])
    del chat.on["initialize"]
    await rig.reload(chat)
    assert (await rig.host.control.status()).ok
