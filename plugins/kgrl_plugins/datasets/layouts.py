"""Folders as other projects lay them out. `--data FOLDER` recognises each by its files."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from kgrl.data.options import FolderOptions
from kgrl.data.text import canonical, error_at, read_text
from kgrl.errors import UserError
from kgrl.extend import Plugin, hookimpl
from kgrl_plugins.datasets.deeppath import read_pairs

if TYPE_CHECKING:
    from kgrl.data.building import Row
    from kgrl.data.dataset import Dataset


class OpenKEOptions(FolderOptions):
    markers = ("train2id.txt", "entity2id.txt", "relation2id.txt")


class WalkerOptions(FolderOptions):
    markers = ("graph.txt", "train.txt")


class DeepPathOptions(FolderOptions):
    markers = ("raw.kb", "tasks")


def openke(options: OpenKEOptions) -> "Dataset":
    """Each file starts with its number of rows. A fact is the numbers of its head, its tail and its relation."""
    from kgrl.data.building import build_dataset

    def rows(name: str, width: int) -> list[tuple[int, list[str]]]:
        text = canonical(read_text(path, options.encoding)) if (path := options.path / name).exists() else ""
        found = [
            (n, line.strip().rsplit(None, width - 1)) for n, line in enumerate(text.split("\n"), 1) if line.strip()
        ]
        found = found[1:] if found and len(found[0][1]) == 1 else found
        for line, cells in found:
            if len(cells) != width:
                raise error_at(path, line, f"{len(cells)} cells, not {width}.")
        return found

    entities, relations = ({n: name for _, (name, n) in rows(f"{kind}2id.txt", 2)} for kind in ("entity", "relation"))
    splits: list[list[Row]] = []
    for name in ("train2id.txt", "valid2id.txt", "test2id.txt"):
        splits.append([])
        for line, (head, tail, relation) in rows(name, 3):
            if not (head in entities and tail in entities and relation in relations):
                raise error_at(options.path / name, line, "these are not the numbers of a head, a tail and a relation.")
            splits[-1].append((entities[head], relations[relation], entities[tail]))
    return build_dataset(*splits, seed=options.split_seed, hold_out=not options.questions)


def walker(options: WalkerOptions) -> "Dataset":
    """`graph.txt` has the facts to walk, with inverses called `_r` or `r_inv`. `train.txt` has those to learn."""
    from kgrl.data.building import build_dataset, hold_out_facts
    from kgrl.data.files import SPLITS, read_facts, split_file
    from kgrl.data.scope import Scope

    files = (split_file(options.path, stems) for stems in (*SPLITS.values(), ["graph"]))
    train, valid, test, graph = (read_facts(file, None, options.encoding) if file else [] for file in files)
    walked = {row[1] for row in graph}
    inverses = {name for relation in walked for name in (f"_{relation}", f"{relation}_inv")}
    train, graph = ([row for row in rows if row[1] not in inverses] for rows in (train, graph))
    data = build_dataset([*train, *graph], valid, test, hold_out=False)
    learnt = sorted({data.relations.numbers[row[1]] for row in (*train, *valid, *test)})
    data = replace(data, scope=Scope(learnt if len(learnt) < len(data.relations) else ()))
    return data if options.questions else hold_out_facts(data, options.split_seed)


def deeppath(options: DeepPathOptions) -> "Dataset":
    """A task's folder is named after its relation, and lists pairs with `:` or `/` turned into `_` or `@`."""
    from kgrl.data.files import read_facts
    from kgrl.data.tasks import build_tasks

    facts = read_facts(options.path / "raw.kb", None, options.encoding)
    relation, entity = _respelling({row[1] for row in facts}), _respelling({n for row in facts for n in row[:3:2]})
    train, test = [], []
    for task in sorted(file.parent for file in options.path.glob("tasks/*/train.pairs")):
        tested = task / ("test.pairs" if (task / "test.pairs").exists() else "sort_test.pairs")
        train += read_pairs(task / "train.pairs", relation(task.name), entity)
        test += read_pairs(tested, relation(task.name), entity)
    if not train:
        raise UserError(f"{options.path} holds no tasks/*/train.pairs.")
    return build_tasks(facts, train, test, seed=options.split_seed)


def _respelling(names: set[str]) -> Callable[[str], str]:
    same = str.maketrans(":/@", "___")
    known = {name.translate(same).lstrip("_"): name for name in sorted(names)}
    return lambda name: name if name in names else known.get(name.translate(same).lstrip("_"), name)


@hookimpl
def kgrl_datasets() -> list[Plugin]:
    return [
        Plugin("openke", "A folder in OpenKE's layout.", openke, OpenKEOptions),
        Plugin("minerva", "A folder in MINERVA's layout.", walker, WalkerOptions),
        Plugin("r2d2", "A folder in R2D2's layout, which is MINERVA's with false facts.", walker, WalkerOptions),
        Plugin("deeppath", "A folder in DeepPath's layout.", deeppath, DeepPathOptions),
    ]
