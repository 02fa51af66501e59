import json
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from host_core import Config, Host
from support import JSON, QUICK

RECIPE = {
    "name": "Club",
    "agent": {
        "name": "wren",
        "model": "some-model",
        "systemPrompt": 'Say "hi" \\ """ to Zoë,\nand stop.\n',
        "proseRouting": "hybrid",
        "maxTokens": 8000,
        "contextBudgetTokens": 120000,
        "thinking": {"enabled": True, "budgetTokens": 2000},
        "strategy": {"type": "autobiographical"},
    },
    "mcpServers": {
        "d.1": {
            "command": "node",
            "args": ["./d.js", 8],
            "env": {"TOKEN": "${CLUB:-x}", "DEBUG": True, "RC": "../rc"},
            "toolPrefix": "d.1",
            "reconnect": True,
            "reconnectIntervalMs": 2500,
            "disabledTools": ["delete_*"],
            "disabledFeatureSets": ["d.voice"],
        },
        "world": {"url": "wss://w.example/?a=1", "transport": "websocket", "token": "a&b${K:-k}"},
    },
    "modules": {"subagents": True, "lessons": False},
}


@pytest.fixture
def convert(report, tmp_path):
    """Returns the settings that were written, and what was listed as not carried over."""

    def run(document, name="old/recipe.json"):
        save(name, document)
        (new := tmp_path / "mcpl-host.toml").unlink(missing_ok=True)
        listed = report("init", "--from", name)["not_carried_over"]
        left = {each["setting"].removeprefix("recipe.json: "): each["why"] for each in listed}
        return tomllib.loads(new.read_text()), left

    return run


def save(name, document):
    Path(name).parent.mkdir(exist_ok=True)
    is_raw = isinstance(document, bytes)
    Path(name).write_bytes(document if is_raw else json.dumps(document).encode())


def test_the_first_file_loads_as_it_is_and_with_every_stanza_switched_on(command, monkeypatch):
    assert command("init").exit_code == 0
    Host(Config.load(path := Path("mcpl-host.toml")))
    assert path.stat().st_mode & 0o77 == 0
    head, mark, rest = path.read_text().partition("# To add a server")
    assert head.count("provider = ") == 2
    for variable in re.findall(r"\$\{(\w+)", rest):
        monkeypatch.setenv(variable, "set")
    path.write_text(head + mark + re.sub(r"(?m)^# (?=\[|[\w.]+ = )", "", rest))
    Host(config := Config.load(path))
    assert (list(config.servers), len(config.wake)) == (
        ["discord", "eidoverse", "slack", "telegram"],
        3,
    )


@pytest.mark.parametrize("options", [(), ("--from", "recipe.json")])
def test_it_overwrites_nothing_not_even_through_a_link(command, options):
    save("recipe.json", RECIPE)
    Path("mcpl-host.toml").write_text("mine")
    Path("link.toml").symlink_to("target")
    for name in "mcpl-host.toml", "link.toml":
        done = command("init", "--config", name, *options)
        assert (done.exit_code, f"{name} exists" in done.stderr) == (2, True)
    assert (Path("mcpl-host.toml").read_text(), Path("target").exists()) == ("mine", False)


def test_a_recipe(convert, tmp_path):
    tables, left = convert(RECIPE)
    assert tables == {
        "agent": {
            "max_concurrent_turns": 4,
            "max_turns_per_person": 30,
            "name": "wren",
            "system_prompt": RECIPE["agent"]["systemPrompt"],
        },
        "permissions": [
            {"action": "allow", "people": ["owner"]},
            {"action": "ask", "tools": ["class:destructive"]},
            {"action": "ask", "elsewhere": True},
        ],
        "privacy": {"isolate_private_rooms": True},
        "model": {
            "provider": "anthropic",
            "name": "some-model",
            "context_tokens": 120000,
            "max_output_tokens": 8000,
            "options": {"thinking": {"type": "enabled", "budget_tokens": 2000}},
        },
        "speech": {"routing": "hybrid"},
        "servers": {
            "d.1": {
                "command": ["node", str(tmp_path / "old" / "d.js"), "8"],
                "env": {"TOKEN": "${CLUB:-x}", "DEBUG": "true", "RC": str(tmp_path / "rc")},
                "deny_tools": ["delete_*"],
                "reconnect_seconds": 2.5,
            },
            "world": {"url": "wss://w.example/?a=1&token=a%26b${K:-k}"},
        },
    }
    assert set(left) == {
        "name",
        "agent.strategy",
        "mcpServers.d.1.disabledFeatureSets",
        "modules.subagents",
    }
    Host(Config.load("mcpl-host.toml"))
    assert "# recipe.json: agent.strategy: " in Path("mcpl-host.toml").read_text()


