"""On a terminal, `init` asks for the model, the servers and the owner."""

import tomllib

import pytest

from host_core import Config, Host

pytestmark = pytest.mark.slow

INIT = "init", "--config", "new.toml"


def written(mcpl_host):
    return tomllib.loads((mcpl_host.folder / "new.toml").read_text())


def test_the_answers_make_a_file_that_loads_and_is_safe(mcpl_host, monkeypatch):
    monkeypatch.setenv("SLACK_APP_TOKEN", "set")
    model = ["OpenAI", ' qwen "3" \\1 ', "http://127.0.0.1:8080/v1", "GATEWAY_KEY"]
    shown = mcpl_host.on_a_terminal(*INIT, typed=[*model, "y", "n", "y", "", "4200", ""])
    tables = written(mcpl_host)
    assert tables["model"] == {
        "provider": "openai",
        "name": 'qwen "3" \\1',
        "base_url": "http://127.0.0.1:8080/v1",
        "api_key": "${GATEWAY_KEY}",
    }
    assert list(tables["servers"]) == ["discord", "slack"]
    assert tables["people"] == {"owner": [{"server": "discord", "author": "4200"}]}
    assert tables["privacy"]["isolate_private_rooms"]
    assert [each["action"] for each in tables["permissions"]] == ["allow", "ask", "ask"]
    assert "variables: GATEWAY_KEY, DISCORD_TOKEN, SLACK_BOT_TOKEN." in shown
    for variable in "GATEWAY_KEY", "DISCORD_TOKEN", "SLACK_BOT_TOKEN":
        monkeypatch.setenv(variable, "set")
    Host(Config.load(mcpl_host.folder / "new.toml"))


def test_pressing_enter_each_time_gives_the_settings_that_a_pipe_does(mcpl_host):
    mcpl_host.on_a_terminal(*INIT, typed=[""] * 7)
    assert "?" not in mcpl_host("init", "--config", "piped.toml", input="y\n" * 9).stdout
    assert written(mcpl_host) == tomllib.loads((mcpl_host.folder / "piped.toml").read_text())


def test_an_unsafe_or_mistaken_answer_is_asked_for_again(mcpl_host):
    model = ["nobody", "anthropic", "", "localhost:80", "https://gw.example", "sk-secret", ""]
    shown = mcpl_host.on_a_terminal(*INIT, typed=[*model, "y", "", "", "", "*", "@ann", "7"])
    assert shown.count("Error: ") == 5
    tables = written(mcpl_host)
    assert (tables["model"]["base_url"], "api_key" in tables["model"]) == (
        "https://gw.example",
        False,
    )
    assert tables["people"] == {"owner": [{"server": "discord", "author": "7"}]}


def test_nothing_is_written_if_the_input_ends_and_nothing_is_asked_if_the_file_exists(mcpl_host):
    assert "Aborted" in mcpl_host.on_a_terminal(*INIT, typed=["openai", "\x04"])
    assert not (mcpl_host.folder / "new.toml").exists()
    shown = mcpl_host.on_a_terminal("init", typed=[])
    assert ("exists" in shown, "provider" in shown) == (True, False)
