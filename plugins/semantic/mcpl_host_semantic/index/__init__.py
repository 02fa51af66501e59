"""The index: a SQLite file of the passages' vectors, and a copy of the vectors in memory.

Each history entry is cut into passages, and each distinct passage has one vector. Everything here
can be rebuilt from history, so a file that is damaged or in another format is simply replaced.
"""

from mcpl_host_semantic.index.access import Damaged, Index
from mcpl_host_semantic.index.tables import Counts, Progress
from mcpl_host_semantic.selection import Selection

__all__ = ["Counts", "Damaged", "Index", "Progress", "Selection"]
