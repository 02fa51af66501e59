"""Finds what the model was shown for a message."""

from pathlib import Path

from host_core.context.requests import view_of_stored
from host_core.control.lookup import by_host_id, find_messages, no_such_message, turns_for
from host_core.store import requests, schema, turns, waiting
from host_core.store.database import Db, peek
from host_core.store.requests import StoredRequest
from host_core.values.errors import HostError
from host_core.values.history import message_name
from host_core.values.reports import ContextView

_NO_REQUEST = "no request to the model is on record yet"


def find_context(folder: Path, name: str | None, round: int | None) -> ContextView:
    """Implements `Control.context`."""

    def read(db: Db) -> ContextView | HostError:
        schema.require_readable(db)
        try:
            return view_of_stored(db, _find_request(db, name, round))
        except HostError as error:  # If it were raised, `peek` would blame the store.
            return error

    found = peek(folder, read) or (no_such_message(name) if name else HostError(_NO_REQUEST))
    if isinstance(found, HostError):
        raise found
    return found


def _find_request(db: Db, name: str | None, round: int | None) -> StoredRequest:
    if (first := _first_request_for(db, name) if name else requests.latest(db)) is None:
        raise HostError(_NO_REQUEST)
    if round is None:
        return first
    by_round = {each.round: each for each in requests.of_turn(db, first.turn_id)}
    if round not in by_round:
        last = f"The last on record is round {max(by_round)}"
        raise HostError(f"round {round} of turn {first.turn_id} is not on record. {last}")
    return by_round[round]


def _first_request_for(db: Db, name: str) -> StoredRequest:
    if not (found := find_messages(db, name)):
        if any(each.kind == "summary" for each in by_host_id(db, name)):
            raise HostError(f"{name} is a summary. Read it with `mcpl-host history show {name}`")
        raise no_such_message(name)
    message_id, shown = found[0].id, message_name(found[0].id)
    turn_ids = turns_for(db, message_id)
    for request in (each for turn_id in turn_ids for each in requests.of_turn(db, turn_id)):
        if request.answering >= message_id:
            return request
    if any(turns.last_round(db, each) and not requests.of_turn(db, each) for each in turn_ids):
        cause = "Its turn ran in a version of the host that recorded no requests"
    elif turn_ids:
        cause = "Its turn has not asked the model about it"
    elif waiting.due(db, message_id) is not None:
        cause = "It is still waiting for its turn"
    else:
        cause = "It did not wake the agent"
    raise HostError(f"no request is on record for {shown}. {cause}. See `mcpl-host why {shown}`")
