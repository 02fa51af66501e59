"""The tokens that each day's requests took."""

from attrs import astuple, fields_dict

from host_core.history.store import Db
from host_core.values.model import Usage


def add(db: Db, day: str, purpose: str, usage: Usage) -> None:
    db.execute(
        "INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
        + ", ".join(f"{name} = {name} + excluded.{name}" for name in fields_dict(Usage)),
        (day, purpose, *astuple(usage)),
    )


def on(db: Db, day: str) -> int:
    query = "SELECT total(input_tokens + output_tokens) FROM spending WHERE day = ?"
    return int(db.execute(query, (day,)).fetchone()[0])
