import tomllib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from host_core import Config, ConfigError, Host
from host_core.testing import ScriptedModel
from support import JSON, QUICK

MODEL = '[model]\nprovider = "scripted"\nname = "m"\n'
WHOLE = f'''\
[agent]
name = "Zoë"
system_prompt = """Costs ${{PRICE}}.
Two lines."""
data_dir = "state"

{MODEL}
[servers.tg]
command = ["server", "--flag"]
deny_tools = "delete_*"

[[wake]]
author = [42, "77"]
action = "now"
'''


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "mcpl-host.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Config.load(path)

    return load


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(load, tmp_path, encoding, newline):
    config = load(WHOLE.replace("\n", newline).encode(encoding))
    assert (config.agent.name, config.agent.system_prompt) == ("Zoë", "Costs ${PRICE}.\nTwo lines.")
    assert config.data_dir == tmp_path / "state"
    assert config.servers["tg"].deny_tools == ("delete_*",)
    assert config.wake[0].author == ("42", "77")


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("${SET}/v1", "value/v1"),
        ("${UNSET:-fallback}", "fallback"),
        ("${EMPTY:-fallback}", "fallback"),
        ("${UNSET:-}", ""),
        ("${NESTED}", "${SET}"),
        ("$${SET} costs $5", "${SET} costs $5"),
    ],
)
def test_variables(load, monkeypatch, written, read):
    for name, value in {"SET": "value", "EMPTY": "", "NESTED": "${SET}"}.items():
        monkeypatch.setenv(name, value)
    config = load(f'{MODEL}[servers.s]\ncommand = ["x", "{written}"]\nenv.A = "{written}"')
    assert (config.servers["s"].command[1], config.servers["s"].env["A"]) == (read, read)


