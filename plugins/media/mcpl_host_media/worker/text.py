"""Tidies extracted text, so that it can be searched and costs no more tokens than it must."""

import re
import unicodedata

_CONTROLS = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u202a-\u202e\u2066-\u2069]")
_LIGATURES = re.compile("[\ufb00-\ufb06]")


def tidy(text: str) -> str:
    """Removes control characters, blank lines and repeated spaces, and spells out ligatures."""
    text = _CONTROLS.sub("", text)
    text = _LIGATURES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    lines = (" ".join(line.split()) for line in text.splitlines())
    return unicodedata.normalize("NFC", "\n".join(filter(None, lines)))
