"""Tracks which world the agent is in, and in which world each person was last seen.

Each world is one channel. A whisper reaches only someone in the agent's world, but the server can
report it as sent either way, so the plugin has to know where people are.
"""

import json
import logging
from pathlib import Path
from typing import NamedTuple

from host_core import Destination, ServerInfo

log = logging.getLogger("mcpl_host.eidoverse")

# The author id of the messages that the world itself sends.
WORLD = "world"
MAX_PEOPLE = 1000


def is_person(id: str) -> bool:
    """Returns whether an id could belong to a person.

    The world trims whitespace from the id of everyone who joins, and reserves some ids for itself
    and its scripts.
    """
    is_reserved = id.lower() in (WORLD, "*") or id.lower().startswith("bhv:")
    return id != "" and id == id.strip() and not is_reserved


def current_world(server: ServerInfo) -> Destination | None:
    """Returns the world that the agent is in, which is the channel that was registered last.

    During travel there are briefly two, because the server registers the new world before it
    removes the old one.
    """
    newest = next(reversed(list(server.channels.values())), None)
    return newest.destination if newest else None


class Sighting(NamedTuple):
    """The channel id of the world where a person was last seen, and whether they then left it."""

    world: str
    has_left: bool = False


class PeopleTracker:
    """The latest sighting of each of the `MAX_PEOPLE` people most recently seen on one server.

    The sightings are saved in a file, because a restart can itself move the agent to another world.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._new_path = path, path.with_suffix(".new")
        self._people = _load(path)

    def last_seen(self, person: str) -> Sighting | None:
        return self._people.get(person)

    def is_elsewhere(self, person: str, world: Destination) -> bool:
        """Returns whether the person was last seen in another world, or False if never seen."""
        seen = self.last_seen(person)
        return seen is not None and seen.world != world.channel_id

    def likely_meant(self, name: str) -> str | None:
        """Returns the known id that differs from `name` only by case or a leading `@`.

        The result is None if `name` is itself a known id.
        """
        if name in self._people:
            return None
        wanted = name.removeprefix("@").casefold()
        return next((each for each in self._people if each.casefold() == wanted), None)

    def mark_present(self, person: str, world: str) -> None:
        self._record(person, Sighting(world))

    def mark_left(self, person: str, world: str) -> None:
        """Records that a person left a world, unless they were last seen in a different one."""
        if (seen := self.last_seen(person)) is None or seen.world == world:
            self._record(person, Sighting(world, has_left=True))

    def forget(self, person: str | None, world: str | None) -> None:
        """Removes the sightings of a person in a world. None stands for anyone, or for any world.

        Raises `OSError` if the file cannot be written, so that the host tries again.
        """
        self._people = {
            id: seen
            for id, seen in self._people.items()
            if person not in (None, id) or world not in (None, seen.world)
        }
        if self._path.exists() or self._new_path.exists():
            self._save()

    def _record(self, person: str, sighting: Sighting) -> None:
        # Removing and inserting again keeps the dict in order from least to most recently seen.
        has_changed = self._people.pop(person, None) != sighting
        self._people[person] = sighting
        if len(self._people) > MAX_PEOPLE:
            del self._people[next(iter(self._people))]
        if has_changed:
            try:
                self._save()
            except OSError as error:
                log.warning("cannot note who is in which world: %s", error)

    def _save(self) -> None:
        self._new_path.touch(0o600)
        self._new_path.chmod(0o600)  # The umask, or a file left by a crash, can give another mode.
        self._new_path.write_text(json.dumps(self._people))
        self._new_path.replace(self._path)


def _load(path: Path) -> dict[str, Sighting]:
    """Reads the saved sightings. A missing or unreadable file counts as empty."""
    try:
        return {person: Sighting(*seen) for person, seen in json.loads(path.read_text()).items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        log.warning("cannot read %s, so nobody's world is known: %s", path, error)
        return {}
