"""`mcpl-host history import`: reads a file of past messages, and gives them to the host in batches.

Each batch is one call of `Control`, so the host may run, start or stop meanwhile.
"""

import codecs
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from host_core.cli import output
from host_core.cli.group import plugins_for
from host_core.cli.history_lines import read_lines
from host_core.cli.steering import with_control
from host_core.config.reading import Source
from host_core.plugins.catalog import Catalog
from host_core.store import servers
from host_core.store.database import peek
from host_core.values.control import Control
from host_core.values.errors import HostError
from host_core.values.memory import BadRecord, ImportFormat, PastMessage
from host_core.values.parsing import suggestion
from host_core.values.servers import ServerInfo
from host_core.values.text import describe_error, printable

PLAIN = "jsonl"
BATCH = 2000
BATCH_CHARACTERS = 1 << 20
REPORT_EVERY = 100_000
"""With no terminal for a progress bar, a line is printed after this many messages."""


def import_history(
    path: Path,
    file: Path,
    server: str | None,
    format_name: str | None,
    encoding: str | None,
    *,
    as_json: bool,
) -> None:
    source, counts = Source.from_file(path), Counter[str]()
    records = _records(source, file, server, format_name, encoding)
    servers_seen = set[str]()

    async def run(control: Control) -> None:
        with output.progress("Importing") as show:
            for batch in _batches(_good_ones(records, counts)):
                added = await control.import_messages(batch)
                before, done = counts.total(), counts.total() + len(batch)
                counts.update(added=added, known=len(batch) - added)
                servers_seen.update(each.place.server_id for each in batch)
                show(done, None)
                if done // REPORT_EVERY > before // REPORT_EVERY and not sys.stderr.isatty():
                    output.line(f"{done:,} messages so far", stderr=True)

    try:
        with_control(path, run)
    except OSError as error:
        raise HostError(f"cannot read {file}: {error.strerror or error}") from None
    finally:
        for name in sorted(servers_seen - {*source.server_ids()})[:10]:
            output.line(f"Warning: the settings have no server {name!r}.", stderr=True)
        _report(counts, as_json)
    sys.exit(1 if counts["bad"] else 0)


def _report(counts: Counter[str], as_json: bool) -> None:
    if as_json:
        output.json({key: counts[key] for key in ("added", "known", "bad")})
    else:
        output.line(
            f"Messages added: {counts['added']:,}. Stored or forgotten before: "
            f"{counts['known']:,}. Bad records: {counts['bad']:,}."
        )


def _records(
    source: Source, file: Path, server: str | None, name: str | None, encoding: str | None
) -> Iterable[PastMessage | BadRecord]:
    """Picks the format and the server, and returns the file's records, which are read lazily."""
    catalog = plugins_for(source)
    formats = {
        each.name: (plugin, each)
        for plugin, each in catalog.collect("mcpl_import_formats", ImportFormat)
    }
    if name not in (None, PLAIN, *formats):
        raise click.UsageError(
            printable(f"there is no format {name!r}{suggestion(name or '', [PLAIN, *formats])}")
        )
    if server is not None and server not in source.server_ids():
        raise click.UsageError(
            printable(f"there is no server {server!r}{suggestion(server, source.server_ids())}")
        )
    name = name or next(
        (key for key, each in formats.items() if _recognises(catalog, *each, file)), PLAIN
    )
    if name != PLAIN:
        plugin, kind = formats[name]
        return _from_a_plugin(plugin, kind, file, _server_for(catalog, kind, server))
    if not file.is_file():
        raise HostError(f"{file} is not a file, and no enabled plugin recognises it as an export")
    try:
        return read_lines(file, server, encoding and codecs.lookup(encoding).name)
    except LookupError:
        raise click.UsageError(printable(f"there is no encoding {encoding!r}")) from None


def _recognises(catalog: Catalog, plugin: str, kind: ImportFormat, file: Path) -> bool:
    try:
        return kind.recognises(file)
    except Exception as error:
        catalog.report(plugin, "mcpl_import_formats", error)
        return False


def _from_a_plugin(
    plugin: str, kind: ImportFormat, file: Path, server: ServerInfo
) -> Iterator[PastMessage | BadRecord]:
    try:
        yield from kind.read(file, server)
    except Exception as error:
        yield BadRecord(
            "the rest of the file", f"plugin {plugin!r} failed: {describe_error(error)}"
        )


def _server_for(catalog: Catalog, kind: ImportFormat, chosen: str | None) -> ServerInfo:
    """Returns the server that was chosen, or else the only one that can be of a format's family."""
    source = catalog.source
    folder, names = source.data_dir(), source.server_ids()
    known = peek(folder, servers.known) or {}
    families = {
        n: source.of_server(n, "family") or (known[n].family if n in known else None) for n in names
    }
    unknown = [n for n in names if not families[n] and not (n in known and known[n].name)]
    fitting = (
        [n for n in names if families[n] == kind.family]
        or [n for n in unknown if n == kind.family]
        or unknown
    )
    if chosen is None and len(fitting) != 1:
        raise click.UsageError(
            f"this is a {kind.name} export. Say which server it is from, with --server"
        )
    server_id = chosen or fitting[0]
    stored = (channel for channel, _ in peek(folder, servers.last_channels) or ())
    channels = {each.id: each for each in stored if each.server_id == server_id}
    quirks = catalog.quirks_of(kind.family) - set(
        source.of_server(server_id, "disable_quirks") or ()
    )
    return ServerInfo(id=server_id, family=kind.family, quirks=quirks, channels=channels)


def _good_ones(
    records: Iterable[PastMessage | BadRecord], counts: Counter[str]
) -> Iterator[PastMessage]:
    for record in records:
        if isinstance(record, PastMessage):
            yield record
        else:
            counts["bad"] += 1
            output.line(f"{record.where}: {record.problem[:300]}", stderr=True)


def _batches(messages: Iterable[PastMessage]) -> Iterator[list[PastMessage]]:
    batch, size = list[PastMessage](), 0
    for message in messages:
        own = sum(
            len(getattr(b, "text", "") or getattr(b, "data", "") or str(getattr(b, "raw", "")))
            for b in message.content
        )
        if batch and (len(batch) == BATCH or size + own > BATCH_CHARACTERS):
            yield batch
            batch, size = [], 0
        batch.append(message)
        size += own
    if batch:
        yield batch
