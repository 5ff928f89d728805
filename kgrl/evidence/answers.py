"""A list of answers that can be exported."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from kgrl.evidence.records import Record

if TYPE_CHECKING:
    from kgrl.data.tables import Origin

Answered = TypeVar("Answered", bound=Record)

_DRAWN = 300  # answers on a page


class Answers(list[Answered]):
    """In the order in which they were asked for, or ranked."""

    def __init__(self, answers: Iterable[Answered] = (), origins: Iterable["Origin | None"] = ()) -> None:
        super().__init__(answers)
        self._origins = {id(each): (each, origin) for each, origin in zip(self, origins, strict=False)}

    def to_csv(self) -> str:
        """With each row's number and other cells, if it came from a file, and a `label` column for a reviewer."""
        from kgrl.evidence.sheets import answers_as_csv

        return answers_as_csv(self, [self._origins.get(id(each), (each, None))[1] for each in self])

    def to_html(self, path: str | Path, title: str = "Answers") -> Path:
        """Draw the evidence of the first 300 on one offline page."""
        from kgrl.evidence.pages import write_page

        return write_page(Path(path), "answers", title=title, answers=self[:_DRAWN], total=len(self))
