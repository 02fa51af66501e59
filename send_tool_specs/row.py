"""One send tool, and the words of a call to it."""

from collections.abc import Iterable, Mapping

from attrs import field, frozen, validators


def bare_name(name: str) -> str:
    """A tool's name without its server's prefix."""
    return name.rpartition("--")[2]


def _argument_names(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str):
        raise TypeError(f"words lists argument names: write ({names!r},), not {names!r}")
    return tuple(names)


@frozen
class SendTool:
    """A tool whose call carries the agent's words.

    `words` lists the arguments that can hold them. A call of a tool that `silences` is the
    round's speech, so prose for the same place is held. A row with a `family` applies to that
    family's servers; one without applies to any server.
    """

    name: str = field(validator=validators.and_(validators.instance_of(str), validators.min_len(1)))
    words: tuple[str, ...] = field(
        converter=_argument_names,
        validator=[validators.min_len(1), validators.deep_iterable(validators.instance_of(str))],
    )
    silences: bool = field(validator=validators.instance_of(bool))
    family: str | None = None

    def words_of(self, arguments: object) -> str | None:
        """The first listed argument that is present and not null, if it is a non-blank string."""
        if not isinstance(arguments, Mapping):
            return None
        value = arguments.get(self._argument_in(arguments))
        return value if isinstance(value, str) and value.strip() else None

    def with_words(self, arguments: Mapping[str, object], words: str) -> dict[str, object]:
        """The arguments of the same call with other words."""
        return {**arguments, self._argument_in(arguments): words}

    def holds_prose(self, arguments: object) -> bool:
        """A call that carries only files does not: the prose is meant to go with them."""
        return self.silences and self.words_of(arguments) is not None

    def _argument_in(self, arguments: Mapping[str, object]) -> str:
        return next((key for key in self.words if arguments.get(key) is not None), self.words[0])
