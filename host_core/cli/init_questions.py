"""The questions that `mcpl-host init` asks on a terminal: the model, the servers and the owner.

It never asks for a secret. The file refers to those as environment variables.
"""

import re
import tomllib
from collections.abc import Callable, Mapping

import click
from attrs import frozen

from host_core.cli import output
from host_core.providers.model import is_http_url
from host_core.values.text import as_toml


@frozen(kw_only=True)
class Choices:
    """What goes into a starter file. `model` and `servers` are the stanzas that are switched on.

    `owners` are pairs of a server's name and the owner's id there.
    """

    provider: str | None = None
    model: str | None = None
    servers: tuple[str, ...] = ()
    owners: tuple[tuple[str, str], ...] = ()


def ask(models: Mapping[str, str], servers: Mapping[str, str]) -> Choices:
    """Asks the questions, given each provider's stanza and each family's."""
    output.line("Press Enter for the answer in brackets. You can change everything in the file.")
    provider = _ask_for_provider(list(models))
    model = _ask_for_model(models[provider]) if provider else None
    if servers:
        output.line()
    chosen = [each for name, each in servers.items() if click.confirm(f"Connect to {name}?")]
    names = [name for each in chosen for name in tomllib.loads(each).get("servers", ())]
    return Choices(provider=provider, model=model, servers=(*chosen,), owners=_ask_for_owner(names))


def _ask_for_provider(names: list[str]) -> str | None:
    if len(names) < 2:
        return next(iter(names), None)
    choices = click.Choice(names, case_sensitive=False)
    return str(click.prompt("\nThe model's provider, or its kind of API", names[0], type=choices))


def _ask_for_model(stanza: str) -> str:
    usual_name = tomllib.loads(stanza).get("model", {}).get("name") or None
    name = click.prompt("The model's name", usual_name, value_proc=_checked(bool, "Give a name"))
    stanza = _with_setting(stanza, "name", name)
    address = _ask_optionally(
        "The address of its API, if it is local or behind a gateway",
        is_http_url,
        "Give an address such as http://127.0.0.1:8080/v1",
    )
    if not address:
        return stanza
    variable = _ask_optionally(
        "The environment variable that has its key, if it needs one",
        re.compile("[A-Z_][A-Z0-9_]*").fullmatch,
        "Give a variable's name in capitals, such as MODEL_API_KEY, and not the key itself",
    )
    # With an address, the provider's usual key is not sent, so the stanza's note on that is wrong.
    stanza = _with_setting(stanza, "provider", tomllib.loads(stanza)["model"]["provider"])
    stanza = _with_setting(stanza, "base_url", address)
    return _with_setting(stanza, "api_key", f"${{{variable}}}") if variable else stanza


def _ask_for_owner(server_names: list[str]) -> tuple[tuple[str, str], ...]:
    if server_names:
        output.line(
            "\nThe owner may make the agent do anything, and approves what others ask for. Give "
            "your account's id, not its name. If you do not know it yet, press Enter."
        )
    answers = (
        (name, _ask_optionally(f"Your id on {name}", _is_one_id, "Give the id of one account"))
        for name in server_names
    )
    return tuple((name, author) for name, author in answers if author)


def _ask_optionally(question: str, is_valid: Callable[[str], object], advice: str) -> str:
    check = _checked(lambda answer: not answer or is_valid(answer), advice)
    return str(click.prompt(question, "", value_proc=check, show_default=False))


def _checked(is_valid: Callable[[str], object], advice: str) -> Callable[[str], str]:
    """Returns a function that trims an answer, and makes click ask again if it is not valid."""

    def check(answer: str) -> str:
        if not ((answer := answer.strip()).isprintable() and is_valid(answer)):
            raise click.UsageError(f"{advice}.")
        return answer

    return check


def _is_one_id(answer: str) -> bool:
    """Whether an answer could be an id. "*" would make everyone on the server an owner."""
    return not re.search(r"^@|[*\s]", answer)


def _with_setting(stanza: str, key: str, value: str) -> str:
    """Sets a key of `[model]`, in place of its line if it has one, and keeps the other comments."""
    line = f"{key} = {as_toml(value)}"
    changed, count = re.subn(rf"(?m)^(# )?{key} = .*", lambda _: line, stanza, count=1)
    if count:
        return changed
    return re.sub(r"(?m)^\[model\].*(\n\w.*)*", lambda table: f"{table[0]}\n{line}", stanza)
