"""The tables of what has been spent: tokens and money by day, and turns by person."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from attrs import astuple, fields_dict, frozen

from host_core.clock import HOUR_SECONDS
from host_core.store import schema
from host_core.store.database import Db
from host_core.values.model import Usage
from host_core.values.places import Destination, Place
from host_core.values.reports import Cost
from host_core.values.turns import Person

_COUNTS = tuple(fields_dict(Usage))

_Grouping: TypeAlias = Literal["day", "room", "person", "model"]
_GROUPINGS: dict[_Grouping, str] = {
    "day": "day",
    "room": "server_id, channel_id",
    "person": "person_server_id, person",
    "model": "model",
}


@frozen
class Spent:
    """Tokens spent on one day for one purpose.

    Only rounds have a server and a channel, which are those that woke their turns.
    """

    day: str
    purpose: str
    server_id: str | None
    channel_id: str | None
    usage: Usage


def add_usage(db: Db, day: str, purpose: str, usage: Usage) -> None:
    db.execute(
        "INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (day, purpose) DO UPDATE SET "
        + ", ".join(f"{name} = {name} + excluded.{name}" for name in _COUNTS),
        (day, purpose, *astuple(usage)),
    )


def tokens_on(db: Db, day: str) -> int:
    query = "SELECT total(input_tokens + output_tokens) FROM spending WHERE day = ?"
    return int(db.execute(query, (day,)).fetchone()[0])


def usage_since(db: Db, day: str) -> list[Spent]:
    """Returns usage from a day onwards, the newest day first.

    Within a day, each channel's rounds come first, the most costly at the top, and then the other
    purposes.
    """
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


def add_cost(
    db: Db,
    day: str,
    model: str,
    place: Place | None,
    people: Sequence[Person],
    usage: Usage,
    cost: float | None,
) -> None:
    """Records one request, in equal shares for the people who asked for it."""
    room = astuple(place.destination) if place else ("", "")
    payers = [astuple(each) for each in people] or [("", "", "")]
    amounts = usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, cost
    shares = [None if each is None else each / len(payers) for each in amounts]
    db.executemany(
        "INSERT INTO costs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (day, model, server_id, channel_id, person_server_id, person) DO UPDATE SET "
        "name = excluded.name, cost = coalesce(cost + excluded.cost, cost, excluded.cost), "
        + ", ".join(f"{name} = {name} + excluded.{name}" for name in _COUNTS[:3]),
        [(day, model, *room, *payer, *shares) for payer in payers],
    )


def cost_on(db: Db, day: str) -> float:
    return float(db.execute("SELECT total(cost) FROM costs WHERE day = ?", (day,)).fetchone()[0])


def costs_since(db: Db, day: str) -> Iterator[Cost]:
    """Yields the totals from a day onwards: the newest day first, and then the most costly."""
    sums = ", ".join(f"total({name}) AS all_{name}" for name in _COUNTS[:3])
    for by, columns in _GROUPINGS.items() if schema.has_table(db, "costs") else ():
        order = "day DESC" if by == "day" else "all_cost DESC, all_input_tokens DESC"
        # With `max`, the other columns come from the latest day, so a person has their latest name.
        query = f"SELECT *, max(day), {sums}, sum(cost) AS all_cost FROM costs WHERE day >= ?"
        for row in db.execute(f"{query} GROUP BY {columns} ORDER BY {order}", (day,)):
            room = Place(Destination(row["server_id"], row["channel_id"]))
            person = Person(row["person_server_id"], row["person"], row["name"])
            names = {"room": room.channel_id, "person": person.name or person.id}
            yield Cost(
                by=by,
                name=names[by] if by in names else row[by],
                place=room if by == "room" and room.server_id else None,
                person=person if by == "person" and person.id else None,
                **{name: round(row[f"all_{name}"]) for name in _COUNTS[:3]},
                cost=row["all_cost"] and round(row["all_cost"], 9),
            )


def count_turn(db: Db, turn_id: int, people: Sequence[Person]) -> None:
    """Records that these people woke or joined a turn, and forgets what is over an hour old."""
    db.execute("DELETE FROM turns_by_person WHERE time <= ?", (db.now() - HOUR_SECONDS,))
    rows = [(each.server_id, each.id, turn_id, db.now()) for each in people]
    db.executemany("INSERT OR IGNORE INTO turns_by_person VALUES (?, ?, ?, ?)", rows)


def turns_in_the_last_hour(db: Db, person: Person) -> int:
    query = "SELECT count(*) FROM turns_by_person WHERE server_id = ? AND person = ? AND time > ?"
    return int(
        db.execute(query, (person.server_id, person.id, db.now() - HOUR_SECONDS)).fetchone()[0]
    )
