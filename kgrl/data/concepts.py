"""Finds the concepts of a graph in English text, by their words and lemmas."""

import re
from functools import lru_cache
from typing import NamedTuple

from simplemma import lemmatize

from kgrl.data.mentions import spellings
from kgrl.data.words import WORD, plain, words
from kgrl.graph import Names

STOP_WORDS = frozenset(
    words("""
    a an the this that these those some any each every all both either neither such other another own same
    i me my myself we us our ours ourselves you your yours yourself yourselves he him his himself she her hers herself
    it its itself they them their theirs themselves one someone something somebody anyone anything
    what which who whom whose when where why how
    am is are was were be been being have has had having do does did doing
    will would shall should can could may might must cannot
    of at by for with about against between into through during before after above below to from up down in out on off
    over under onto upon within without and but if or because as until while than so nor then once here there
    no not never only too very just also again further more most few much many now likely
    s t d ll m re ve don doesn didn isn aren wasn weren hasn haven hadn wouldn couldn shouldn
    """)
)
_SKIPPED = frozenset(words("a an the my your his her its our their some"))  # "riding a bike" is riding_bike
_NEGATION = re.compile(r"(?:\b(?:not|no|never|without|cannot|nor|neither)|n['\u2019]t)\b(?:\s+\w+){1,4}", re.IGNORECASE)
_FORMS = 3  # concepts for one run of words


class Concept(NamedTuple):
    """An entity that a text mentions, and how."""

    entity: int
    literal: bool
    """Its words are the text's own, and not other forms of them."""
    nested: bool
    """It is part of a longer mention."""
    negated: bool
    """It follows "not" or the like, within four words and with no punctuation between."""
    whole: bool
    """It is all of the text, but for stop words."""


class ConceptFinder:
    def __init__(self, names: Names) -> None:
        self.named: dict[str, list[tuple[str, int]]] = {}  # lemmas -> the words and the number of each concept
        self.longest = 0
        for number, form, _ in spellings(names):
            spelt = _telling(words(form))
            self.named.setdefault(" ".join(map(_lemma, spelt)), []).append((" ".join(spelt), number))
            self.longest = max(self.longest, 2 * len(spelt))

    def find(self, text: str) -> list[Concept]:
        """Each concept once, nested ones too, longest first. Only the whole text may start one with a stop word."""
        matches = list(WORD.finditer(text))
        spelt, shouts = [plain(match[0]) for match in matches], text.isupper()
        acronyms = {n for n, match in enumerate(matches) if len(match[0]) > 1 and match[0].isupper() and not shouts}
        content = [n for n, word in enumerate(spelt) if word not in STOP_WORDS or n in acronyms]
        denied = [match.span() for match in _NEGATION.finditer(text)]
        spans = {range(n, end) for n in content for end in range(n + 1, min(n + self.longest, len(spelt)) + 1)}
        found: dict[int, Concept] = {}
        named_spans: list[range] = []
        for span in sorted(spans | {range(len(spelt))} if spelt else (), key=lambda span: (-len(span), span.start)):
            told = _telling(spelt[span.start : span.stop])
            if not (named := self.named.get(" ".join(map(_lemma, told)))):
                continue
            run, whole = " ".join(told), all(place in span for place in content)
            nested = any(span[0] in longer and span[-1] in longer for longer in named_spans)
            negated = any(start < matches[span.start].start() < end for start, end in denied)
            named_spans.append(span)
            for name, entity in sorted(set(named), key=lambda each: (each[0] != run, len(each[0]), each[1]))[:_FORMS]:
                found.setdefault(entity, Concept(entity, name == run, nested, negated, whole))
        return list(found.values())


def _telling(spelt: list[str]) -> list[str]:
    return [word for word in spelt[:-1] if word not in _SKIPPED] + spelt[-1:]  # the last stays, as in "vitamin A"


@lru_cache(2**18)
def _lemma(word: str) -> str:
    return word if word in STOP_WORDS or not word else plain(lemmatize(word, "en"))
