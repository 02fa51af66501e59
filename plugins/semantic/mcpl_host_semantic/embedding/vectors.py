"""The form in which a vector is stored."""

import numpy as np
from numpy.typing import ArrayLike

from mcpl_host_semantic.embedding.embedder import Rejected


def packed(numbers: ArrayLike) -> bytes:
    """Scaled to unit length, so that a dot product is a cosine."""
    vector = np.asarray(numbers, np.float64)
    length = np.linalg.norm(vector)
    if vector.ndim != 1 or not vector.size or not length < np.inf:
        raise Rejected("the model gave something that is not a usable vector")
    return (vector / (length or 1)).astype(np.float32).tobytes()
