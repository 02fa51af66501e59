"""Works out the groups that a person is in."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from host_core.config import CurrentConfig
from host_core.plugins.catalog import Catalog
from host_core.values.access import OWNER
from host_core.values.turns import Person, Waker

_EVERYONE = "*"


class People:
    """The groups of `[people]` as the settings now have them, and the owners of local channels."""

    def __init__(self, current: CurrentConfig, catalog: Catalog) -> None:
        self._current = current
        channels = (channel for _, channel in catalog.channels.values())
        self._local_owners = [Person(each.name, each.author) for each in channels if each.is_owner]
        self._indexed: object = None
        self._index: dict[Person, set[str]] = {}

    def groups_of(self, waker: Waker) -> frozenset[str]:
        """Returns someone's groups. The operator is an owner, and the unverified are in none."""
        if not isinstance(waker, Person):
            return frozenset([OWNER] if waker == "operator" else [])
        index, everyone = self._groups_by_person, Person(waker.server_id, _EVERYONE)
        return frozenset((*index.get(waker, ()), *index.get(everyone, ())))

    def is_owner(self, waker: Waker) -> bool:
        return OWNER in self.groups_of(waker)

    def has_an_owner(self, wakers: Iterable[Waker]) -> bool:
        return any(map(self.is_owner, wakers))

    def non_owners(self, wakers: Iterable[Waker]) -> list[Waker]:
        return [each for each in wakers if not self.is_owner(each)]

    @property
    def owners(self) -> list[Person]:
        return [person for person, groups in self._groups_by_person.items() if OWNER in groups]

    @property
    def _groups_by_person(self) -> Mapping[Person, set[str]]:
        if (people := self._current.config.people) is not self._indexed:
            index = defaultdict(set, {each: {OWNER} for each in self._local_owners})
            for group, members in people.items():
                for person in (Person(m.server, author) for m in members for author in m.author):
                    index[person].add(group)
            self._indexed, self._index = people, dict(index)
        return self._index


def describe(waker: Waker, *, with_name: bool = False) -> str:
    if not isinstance(waker, Person):
        return "the operator" if waker == "operator" else "an unverified author"
    name = f" (named {waker.name[:40]!r})" if with_name and waker.name else ""
    return f"{waker.id!r:.80}{name} on server {waker.server_id!r}"