def test_the_servers_file_starts_what_the_recipe_names_and_the_recipe_filters_it(convert, tmp_path):
    on_file = {"command": "node", "args": ["../s.js"], "env": {"T": "hunter2"}}
    servers = {"slack": on_file | {"disabledTools": ["a"], "enabledTools": ["b"]}, "spare": on_file}
    save("old/mcpl-servers.json", {"mcplServers": servers})
    save("old/mcpl-servers.agent.json", {"mcplServers": {"own": on_file}})
    wanted = {"slack": {"command": "deno", "disabledTools": ["c"], "toolPrefix": "s"}, "lost": {}}
    tables, left = convert({"agent": {}, "mcpServers": wanted})
    started = {"command": ["node", str(tmp_path / "s.js")], "env": {"T": "hunter2"}}
    assert tables["servers"] == {"slack": started | {"allow_tools": ["b"], "deny_tools": ["c"]}}
    assert set(left) == {
        "mcpServers.slack.command",
        "mcpServers.slack.toolPrefix",
        "mcpServers.lost",
        "mcpl-servers.json: mcplServers.spare",
        "mcpl-servers.agent.json: mcplServers.own",
    }
    assert "hunter2" not in str(left)
    assert list(convert({"mcplServers": servers}, "old/mcpl-servers.json")[0]["servers"]) == [
        *servers
    ]
    own = convert({"mcplServers": servers}, "old/mcpl-servers.agent.json")[0]["servers"]["spare"]
    assert "inferenceLifecycle" in own["deny"]


def test_a_standard_file(convert):
    servers = {
        "files": {"type": "stdio", "command": "npx", "args": ["-y", "./x"], "autoApprove": ["a"]},
        "web": {"type": "http", "url": "https://h.example/", "headers": {"K": "v"}},
        "key": {"command": "k", "env": {"A": "${env:HOME}", "B": "${input:key}", "C": None}},
        "older": {"type": "sse", "url": "https://h.example/sse"},
        "off": {"command": "x", "disabled": True},
    }
    tables, left = convert({"mcpServers": servers, "theme": "dark"}, "recipe.json")
    assert tables["servers"] == {
        "files": {"command": ["npx", "-y", "./x"]},
        "web": {"url": "https://h.example/", "headers": {"K": "v"}},
        "key": {"command": ["k"], "env": {"A": "${HOME}", "B": "${input:key}"}},
    }
    listed = "files.autoApprove", "key.env.B", "older", "off"
    assert set(left) == {"theme", *(f"mcpServers.{each}" for each in listed)}
    Host(Config.load("mcpl-host.toml"))


def test_a_wake_policy_is_carried_whole_or_left_out_whole(convert):
    policies = [
        {"match": {"tagsAny": ["chat:addressed"], "source": "d"}, "behavior": "always"},
        {"match": {"tagsAll": ["chat:ambient"], "channel": 12}, "behavior": {"debounce": 1500}},
        {"match": {"metadataTrue": ["isDM"], "scope": ["mcpl:*"]}, "behavior": "skip"},
        {"match": {"scope": ["mcpl:push-event"], "source": "t"}, "behavior": "always"},
        {"match": {"tagsAny": ["a"], "tagsNone": ["b"]}, "behavior": "always"},
        {"match": {"tagsAll": ["a", "b"]}, "behavior": "always"},
        {"match": {"scope": ["external-message"]}, "behavior": "always"},
        {"match": {"scope": ["mcpl:push-event"]}, "behavior": "always"},
        {"match": {}, "behavior": {"passive_sample": {"every": 20}}},
    ]
    wake = {"policies": policies, "default": "defer"}
    tables, left = convert({"agent": {}, "modules": {"wake": wake}})
    assert tables["wake"] == [
        {"server": ["d"], "tags": ["chat:addressed"], "action": "now"},
        {
            "channel": ["12"],
            "tags": ["chat:ambient"],
            "action": "debounce",
            "debounce_seconds": 1.5,
        },
        {"tags": ["chat:dm"], "action": "never"},
        {"server": ["t"], "action": "now"},
        {"action": "never"},
    ]
    assert [each.removeprefix("modules.wake.policies") for each in left] == [
        "[3].match.scope",
        *(f"[{n}]" for n in range(4, 9)),
    ]


def test_a_gate_that_names_no_default_wakes_for_everything_else(convert):
    assert convert({"agent": {}, "modules": {"wake": {"policies": []}}})[0]["wake"] == [
        {"action": "now"}
    ]


@pytest.mark.parametrize(
    ("agent", "model", "listed"),
    [
        ({"provider": "OpenRouter ", "model": "m"}, {"api_key": "${OPENROUTER_API_KEY}"}, []),
        (
            {"provider": "openai-responses", "model": "m", "responses": {"reasoningEffort": "low"}},
            {"provider": "openai", "options": {"reasoning": {"effort": "low"}}},
            [],
        ),
        ({"provider": "bedrock", "model": "m"}, {}, ["agent.provider", "agent.model"]),
        ({"systemPrompt": "https://h.example/prompt"}, {}, ["agent.systemPrompt"]),
        ({"systemPrompt": "In ${ROOM}."}, {}, ["agent.systemPrompt"]),
    ],
)
def test_models_and_prompts(convert, agent, model, listed):
    tables, left = convert({"agent": agent})
    assert (model.items() <= tables["model"].items(), list(left)) == (True, listed)


