"""The words of a text, whatever its letter case, accents and punctuation."""

import re
import unicodedata
from functools import lru_cache

MASK = "\ue000"
"""A word that stands for a hidden name. It is a private character, so no language uses it."""

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # in Chinese and Japanese, each character counts as a word
WORD = re.compile(rf"[{MASK}{_UNSPACED}]|[^\W_{_UNSPACED}]+")


@lru_cache(2**16)
def plain(word: str) -> str:
    """In lower case, and with no accents."""
    return "".join(c for c in unicodedata.normalize("NFKD", word.casefold()) if not unicodedata.combining(c))


def words(text: str) -> list[str]:
    return list(map(plain, WORD.findall(text)))
