"""Judges an image by its bytes, since what a server says of it may be wrong."""

import base64
import re

from host_core import Image, Text

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


def checked(image: Image, max_base64_bytes: int) -> Image | Text:
    """The image under its true type, or a stub that says why it cannot be sent."""
    data = "".join(image.data.split())
    if len(data) > max_base64_bytes:
        return stub("too large")
    try:
        content = base64.b64decode(data, validate=True)
    except ValueError:
        return stub("not valid base64")
    for mime_type, signature in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return Image(mime_type, data)
    return stub("not a PNG, JPEG, GIF or WebP")


def stub(reason: str) -> Text:
    return Text(f"[image left out: {reason}]")
