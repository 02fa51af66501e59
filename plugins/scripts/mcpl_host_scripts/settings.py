"""The settings in `[plugins.scripts]`, and how the model is told that a script exceeded one."""

from typing import Any

from attrs import Attribute, field, frozen


def _limit(default: float, least: float, most: float) -> Any:
    """Returns a field whose value must be from `least` to `most`."""

    def check(settings: object, attribute: "Attribute[float]", value: float) -> None:
        if not least <= value <= most:
            raise ValueError(f"{attribute.name} must be from {least:,} to {most:,}, not {value}")

    return field(default=default, validator=check)


@frozen(kw_only=True)
class Settings:
    """The limits on scripts. The README describes each."""

    timeout_seconds: float = _limit(120, 0.01, 86_400)
    compute_seconds: float = _limit(10, 0.01, 86_400)
    max_memory_mb: int = _limit(128, 8, 65_536)
    max_output_chars: int = _limit(50_000, 1, 10_000_000)
    max_calls: int = _limit(200, 1, 100_000)
    max_code_chars: int = _limit(50_000, 1, 1_000_000)
    max_argument_chars: int = _limit(1_000_000, 2, 10_000_000)
    max_running: int = _limit(16, 1, 256)

    def describe_exceeded(self, name: str) -> str:
        """Returns the clause that tells the model that a script exceeded the named limit."""
        return f"it passed {_WORDING[name].format(getattr(self, name))} (plugins.scripts.{name})"


_WORDING = {
    "timeout_seconds": "the time limit of {:g} s",
    "compute_seconds": "the time limit of {:g} s of computing",
    "max_memory_mb": "the memory limit of {:,} MB",
    "max_output_chars": "the output limit of {:,} characters",
    "max_calls": "the limit of {:,} tool calls",
    "max_code_chars": "the limit of {:,} characters of code",
    "max_argument_chars": "the limit of {:,} characters of arguments",
    "max_running": "the limit of {:,} scripts running at once",
}
