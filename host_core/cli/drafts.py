"""`mcpl-host drafts`: lists the open drafts. It only reads, so it works while the host runs.

`status` and `why` show drafts too, in the formats that are defined here.
"""

from collections.abc import Iterable
from pathlib import Path

from attrs import asdict

from host_core.cli import output
from host_core.config.reading import Source
from host_core.store import posts
from host_core.store.database import peek
from host_core.values.speech import Draft


def drafts(path: Path, *, as_json: bool) -> None:
    found = peek(Source.from_file(path).data_dir(), posts.unsettled_drafts) or []
    if as_json:
        output.json_array(map(draft_as_json, found))
    elif found:
        print_drafts(found)
    else:
        output.line("No open drafts.")


def draft_as_json(draft: Draft) -> dict[str, object]:
    return asdict(draft) | {"place": output.place_as_json(draft.place)}


def print_drafts(found: Iterable[Draft], title: str = "") -> None:
    rows = (
        (f"{d.id}\n{d.state}\n{output.timestamp(d.created)}", str(d.place or ""), d.reason, d.text)
        for d in found
    )
    output.table(("Draft", "For", "Why", "Text"), rows, title)
