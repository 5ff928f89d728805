"""The words of a text, whatever its letter case, accents and punctuation."""

import re
import unicodedata
from functools import lru_cache

MASK = "\ue000"
"""A word that stands for a hidden name. It is a private character, so no language uses it."""
BREAK = "\ue001"
"""Parts two texts that are encoded as one. It is no word."""

# In Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, a name need not end at a space: each letter is a word.
_UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_MARKS = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c).startswith("M"))
_ACCENTS = dict.fromkeys(range(0x300, 0x370))
WORD = re.compile(rf"[{MASK}{_UNSPACED}][{_MARKS}]*|[^\W_{_UNSPACED}]+(?:[{_MARKS}]+[^\W_{_UNSPACED}]*)*")


@lru_cache(2**16)
def plain(word: str) -> str:
    """In lower case, and with no accents."""
    return unicodedata.normalize("NFKD", word.casefold()).translate(_ACCENTS)


def words(text: str) -> list[str]:
    return list(map(plain, WORD.findall(text)))
