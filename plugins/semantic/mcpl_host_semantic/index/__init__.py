"""The vectors, on disk and in memory."""

from mcpl_host_semantic.index.index import Damaged, Index
from mcpl_host_semantic.index.values import Counts, Hit, Progress, Selection

__all__ = ["Counts", "Damaged", "Hit", "Index", "Progress", "Selection"]
