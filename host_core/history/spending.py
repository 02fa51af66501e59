"""The tokens that each day's requests took."""

from attrs import astuple, fields_dict, frozen

from host_core.history.store import Db
from host_core.values.model import Usage

_COUNTS = tuple(fields_dict(Usage))


@frozen
class Spent:
    """Only rounds have a server, and perhaps a channel: those that woke their turns."""

    day: str
    purpose: str
    server_id: str | None
    channel_id: str | None
    usage: Usage
    label: str = ""


def add(db: Db, day: str, purpose: str, usage: Usage) -> None:
    db.execute(
        "INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
        + ", ".join(f"{name} = {name} + excluded.{name}" for name in _COUNTS),
        (day, purpose, *astuple(usage)),
    )


def on(db: Db, day: str) -> int:
    query = "SELECT total(input_tokens + output_tokens) FROM spending WHERE day = ?"
    return int(db.execute(query, (day,)).fetchone()[0])


def since(db: Db, day: str) -> list[Spent]:
    """By day, newest first: each channel's rounds, the dearest first, and then the rest."""
    sums = ", ".join(f"sum({name})" for name in _COUNTS)
    rows = db.execute(
        f"""
        SELECT substr(time, 1, 10) AS day, 'round', turns.server_id, turns.channel_id, {sums}
        FROM rounds JOIN turns ON turns.id = rounds.turn_id
            CROSS JOIN messages ON messages.id = message_id
        WHERE coalesce(ended, :day) >= :day AND time >= :day GROUP BY 1, 3, 4
        UNION ALL SELECT day, purpose, NULL, NULL, {sums} FROM spending
        WHERE day >= :day AND purpose != 'round' GROUP BY 1, 2
        ORDER BY 1 DESC, 2, 5 DESC
        """,
        {"day": day},
    )
    return [
        Spent(day, purpose, server_id, channel_id, Usage(**dict(zip(_COUNTS, counts, strict=True))))
        for day, purpose, server_id, channel_id, *counts in rows
    ]