def test_a_file_as_people_save_it_gives_the_same(convert):
    text = json.dumps(RECIPE, indent=2, ensure_ascii=False)
    edited = f"// mine\n{text[:-2]}, /* a, }} */\n}}\n"
    saved = text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16"), edited.encode()
    assert [convert(each) for each in saved] == [convert(RECIPE)] * 3


@pytest.mark.parametrize(
    ("document", "problem"),
    [
        (b'{\n"agent": }', "not valid JSON: Expecting value at line 2, column 10"),
        ("{\u201cagent\u201d: {}}".encode(), "a stray \u201c (U+201C)"),
        (b"```json\n{}\n```", "a stray `"),
        (b"\n", "the file is empty"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * (2 << 20), "larger than 1 MiB"),
        ([], "r.json: expected an object"),
        ({"x": 1}, "it has no `agent`, `mcplServers` or `mcpServers`"),
        ({"mcpServers": {"s": {"command": "x", "args": [{}]}}}, "mcpServers.s.args: expected text"),
        ({"agent": {"maxTokens": "many"}}, "r.json: agent.maxTokens: expected a number"),
    ],
    ids=range(10),
)
def test_what_cannot_be_read_is_named_and_nothing_is_written(command, document, problem):
    save("r.json", document)
    done = command("init", "--from", "r.json")
    assert (done.exit_code, Path("mcpl-host.toml").exists()) == (2, False)
    assert problem in done.stderr


def paths_in(node):
    for key, value in node.items():
        yield node, key
        yield from paths_in(value) if isinstance(value, dict) else ()


@settings(QUICK, max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 99), JSON, st.booleans())
@pytest.mark.slow
def test_any_value_anywhere_is_refused_or_gives_valid_toml(command, where, value, is_new):
    recipe = json.loads(json.dumps(RECIPE))
    node, key = (paths := list(paths_in(recipe)))[where % len(paths)]
    node[str(value) if is_new else key] = value
    save("r.json", recipe)
    (new := Path("mcpl-host.toml")).unlink(missing_ok=True)
    done = command("init", "--from", "r.json")
    assert (done.exit_code, new.exists()) in ((0, True), (2, False))
    assert done.exit_code or set(tomllib.loads(new.read_text())) <= set(Config.__annotations__)


async def test_its_wake_rules_keep_out_strangers_and_let_in_heartbeats(command, rig, chat):
    command("init")
    rules = Path("mcpl-host.toml").read_text().partition("# [[wake]]")
    await rig.start(chat, **tomllib.loads(re.sub(r"(?m)^# ?", "", "".join(rules[1:]))))
    await rig.turn(chat, "a")
    await chat.push("from a stranger", origin={"authorId": "bo"})
    await chat.push("in a channel", origin={"mcplChannelId": "a"})
    await rig.settle()
    assert rig.model.requests == []
    await chat.push("Check in.", origin={"source": "heartbeat"})
    await rig.settle()
    await rig.turn(chat, "a", author={"id": "AUTHOR_ID"})
    assert len(rig.model.requests) == 2


def test_an_editors_paths_are_those_of_its_project(convert, tmp_path):
    (project := tmp_path / "app").mkdir()
    save("app/tools/server.js", b"")
    arguments = [
        "tools/server.js",
        ".",
        "--db=./a.db",
        "${workspaceFolder}/x",
        "${userHome}/y",
        "a/b",
    ]
    tables, left = convert(
        {"servers": {"s": {"command": "node", "args": arguments}}}, "app/.vscode/mcp.json"
    )
    assert (tables["servers"]["s"]["command"][1:], left) == (
        [
            f"{project}/tools/server.js",
            f"{project}",
            f"--db={project}/a.db",
            f"{project}/x",
            "${HOME}/y",
            "a/b",
        ],
        {},
    )


def test_a_word_that_may_be_a_path_gets_a_note(convert, tmp_path):
    (tmp_path / "app" / "data").mkdir(parents=True)
    server = {"command": ".venv/bin/python", "args": ["data"]}
    tables, left = convert({"servers": {"s": server}}, "app/.vscode/mcp.json")
    assert tables["servers"]["s"]["command"] == [f"{tmp_path}/app/.venv/bin/python", "data"]
    assert "'data'" in left["mcp.json: servers.s.args"]


def test_a_recipes_time_zone_is_carried_over(convert):
    assert convert({"agent": {"timezone": "Asia/Tokyo"}})[0]["agent"]["timezone"] == "Asia/Tokyo"
    assert "agent.timezone" in convert({"agent": {"timezone": "Mars/Base"}})[1]
