"""Finds the names of entities in a text."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA

from kgrl.data.questions import BRACKETS
from kgrl.data.words import WORD, plain, words
from kgrl.graph import Names

_QUALIFIER = re.compile(r"(?<=\w)[ _]\([^()]*\)$")  # as in "Hyderabad (India)"
_SHORTEST_TYPO = 4  # letters in the name


class Mention(NamedTuple):
    """`text[start:end]` names the entity."""

    start: int
    end: int
    entity: int
    exact: bool
    """It is spelt just as the graph spells it."""
    typo: bool

    def inside(self, other: "Mention") -> bool:
        return other.start <= self.start and self.end <= other.end and self[:2] != other[:2]


class NameFinder:
    """Matches runs of whole words to ids and labels, by their letters and digits alone.

    A name may also lose a final qualifier in round brackets, or have one letter added, dropped, changed or
    swapped with its neighbour. A run of `common` words is never taken for such a typo.
    """

    def __init__(self, names: Names, common: Collection[str] = ()) -> None:
        self.names, self.common = names, common
        self.bearers: dict[str, dict[int, str]] = {}  # letters -> entity -> its spelling
        for entity, form, spelling in spellings(names):
            self.bearers.setdefault("".join(words(form)), {})[entity] = spelling
        self.bearers.pop("", None)
        self.longest = max(map(len, self.bearers), default=0)

    def find(self, text: str) -> list[Mention]:
        """Every mention, nested ones too, longest first."""
        matches = list(WORD.finditer(text))
        spelt = [plain(match[0]) for match in matches]
        letters, offsets = "".join(spelt), [0, *accumulate(map(len, spelt))]
        runs = [
            (first, last, letters[offsets[first] : offsets[last + 1]])
            for first in range(len(spelt))
            for last in range(first, len(spelt))
            if offsets[last + 1] - offsets[first] <= self.longest + 1
        ]
        found = [run for run in runs if run[2] in self.bearers]
        rare = [place for place, word in enumerate(spelt) if word not in self.common]
        typos = []
        if rare and not any(first <= rare[0] and rare[-1] <= last for first, last, _ in found):
            typos = [
                (first, last, name)
                for first, last, run in runs
                if any(first <= place <= last for place in rare)
                for name in self._one_typo_from(run)
                if not any(a <= last and first <= b and len(other) >= len(name) for a, b, other in found)
            ]
        mentions = {
            _place(text, matches[first].start(), matches[last].end(), entity, spelling, typo)
            for typo, listed in ((False, found), (True, typos))
            for first, last, name in listed
            for entity, spelling in self.bearers[name].items()
        }
        return sorted(mentions, key=lambda m: (m.start - m.end, m.typo, not m.exact, m))

    def whole(self, text: str, mentions: list[Mention]) -> list[Mention]:
        """Without those that look like part of an unknown name: `Alice` in `Alice Cooper` or in `[alice cooper]`."""
        matches = list(WORD.finditer(text))[1:]  # the first word has a capital anyway
        strangers = [
            match.span()
            for match in matches
            if match[0].istitle()
            and plain(match[0]) not in self.common
            and not any(each.start <= match.start() < each.end for each in mentions)
        ]
        if strangers and any(match[0].islower() for match in matches):
            for start, end in strangers:
                mentions = [m for m in mentions if " " not in (text[m.end : start], text[end : m.start])]
        for match in BRACKETS.finditer(text):
            inside = [each for each in mentions if match.start() < each.start and each.end < match.end()]
            if filling := [each for each in inside if words(text[each.start : each.end]) == words(match[1])]:
                return filling
            mentions = [each for each in mentions if each not in inside]
        return mentions

    def nearest(self, text: str, count: int = 3) -> list[int]:
        """The entities whose names are most like the words of the text that are not common."""
        spelt = words(text)
        rare = [place for place, word in enumerate(spelt) if word not in self.common] or [0, len(spelt)]
        best = process.extract("".join(spelt[rare[0] : rare[-1] + 1]), self._letters, scorer=fuzz.ratio, limit=count)
        return list(dict.fromkeys(entity for name, *_ in best for entity in self.bearers[name]))[:count]

    def _one_typo_from(self, run: str) -> Iterator[str]:
        """A typo leaves one of a name's two ends whole. A different number is another name, and no typo."""
        for length in range(max(len(run) - 1, _SHORTEST_TYPO), len(run) + 2):
            for end in _ends(run, length):
                for name in self._by_end.get(end, ()):
                    if OSA.distance(run, name, score_cutoff=1) == 1 and _digits(run) == _digits(name):
                        yield name

    @cached_property
    def _letters(self) -> list[str]:
        return list(self.bearers)

    @cached_property
    def _by_end(self) -> dict[tuple[int, str], list[str]]:
        names: dict[tuple[int, str], list[str]] = {}
        for name in self.bearers:
            for end in _ends(name, len(name)):
                names.setdefault(end, []).append(name)
        return names


def spellings(names: Names) -> Iterator[tuple[int, str, str]]:
    """Each entity with a form of its id or label, whole or with no final qualifier, and then that id or label."""
    for id_, spelling in [*zip(names.ids, names.ids, strict=True), *names.labels.items()]:
        for form in {spelling, _QUALIFIER.sub("", spelling)}:
            yield names.numbers[id_], form, spelling


def _ends(letters: str, length: int) -> tuple[tuple[int, str], tuple[int, str]]:
    """The two ends that a name of this length would have. A letter lies between them, so no swap touches both."""
    half = (length - 1) // 2
    return (length, letters[:half]), (-length, letters[-half:])


def _digits(letters: str) -> list[str]:
    return re.findall(r"\d", letters)


def _place(text: str, start: int, end: int, entity: int, spelling: str, typo: bool) -> Mention:
    """An exact mention takes in the punctuation of its name, which tells `C++` from `C`."""
    at = -1 if typo else text.find(spelling, max(0, end - len(spelling)), start + len(spelling))
    return Mention(start, end, entity, False, typo) if at < 0 else Mention(at, at + len(spelling), entity, True, False)
