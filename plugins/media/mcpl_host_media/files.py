"""Finds the file that a content block carries."""

from collections.abc import Mapping

from attrs import field, frozen

from host_core import Attachment, Content, Image
from mcpl_host_media.formats import Kind, kind_of


@frozen
class File:
    """A file that came inside a message. `data` is base64, and `name` may be empty."""

    kind: Kind
    data: str = field(repr=False)
    name: str = ""


def file_in(block: Content) -> File | None:
    """Returns the block's file, if it has the data of an image, a PDF or audio.

    A block that only gives an address has no file, because no address is ever fetched.
    """
    if isinstance(block, Image):
        # Every image block is checked, so that a model is never sent one that is something else.
        return File("pdf" if kind_of(block.data, "") == "pdf" else "image", block.data)
    if not isinstance(block, Attachment) or block.is_withheld:
        return None
    resource = block.raw.get("resource")
    fields = {**block.raw, **(resource if isinstance(resource, Mapping) else {})}
    data = fields.get("blob", fields.get("data"))
    if not isinstance(data, str):
        return None
    declared = fields.get("mimeType")
    if not isinstance(declared, str):
        declared = ""
    kind = kind_of(data, "audio/" if fields.get("type") == "audio" else declared)
    names = (fields.get(key) for key in ("name", "title", "uri"))
    name = next((each for each in names if each and isinstance(each, str)), "")
    return File(kind, data, name) if kind else None
