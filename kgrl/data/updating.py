"""A newer graph, in the terms of a run that was fitted on an older one."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kgrl.data.dataset import Dataset, Split
from kgrl.data.files import read_graph
from kgrl.data.narrowing import members, read_types
from kgrl.data.options import FileOptions
from kgrl.data.scope import Scope
from kgrl.errors import UserError
from kgrl.graph import Names

_NAMED = 10

log = logging.getLogger(__name__)


def read_newer(source: Path | Any, old: Dataset, options: FileOptions) -> tuple[Dataset, Tensor]:
    """Its facts replace the old ones. Also gives the number that each entity had, or -1.

    `options` are those that the run was fitted with: the file has the same columns, and the same things are avoided.
    """
    new = read_graph(source, options)
    entities = Names("entity", new.entities.ids, old.entities.labels | new.entities.labels)
    known = _numbers(entities, old.entities)
    relation = _numbers(new.relations, old.relations)
    if unknown := [repr(id_) for id_ in new.relations.ids if id_ not in old.relations.numbers]:
        listed = ", ".join(unknown[:_NAMED]) + ", ..." * (len(unknown) > _NAMED)
        if len(unknown) == len(relation):
            raise UserError(f"The run knows none of this graph's relations: {listed}. Are its columns in order?")
        log.warning("The run has not learnt these relations, so their facts are left out: %s.", listed)

    def renumber(split: Split, wanted: Tensor) -> Split:
        facts = torch.stack([split.facts[:, 0], relation[split.facts[:, 1]], split.facts[:, 2]], 1)
        return Split(facts, split.labels).select(torch.isin(facts[:, 1], wanted))

    data = replace(new, entities=entities, relations=old.relations)
    now = _numbers(old.entities, entities).tolist()
    types = {name: [now[each] for each in typed if now[each] >= 0] for name, typed in old.scope.types.items()}
    if old.relations.get(options.types or "") is not None:
        types = read_types(data, renumber(new.train, torch.arange(len(old.relations))), options)
    closed = {*new.scope.closed, *(now[each] for each in old.scope.closed if now[each] >= 0)}
    closed.update(each for name in options.avoid for each in members(data, types, name.removeprefix("type:")) or ())
    settled = [[now[head], asked, now[tail]] for head, asked, tail in old.scope.settled]
    scope = Scope(old.scope.relations, types, sorted(closed), [fact for fact in settled if min(fact) >= 0])

    walked = torch.cat([split.facts[:, 1] for split in old.splits.values()]).unique()  # not those that were avoided
    train, valid, test = (renumber(split, walked) for split in new.splits.values())
    return replace(data, train=train, valid=valid, test=test, scope=scope), known


def _numbers(names: Names, among: Names) -> Tensor:
    return torch.tensor([among.numbers.get(id_, -1) for id_ in names.ids])
