"""Generates chat messages of about 115 characters, from made-up words that follow Zipf's law."""

import itertools
import random
from functools import cache

RARE = "zephyrine"
LETTERS = "eeeeeetttttaaaaoooiiinnnsssrrhhlldcumfpgwybvk"


@cache
def vocabulary():
    """Returns the words, the most frequent first."""
    rng = random.Random(1)
    made_up = ("".join(rng.choices(LETTERS, k=rng.randint(2, 9))) for _ in range(50_000))
    return ["the", "and", "that", *made_up]


def texts(count):
    """Yields `count` message texts, three of which contain the word `RARE`."""
    rng, words = random.Random(count), vocabulary()
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for number in range(count):
        text = " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(3, 34)))
        yield text.capitalize() + (f" {RARE}" if number in (7, count // 3, count // 2) else "")
