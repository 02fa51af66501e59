"""Reads the configuration file, expands environment variables, and says where a mistake is."""

import codecs
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self, TypeVar

from attrs import frozen

from host_core.config.sections import (
    AgentSettings,
    Globs,
    Member,
    PermissionRule,
    PluginChoice,
    SendToolRule,
)
from host_core.values.errors import ConfigError
from host_core.values.parsing import Invalid, parse, strict_converter, suggestion

T = TypeVar("T")

MAX_BYTES = 1 << 20

VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_VERBATIM = "agent.system_prompt"


def _globs(value: object, _: object) -> tuple[str, ...]:
    # People write numeric ids without quotes.
    items = value if isinstance(value, list) else [value]
    if not all(type(item) in (str, int) for item in items):
        raise ValueError("expected a string or a list of strings")
    return tuple(map(str, items))


def _path(value: object, _: object) -> Path:
    if not (written := _converter.structure(value, str)):
        raise ValueError("the path is empty. For the folder of this file, write '.'")
    return _folder.get() / os.path.expanduser(written)  # noqa: PTH111 (Path.expanduser can raise)


_folder = ContextVar[Path]("folder")
"""The folder of the file being read, against which `_path` resolves paths.

It is a context variable because cattrs is slow to build a converter, so all files share one.
"""
_converter = strict_converter(forbid_extra_keys=True)
_converter.register_structure_hook(Globs, _globs)
_converter.register_structure_hook(Path, _path)


@frozen
class Source:
    """The settings as written, before validation.

    Each part is parsed only when it is asked for, so a command that only reads the store works
    without the model's API key in the environment.
    """

    name: str
    folder: Path
    data: Mapping[str, Any]
    path: Path | None = None
    """The absolute path of the file, if the settings came from one."""

    @classmethod
    def from_file(cls, path: Path) -> Self:
        text = read_text(path)
        try:
            return cls(str(path), path.absolute().parent, _toml(text), path.absolute())
        except ValueError as error:
            raise ConfigError(f"{path}: not valid TOML: {error}") from None
        except RecursionError:
            raise ConfigError(f"{path}: nested too deeply") from None

    def parse(self, kind: type[T], data: object, key: str = "") -> T:
        """Expands variables in `data` and converts it to `kind`. `key` is its path, for errors."""
        _folder.set(self.folder)
        try:
            return parse(_converter, _expand(data, key), kind, key)
        except Invalid as error:
            lines = str(error).splitlines()
            raise ConfigError("\n".join(f"{self.name}: {line}" for line in lines)) from None

    def error(self, key: str, problem: str) -> ConfigError:
        return ConfigError(f"{self.name}: {key}: {problem}")

    def unknown(self, key: str, value: str, what: str, valid: Iterable[str]) -> ConfigError:
        """Returns the error for a setting that names something that does not exist."""
        return self.error(key, f"there is no {what} {value!r}{suggestion(value, valid)}")

    def data_dir(self) -> Path:
        return self.parse(Path, self._table("agent").get("data_dir", "data"), "agent.data_dir")

    def agent(self, key: str) -> AgentSettings:
        """Returns the `[agent]` table with only this key read, and defaults for the others."""
        written = {k: value for k, value in self._table("agent").items() if k == key}
        return self.parse(AgentSettings, written, "agent")

    def agent_name(self) -> str:
        """Returns the agent's name, to show to the operator."""
        return _for_display(self._table("agent").get("name", AgentSettings().name))

    def model_names(self) -> list[tuple[str, str]]:
        """Returns each model's provider and name, in order of preference, for display."""
        first = self.data.get("model")
        fallbacks = first.get("fallbacks") if isinstance(first, Mapping) else None
        return [
            (_for_display(each.get("provider", "")), _for_display(each.get("name", "")))
            for each in (first, *(fallbacks if isinstance(fallbacks, list | tuple) else ()))
            if isinstance(each, Mapping)
        ]

    def people(self) -> Mapping[str, tuple[Member, ...]]:
        return self.parse(dict[str, tuple[Member, ...]], self.data.get("people", {}), "people")

    def permissions(self) -> tuple[PermissionRule, ...]:
        written = self.data.get("permissions", [])
        return self.parse(tuple[PermissionRule, ...], written, "permissions")

    def send_tools(self) -> tuple[SendToolRule, ...]:
        return self.parse(tuple[SendToolRule, ...], self.data.get("send_tools", []), "send_tools")

    def of_server(self, server_id: str, key: str) -> Any:
        """Returns one key of a server's table as it is written, or None if it is missing."""
        table = self._table("servers").get(server_id)
        return table.get(key) if isinstance(table, Mapping) else None

    def server_ids(self) -> list[str]:
        return list(self._table("servers"))

    def plugin_choice(self) -> PluginChoice:
        tables = self.plugin_tables()
        choice = {key: value for key, value in self._table("plugins").items() if key not in tables}
        return self.parse(PluginChoice, choice, "plugins")

    def plugin_tables(self) -> Mapping[str, Mapping[str, Any]]:
        plugins = self._table("plugins")
        return {name: table for name, table in plugins.items() if isinstance(table, Mapping)}

    def _table(self, key: str) -> Mapping[str, Any]:
        if not isinstance(table := self.data.get(key, {}), Mapping):
            raise self.error(key, f"expected a table, written [{key}]")
        return table


def read_text(path: Path) -> str:
    """Returns the text of a configuration file, whichever line ends and byte order mark it has."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise ConfigError(f"{path}: larger than 1 MiB, so it is not a configuration file")
        utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return re.sub("\r\n?", "\n", raw.decode("utf-16" if utf16 else "utf-8-sig"))
    except OSError as error:
        is_first_use = isinstance(error, FileNotFoundError) and path.suffix == ".toml"
        hint = ". `mcpl-host init` writes one" if is_first_use else ""
        raise ConfigError(f"{path}: {error.strerror}{hint}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None


def _toml(text: str) -> dict[str, Any]:
    """Parses TOML. An error names a stray pasted character, which may be invisible in an editor."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if at := re.search(r"line (\d+), column (\d+)", str(error)):
            found = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1]
            if found == "`" or not found.isascii():
                name = unicodedata.name(found, "character").lower()
                raise ValueError(f"{error}: a stray {name} (U+{ord(found):04X})") from None
        raise


def _for_display(value: object) -> str:
    """Returns a setting as text. It is left as it was written if a variable in it is not set."""
    try:
        return str(_expand(value, ""))
    except Invalid:
        return str(value)


def _expand(value: object, key: str) -> object:
    """Replaces `${NAME}` and `${NAME:-fallback}` in every string but the system prompt."""

    def substitute(found: re.Match[str]) -> str:
        escaped, name, fallback = found.groups()
        if escaped:
            return found[0][1:]
        if "${" in (fallback or ""):
            raise Invalid(f"{key}: a fallback cannot name another variable")
        if fallback is not None:
            return os.environ.get(name) or fallback
        if name not in os.environ:
            raise Invalid(f"{key}: the environment variable {name} is not set")
        return os.environ[name]

    if isinstance(value, Mapping):
        return {name: _expand(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_expand(item, f"{key}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, str) or key == _VERBATIM:
        return value
    if "\0" in value:
        raise Invalid(f"{key}: contains a NUL character")
    return VARIABLE.sub(substitute, value)
