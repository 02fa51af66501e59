import subprocess
import sys
import traceback

import pytest

from host_core import ConfigError, ToolSpec


def test_loading_the_plugin_does_not_import_the_sdk():
    code = "import sys, mcpl_host_openai as p; p.mcpl_models(); print('openai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


async def test_the_hosted_api_needs_a_key(settings, ask):
    settings["base_url"] = None
    with pytest.raises(ConfigError, match=r"model\.api_key.*OPENAI_API_KEY"):
        await ask()


async def test_the_hosted_api_gets_the_key_in_the_environment(api, settings, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-ambient\n")
    settings["base_url"] = None
    await ask()
    assert "sk-ambient" in str(api.headers)


async def test_a_base_url_gets_only_the_key_in_the_settings(api, settings, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-ambient")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "sk-ambient")
    await ask()
    assert "sk-ambient" not in str(api.headers)
    settings["api_key"] = "sk-written"
    await ask()
    assert "sk-written" in str(api.headers)


async def test_an_error_never_quotes_the_key(api, settings, failure):
    settings["api_key"] = key = "sk-written"
    api.will_fail(401, f"{key} is not a key")
    report = "".join(traceback.format_exception(await failure()))
    assert "is not a key" in report
    assert key not in report


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("api_key", "sk-one\ntwo"),
        ("base_url", "127.0.0.1:8080"),
        ("base_url", "http://127.0.0.1:port"),
        ("options", {"stream": False}),
    ],
)
async def test_a_bad_setting_is_named_at_start_up(settings, open_model, name, value):
    settings[name] = value
    with pytest.raises(ConfigError, match=f"model.{name}"):
        async with open_model():
            pass


async def test_the_limit_and_the_options_reach_the_request(api, settings, ask):
    settings.update(max_output_tokens=77, options={"temperature": 0.5})
    await ask()
    expected = {"model": "a-model", "stream": True, "max_tokens": 77, "temperature": 0.5}
    assert api.body.items() >= expected.items()


async def test_an_option_about_tools_goes_only_with_tools(api, settings, ask):
    settings["options"] = {"tool_choice": "auto"}
    await ask()
    assert "tool_choice" not in api.body
    await ask(tools=[ToolSpec("look", "Looks.", {})])
    assert api.body["tool_choice"] == "auto"
