"""`backup`."""

import time
from pathlib import Path

from host_core.cli import printing
from host_core.config.reading import Source
from host_core.history.backup import copy


def backup(config: Path, written: str, *, as_json: bool) -> None:
    folder, target = Source.from_file(config).data_dir(), Path(written)
    if target.is_dir() or written.endswith("/"):
        target /= time.strftime("history-%Y%m%dT%H%M%SZ.sqlite3", time.gmtime())
    with printing.progress("Copying") as progress:
        copy(folder, target, progress)
    size = target.stat().st_size
    if as_json:
        printing.json({"path": str(target.absolute()), "bytes": size})
    else:
        printing.line(f"Copied the store to {target} ({size / 1e6:,.1f} MB).")
