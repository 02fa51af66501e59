"""`init`."""

import os
import shlex
from pathlib import Path

import host_importer
from host_core.cli import printing
from host_core.cli.options import DEFAULT_PATH
from host_core.config import writing
from host_core.config.reading import Source, read_text
from host_core.plugins.catalog import Catalog
from host_core.values.errors import ConfigError, HostError
from host_core.values.text import mended


def init(path: Path, original: Path | None, *, as_json: bool) -> None:
    catalog = Catalog(Source(str(path), path.absolute().parent, {}))
    models = [each.stanza for _, each in catalog.models.values() if each.stanza]
    if original:
        done = _convert(original, catalog.source.folder)
        text = writing.converted(done.tables, done.left, models)
    else:
        done = host_importer.Conversion()
        servers = [each.stanza for _, each in catalog.families.values() if each.stanza]
        text = writing.starter(models, servers)
    _create(path, mended(text))
    if as_json:
        left = [{"setting": setting, "why": why} for setting, why in done.left.items()]
        return printing.json({"path": str(path.absolute()), "not_carried_over": left})
    printing.line(f"Wrote {path}.")
    if done.left:
        printing.table(("Setting", "Why"), done.left.items(), "Not carried over, or not as it was")
    return _advise(path, done, catalog)


def _convert(original: Path, folder: Path) -> host_importer.Conversion:
    if str(original).startswith(("http:/", "https:/")):
        raise ConfigError("--from takes a file. Download the recipe first")
    try:
        return host_importer.convert(original, read_text, folder)
    except host_importer.Unconvertible as error:
        raise ConfigError(str(error)) from None


def _create(path: Path, text: str) -> None:
    """For its owner alone, since it may come to hold keys."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text.encode())
    except OSError as error:
        if os.path.lexists(path) and isinstance(error, FileExistsError):
            problem = f"{path} exists, and init overwrites nothing. Name another with --config"
            raise ConfigError(problem) from None
        raise HostError(f"cannot write {path}: {error.strerror}") from None


def _advise(path: Path, done: host_importer.Conversion, catalog: Catalog) -> None:
    printing.line()
    provider = done.tables.get("model", {}).get("provider")
    if provider and provider not in catalog.models:
        printing.line(f"Install the plugin that provides {provider!r}.")
    elif not provider:
        missing = "" if catalog.models else "install a provider's plugin, and "
        printing.line(f"To choose the model, {missing}look over [model].")
    if any("command" in each for each in done.tables.get("servers", {}).values()):
        printing.line(
            "Servers run in the folder of that file. Each gets its `env` and the likes of PATH, "
            "not the host's whole environment, and no .env file is read."
        )
    if done.tables.get("servers"):
        printing.line("Stop the old host first: some servers take one connection at a time.")
    option = "" if path == DEFAULT_PATH else f" --config {shlex.quote(str(path))}"
    printing.line(f"Next: mcpl-host check{option}, and then mcpl-host chat{option}")
