"""Converts other hosts' settings, for `mcpl-host init --from`. It is private, and knows no host.

It is apart from the kernel because those files name model vendors, which the kernel never does.
"""

from host_importer.documents import convert
from host_importer.fields import Conversion, Unconvertible

__all__ = ["Conversion", "Unconvertible", "convert"]
