"""Recognises a file by its first bytes, and decodes base64 as servers write it."""

import re
from base64 import b64decode
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["image", "pdf", "audio"]

_IMAGE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|BM.{4}\0{4}|II\*\0|MM\0\*"
    rb"|.{4}ftyp(?:avi[fs]|hei[cx]|mif1)",
    re.DOTALL,
)

# Each row has a signature, a file extension, a MIME type, and whether the signature alone shows
# that the file is audio. The other signatures also start videos, or files of other kinds.
_AUDIO = (
    (rb"OggS", "ogg", "audio/ogg", True),
    (rb"RIFF.{4}WAVE", "wav", "audio/wav", True),
    (rb"fLaC", "flac", "audio/flac", True),
    (rb"ID3[\2-\4]", "mp3", "audio/mpeg", True),
    (rb".{4}ftypM4A", "m4a", "audio/mp4", True),
    (rb"#!AMR", "amr", "audio/amr", True),
    (rb"FORM.{4}AIF[FC]", "aiff", "audio/aiff", True),
    (rb".{4}ftyp", "m4a", "audio/mp4", False),
    (rb"\x1a\x45\xdf\xa3", "webm", "audio/webm", False),
    (rb"\xff[\xf0\xf1\xf8\xf9]", "aac", "audio/aac", False),
    (rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xfd]", "mp3", "audio/mpeg", False),
)


def kind_of(data: str, declared_type: str) -> Kind | None:
    """Returns the kind of a file in base64. Its first bytes outrank the type that was declared."""
    try:
        start = decode("".join(data[:256].split())[:64])
    except ValueError:
        start = b""
    declared = declared_type.partition(";")[0].strip().lower()
    if _IMAGE.match(start):
        return "image"
    if start.lstrip().startswith(b"%PDF-"):
        return "pdf"
    if declared.startswith("video/"):
        return None
    if any(is_sure and re.match(signature, start, re.DOTALL) for signature, *_, is_sure in _AUDIO):
        return "audio"
    if declared in ("application/pdf", "application/x-pdf"):
        return "pdf"
    if declared.startswith("audio/"):
        return "audio"
    return "image" if declared.startswith("image/") else None


def audio_format(content: bytes) -> tuple[str, str] | None:
    """Returns the file extension and the MIME type of audio, or None if it is not recognised."""
    for signature, extension, mime_type, _ in _AUDIO:
        if re.match(signature, content, re.DOTALL):
            return extension, mime_type
    return None


def decode(data: str) -> bytes:
    """Decodes base64 that may be wrapped, unpadded or URL-safe. Raises `ValueError` otherwise."""
    digits = "".join(data.split()).rstrip("=")
    digits = digits.replace("-", "+").replace("_", "/")
    return b64decode(digits + "=" * (-len(digits) % 4), validate=True)
