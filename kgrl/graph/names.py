"""From the names in a user's file to numbers, and back."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import count, groupby

from kgrl.errors import UserError, unknown


class Names:
    """The entities or the relations of a graph, numbered in sorted order so that line order never matters.

    An id is the identity, exactly as the file spells it. A label is a readable name, and need not be unique.
    """

    def __init__(self, kind: str, ids: Iterable[str], labels: Mapping[str, str] | None = None) -> None:
        self.kind = kind
        self.ids = [id_ for id_, _ in groupby(sorted(ids))]
        self.labels = {id_: labels[id_] for id_ in self.ids if id_ in labels} if labels else {}

    @cached_property
    def numbers(self) -> dict[str, int]:
        return dict(zip(self.ids, count()))

    def __len__(self) -> int:
        return len(self.ids)

    def label(self, number: int) -> str:
        return self.labels.get(self.ids[number], self.ids[number])

    def called(self, label: str) -> list[str]:
        """The ids that have this label."""
        return self._ids_by_label.get(label, [])

    def get(self, name: str) -> int | None:
        """As `find`, but with no number where that raises an error."""
        ids = [name] if name in self.numbers else self.called(name)
        return self.numbers[ids[0]] if len(ids) == 1 else None

    def find(self, name: str) -> int:
        """The number of an id or, failing that, of a label."""
        if (number := self.get(name)) is not None:
            return number
        if ids := self.called(name):
            raise UserError(f"More than one {self.kind} is called {name!r}. Use an id: {', '.join(ids)}.")
        raise unknown(self.kind, name, [*self.ids, *self._ids_by_label])

    @cached_property
    def _ids_by_label(self) -> dict[str, list[str]]:
        ids: dict[str, list[str]] = {}
        for id_, label in self.labels.items():
            ids.setdefault(label, []).append(id_)
        return ids
