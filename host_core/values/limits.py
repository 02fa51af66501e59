"""How much a platform takes at once, and how often."""

from typing import Any, Literal

from attrs import field, frozen, validators

_positive: Any = validators.gt(0)


@frozen
class Pace:
    """At most `count` in any `seconds`: in each channel, or on the whole server."""

    count: int = field(validator=_positive)
    seconds: float = field(validator=_positive)
    per_channel: bool = field(default=False, kw_only=True)


@frozen(kw_only=True)
class Limits:
    """Words of more than `length` units are split, and each part waits for the `pace`."""

    length: int | None = field(default=None, validator=validators.optional(validators.ge(32)))
    unit: Literal["characters", "utf-16", "utf-8"] = field(
        default="characters", validator=validators.in_(("characters", "utf-16", "utf-8"))
    )
    pace: Pace | None = field(
        default=None, validator=validators.optional(validators.instance_of(Pace))
    )

    def size_of(self, text: str) -> int:
        if self.unit == "utf-16":
            return len(text.encode("utf-16-le", "surrogatepass")) // 2
        return len(text.encode(errors="surrogatepass") if self.unit == "utf-8" else text)
