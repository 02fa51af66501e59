"""Which world the agent is in, and in which one each person was last seen."""

import json
import logging
from pathlib import Path
from typing import NamedTuple

from host_core import Destination, ServerInfo

log = logging.getLogger("mcpl_host.eidoverse")

MAX_PEOPLE = 1000


def current_world(server: ServerInfo) -> Destination | None:
    """Travel registers the new world before it removes the old one."""
    newest = next(reversed(list(server.channels.values())), None)
    return newest.destination if newest else None


class Sighting(NamedTuple):
    world: str
    has_left: bool = False


class Whereabouts:
    """One server's people. They are kept in a file, because a restart can itself move the agent."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._people = _load(path)

    def last_seen(self, person: str) -> Sighting | None:
        return self._people.get(person)

    def is_elsewhere(self, person: str, world: Destination) -> bool:
        seen = self.last_seen(person)
        return seen is not None and seen.world != world.channel_id

    def likely_meant(self, name: str) -> str | None:
        """The id that this is a near miss for, unless it is someone's id itself."""
        if name in self._people:
            return None
        wanted = name.removeprefix("@").casefold()
        return next((each for each in self._people if each.casefold() == wanted), None)

    def see(self, person: str, world: str) -> None:
        self._note(person, Sighting(world))

    def see_leave(self, person: str, world: str) -> None:
        """Leaving a world does not bring anyone into it."""
        if (seen := self.last_seen(person)) is None or seen.world == world:
            self._note(person, Sighting(world, has_left=True))

    def _note(self, person: str, sighting: Sighting) -> None:
        has_changed = self._people.pop(person, None) != sighting
        self._people[person] = sighting
        if len(self._people) > MAX_PEOPLE:
            del self._people[next(iter(self._people))]
        if has_changed:
            self._save()

    def _save(self) -> None:
        try:
            (new := self._path.with_suffix(".new")).write_text(json.dumps(self._people))
            new.replace(self._path)
        except OSError as error:
            log.warning("cannot note who is in which world: %s", error)


def _load(path: Path) -> dict[str, Sighting]:
    try:
        return {person: Sighting(*seen) for person, seen in json.loads(path.read_text()).items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        log.warning("cannot read %s, so nobody's world is known: %s", path, error)
        return {}