SERVER = f'{MODEL}[servers.s]\ncommand = ["x"]\n'


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "model: missing"),
        (f"{MODEL}[agnet]", "agnet: unknown key; did you mean 'agent'?"),
        (f'{MODEL}base_ur = "x"', "model.base_ur: unknown key; did you mean 'base_url'?"),
        (f'{MODEL}context_tokens = "9"', "model.context_tokens: expected a whole number"),
        (f"{MODEL}context_tokens = 0", "context_tokens' must be > 0"),
        (f'{MODEL}api_key = "${{UNSET}}"', "model.api_key: the environment variable UNSET is not"),
        (f'{MODEL}[speech]\nrouting = "hybird"', "speech.routing: .* did you mean 'hybrid'?"),
        (f'{MODEL}[speech]\nnarration = "finale"', "speech.narration: .* did you mean 'final'?"),
        (f'{MODEL}[[wake]]\naction = "nevr"', r"wake\[0\].action: .* did you mean 'never'?"),
        (f'{MODEL}[wake]\naction = "now"', "wake: expected a list, not a table"),
        (f'{MODEL}[plugins]\nenabled = ["x"]', "plugins.enabled: .* did you mean 'enable'?"),
        (f'{MODEL}[plugins]\ndisable = ["slak"]', "plugins.disable: .* did you mean 'slack'?"),
        (
            f'{MODEL}[[send_tools]]\nname = "n"\nwords = "w"',
            r"send_tools\[0\].words: expected a list",
        ),
        (
            f'{MODEL}[agent.home]\nserver = "s"\nchannel = "c"',
            "agent.home.server: there is no server",
        ),
        (f"{MODEL}[servers.s]", "servers.s: give either `command` or `url`"),
        (
            f'{MODEL}[servers.s]\ncommand = "x y"',
            "servers.s.command: expected a list, not a string",
        ),
        (f'{MODEL}[servers.s]\nurl = "ftp://x"', "servers.s: `url` must start with"),
        (
            f'{MODEL}[servers.s]\nurl = "tcp://x"',
            "servers.s: `url` needs a host, and for tcp:// a port",
        ),
        (f'{SERVER}deny = ["channels.publsh"]', "servers.s: .* did you mean 'channels.publish'?"),
        (f'{SERVER}family = "irc"', "servers.s.family: there is no picked plugin for the family"),
        (
            '[model]\nprovider = "scriptd"\nname = "m"',
            "model.provider: .* did you mean 'scripted'?",
        ),
        (f'{MODEL}api_key = "${{A:-${{B}}}}"', "model.api_key: a fallback cannot name another"),
        (f"{MODEL}name = twice", "not valid TOML: .*line 4"),
        (f"{MODEL}base_url =\u00a0'x'", "line 4.*a stray no-break space"),
        (f"{MODEL}base_url = \u201cx\u201d", "line 4.*a stray left double quotation mark"),
        (f"```toml\n{MODEL}```", "line 1.*a stray grave accent"),
        (f"{MODEL}# Zoë".encode("cp1252"), "line 4 is not UTF-8"),
        pytest.param(f"x = {'[' * 5000}", "nested too deeply", id="deep"),
        pytest.param("#" * (1 << 20) + MODEL, "larger than 1 MiB", id="large"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(load, content, problem):
    with pytest.raises(ConfigError, match=f"mcpl-host.toml: .*{problem}"):
        Host(load(content), plugins=[ScriptedModel()])


def test_every_mistake_is_listed_at_once_and_no_secret_is_quoted(load):
    with pytest.raises(ConfigError) as caught:
        load(f'{MODEL}api_key = ["hunter2"]\n[agent]\nnmae = "x"')
    assert len(str(caught.value).splitlines()) == 2
    assert "hunter2" not in str(caught.value)


def test_secrets_stay_out_of_the_repr(load):
    content = f'{MODEL}api_key = "hunter2"\n[servers.s]\nurl = "ws://x/?token=hunter2"'
    assert "hunter2" not in repr(load(content))


def test_a_rule_for_a_server_that_is_not_there_is_a_warning(load, caplog):
    Host(load(f'{SERVER}[[wake]]\nserver = "z"\naction = "drop"'), plugins=[ScriptedModel()])
    assert "wake[0].server: there is no server 'z'" in caplog.text


def test_an_empty_path_is_not_taken_for_the_folder_of_the_file(tmp_path):
    tables = {"model": {"provider": "p", "name": "m"}, "agent": {"data_dir": "${UNSET_DIR:-}"}}
    with pytest.raises(ConfigError, match=r"agent\.data_dir: the path is empty"):
        _ = Config.from_mapping(tables, tmp_path).data_dir


KEYS = [
    *(
        ("agent", key)
        for key in ("name", "data_dir", "home", "max_tokens_per_day", "max_bot_turns")
    ),
    *(("model", key) for key in ("provider", "options", "context_tokens", "timeout_seconds")),
    *(("servers", "tg", key) for key in ("url", "env", "narrow", "tool_classes", "allow_tools")),
    *((table,) for table in ("agent", "plugins", "speech", "servers", "wake", "send_tools")),
]


@QUICK
@given(st.sampled_from(KEYS), JSON)
def test_any_value_is_accepted_or_named_in_an_error(path, value):
    table = tables = tomllib.loads(WHOLE)
    for key in path[:-1]:
        table = table[key]
    table[path[-1]] = value
    try:
        assert Config.from_mapping(tables).data_dir.is_absolute()
    except ConfigError as error:
        assert str(error).startswith(f"settings: {path[0]}")


@settings(QUICK, suppress_health_check=list(HealthCheck))
@given(st.integers(0, len(WHOLE)), st.integers(0, 3), st.binary(max_size=3))
def test_a_damaged_file_is_read_or_named_in_an_error(load, at, lost, junk):
    whole = WHOLE.encode()
    try:
        assert load(whole[:at] + junk + whole[at + lost :]).model.provider is not None
    except ConfigError as error:
        assert "mcpl-host.toml: " in str(error)
