"""`mcpl-host backup`: makes a consistent copy of the store, even while the host runs."""

from pathlib import Path

from host_core.cli import output
from host_core.clock import SYSTEM_CLOCK
from host_core.config.reading import Source
from host_core.store.backup import copy


def backup(config: Path, target_name: str, *, as_json: bool) -> None:
    """Copies the store to a new file, or into a folder under a name that gives the time.

    `target_name` is a string because a `Path` would drop the final slash that marks a new folder.
    """
    folder, target = Source.from_file(config).data_dir(), Path(target_name)
    if target.is_dir() or target_name.endswith("/"):
        target /= SYSTEM_CLOCK.utc().strftime("history-%Y%m%dT%H%M%SZ.sqlite3")
    with output.progress("Copying") as progress:
        copy(folder, target, progress)
    size = target.stat().st_size
    if as_json:
        output.json({"path": str(target.absolute()), "bytes": size})
    else:
        output.line(f"Copied the store to {target} ({size / 1e6:,.1f} MB).")
