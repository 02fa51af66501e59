"""Made-up chat: words by Zipf's law, about 115 characters to a message."""

import itertools
import random
from functools import cache

RARE = "zephyrine"
LETTERS = "eeeeeetttttaaaaoooiiinnnsssrrhhlldcumfpgwybvk"


@cache
def vocabulary():
    rng = random.Random(1)
    made_up = ("".join(rng.choices(LETTERS, k=rng.randint(2, 9))) for _ in range(50_000))
    return ["the", "and", "that", *made_up]


def texts(count):
    """The rare word is in three of them."""
    rng, words = random.Random(count), vocabulary()
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for number in range(count):
        text = " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(3, 34)))
        yield text.capitalize() + (f" {RARE}" if number in (7, count // 3, count // 2) else "")
