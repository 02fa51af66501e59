"""Which ids can be a person's."""

WORLD = "world"


def is_person(id: str) -> bool:
    """The world trims each id as its owner joins, and keeps some for itself and its scripts."""
    is_reserved = id.lower() in (WORLD, "*") or id.lower().startswith("bhv:")
    return id != "" and id == id.strip() and not is_reserved
