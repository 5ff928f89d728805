"""`kgrl audit`: a model's doubts, placed in the user's own file."""

import logging
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

import torch

from kgrl.data.dataset import Split, look_up, saved_tables
from kgrl.data.files import FACT
from kgrl.data.storing import DAMAGE
from kgrl.data.tables import Origin, Table
from kgrl.errors import UserError
from kgrl.evidence import Answer, Answers, Suspect, Verdict
from kgrl.models.auditing import Auditor
from kgrl.models.checking import FactChecker

log = logging.getLogger(__name__)


def audit(
    model: FactChecker, run: Path, missing: bool, relations: Sequence[str], top: int, reviews: Split, false_share: float
) -> Answers[Verdict]:
    names = model.data.relations
    numbers = [look_up(names, name) for name in ([relations] if isinstance(relations, str) else relations)]
    asked, learnt = model.data.scope.covers(every := torch.arange(len(names))), model.learnt(every)
    numbers = sorted(set(numbers)) or every[learnt].tolist()
    for relation in numbers:
        model.refuse_unless_learnt(relation)
    if not (relations or model.data.tasks) and (rare := [names.label(n) for n in every[asked & ~learnt].tolist()]):
        log.warning("These relations have too few facts to be judged. Is any misspelt? %s", ", ".join(map(repr, rare)))
    auditor = Auditor(model, numbers, reviews, false_share)
    if missing:
        return Answers(auditor.gaps(top))

    doubts, suspects, origins = auditor.doubts(top), list[Verdict](), []
    places = _places(model.data.tables, run, {(each.head, each.relation, each.tail) for each, _ in doubts})
    for verdict, other in doubts:
        file, origin = places.get((verdict.head, verdict.relation, verdict.tail), (None, None))
        likelier = None if other is None else Answer(other.tail, other.tail_label, other.probability, other.evidence)
        judged = {field.name: getattr(verdict, field.name) for field in fields(verdict)}
        suspects.append(Suspect(**judged, file=file, row=origin.row if origin else None, likelier=likelier))
        origins.append(origin)
    return Answers(suspects, origins)


def _places(
    tables: Sequence[Table], run: Path, facts: set[tuple[str, ...]]
) -> dict[tuple[str, ...], tuple[str, Origin]]:
    places: dict[tuple[str, ...], tuple[str, Origin]] = {}
    heads = {head for head, *_ in facts}
    try:
        for table in tables or saved_tables(run / "data"):
            for row in table.columns["head"].map(heads.__contains__, bool).nonzero()[0].tolist():
                if (fact := tuple(table.columns[name][row] for name in FACT)) in facts:
                    cells = {title: column[row] for title, column in table.others.items()}
                    places.setdefault(fact, (table.path.name, Origin(int(table.lines[row]), cells)))
    except DAMAGE as error:
        raise UserError(f"{run / 'data'} is damaged: {error}") from None
    return places
