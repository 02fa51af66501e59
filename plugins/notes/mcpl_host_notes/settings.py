"""The settings in `[plugins.notes]`."""

from attrs import field, frozen, validators

MOST_SHOWN_CHARS = 7_400
"""The space for notes in one text. With its heading, that is within the host's limit of 8,000."""

_WITHIN_A_TEXT = [validators.ge(1), validators.le(MOST_SHOWN_CHARS)]


@frozen(kw_only=True)
class Settings:
    """The limits on notes. By default, two full circles fit in the context together."""

    max_note_chars: int = field(default=300, validator=_WITHIN_A_TEXT)
    max_person_chars: int = field(default=1_200, validator=_WITHIN_A_TEXT)
    max_circle_chars: int = field(default=MOST_SHOWN_CHARS // 2, validator=_WITHIN_A_TEXT)
