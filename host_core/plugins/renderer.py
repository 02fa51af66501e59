"""Asks `mcpl_render`, from any thread, and tells when its answers may have changed."""

import asyncio
import hashlib
import inspect
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from host_core.plugins.catalog import Catalog
from host_core.plugins.manager import Implementation
from host_core.values.content import Block
from host_core.values.history import Purpose
from host_core.values.text import mended


class Renderer:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._implementations = catalog.manager.implementations("mcpl_render")
        self._loop = asyncio.get_running_loop()
        self._reported: set[tuple[str, type]] = set()
        identities = ascii([self._identity(each) for each in self._implementations])
        self.fingerprint = hashlib.sha256(identities.encode()).hexdigest()[:16]

    @property
    def rows_fingerprint(self) -> str:
        return self._catalog.send_tools.fingerprint

    def render(self, blocks: Iterable[Block], purpose: Purpose) -> str:
        forms = filter(None, (self._form(block, purpose) for block in blocks))
        text = (" " if purpose == "search" else "\n").join(forms)
        return mended(text.strip())

    def _form(self, block: Block, purpose: Purpose) -> str:
        arguments = {"block": block, "purpose": purpose}
        for each in self._implementations:
            try:
                form: str | None = self._catalog.manager.ask(each, _is_text, arguments)
                if form is not None:
                    return form
            except Exception as error:
                self._report(each, error)
        return ""

    def _report(self, failed: Implementation, error: Exception) -> None:
        """Once for each kind of error: it may well be raised for a million blocks."""
        if (kind := (failed.plugin, type(error))) not in self._reported:
            self._reported.add(kind)
            report = self._catalog.manager.report
            self._loop.call_soon_threadsafe(report, failed.plugin, failed.hook, error)

    def _identity(self, each: Implementation) -> object:
        """Its file counts too, since a plugin that is being written keeps its version."""
        [version] = (p.version for p in self._catalog.manager.plugins if p.name == each.plugin)
        function, source = inspect.unwrap(each.function), b""
        with suppress(AttributeError, OSError):
            source = b"%d" % function.__code__.co_firstlineno
            source += Path(function.__code__.co_filename).read_bytes()
        return each.plugin, version, source, self._catalog.source.plugin_tables().get(each.plugin)


def _is_text(answer: object) -> bool:
    return isinstance(answer, str)
