"""The data modules of models that learn from facts, and from questions."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from kgrl.data.dataset import Dataset, Split
from kgrl.data.sharding import TrainingStream, evaluation_shard
from kgrl.graph.noise import fold, permutation

_EVALUATION_BATCH = 256


class FactBatch(NamedTuple):
    facts: Tensor  # [batch, 3]
    labels: Tensor  # [batch]
    keys: Tensor  # [batch], the source of each example's noise: see `kgrl.graph.noise`


class QuestionBatch(NamedTuple):
    rows: Tensor  # [batch], of the training questions
    keys: Tensor  # [batch]


class DataModule(LightningDataModule):
    """Feeds examples to a model, sharded over the ranks. `batch_size` is for each device.

    With `valid_rows`, validation during `fit` uses a fixed sample of that size. `validate` uses all rows.
    """

    def __init__(self, stream: TrainingStream[Any], valid_rows: int | None) -> None:
        super().__init__()
        self.stream, self.valid_rows = stream, valid_rows

    def setup(self, stage: str) -> None:
        if self.trainer is not None:
            self.stream.rank, self.stream.ranks = self.trainer.global_rank, self.trainer.world_size

    def train_dataloader(self) -> TrainingStream[Any]:
        return self.stream

    def state_dict(self) -> dict[str, Any]:
        return {"position": self.stream.position}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.stream.position = state_dict["position"]

    def _valid_limit(self) -> int | None:
        return self.valid_rows if self.trainer is not None and self.trainer.state.fn == "fit" else None

    def _shard(self, rows: Tensor) -> list[Tensor]:
        return evaluation_shard(rows, _EVALUATION_BATCH, self.stream.rank, self.stream.ranks)


class FactDataModule(DataModule):
    """An epoch is the training split, or else the `examples` that are given."""

    def __init__(
        self,
        data: Dataset,
        batch_size: int = 64,
        seed: int = 0,
        valid_rows: int | None = None,
        examples: Split | None = None,
    ) -> None:
        examples = data.train if examples is None else examples
        super().__init__(TrainingStream(len(examples.facts), batch_size, seed, self._collate), valid_rows)
        self.data, self.examples = data, examples

    def val_dataloader(self) -> "_Batches":
        return self._evaluate(self.data.valid, self._valid_limit())

    def test_dataloader(self) -> "_Batches":
        return self._evaluate(self.data.test, None)

    def _collate(self, rows: Tensor, keys: Tensor) -> FactBatch:
        return FactBatch(*self.examples.select(rows), keys)

    def _evaluate(self, split: Split, limit: int | None) -> "_Batches":
        rows = torch.arange(len(split.facts))
        if limit is not None and self.data.tasks:  # whole lists of candidates, since they are ranked
            rows = fold(torch.tensor(0), split.facts[:, 0], split.facts[:, 1]).argsort(stable=True)[:limit]
        elif limit is not None:  # half from each class where there are that many, so that neither is missing
            rows = permutation(len(rows), 0)
            rows = torch.cat([rows[split.labels[rows] == label][: limit // 2] for label in (True, False)])
        rows = rows[split.facts[rows, 1].argsort(stable=True)]  # facts of one relation share work
        return _Batches([split.select(batch) for batch in self._shard(rows)])


class QuestionDataModule(DataModule):
    """A batch holds the numbers of questions, so that a model prepares each question once.

    `sizes` counts the training, validation and test questions.
    """

    def __init__(
        self, sizes: tuple[int, int, int], batch_size: int = 64, seed: int = 0, valid_rows: int | None = None
    ) -> None:
        super().__init__(TrainingStream(sizes[0], batch_size, seed, QuestionBatch), valid_rows)
        self.sizes = sizes

    def val_dataloader(self) -> "_Batches":
        return _Batches(self._shard(permutation(self.sizes[1], 0)[: self._valid_limit()]))

    def test_dataloader(self) -> "_Batches":
        return _Batches(self._shard(torch.arange(self.sizes[2])))


class _Batches:
    """Ready-made batches. Lightning would take a plain list for a list of loaders."""

    def __init__(self, batches: Sequence[Split | Tensor]) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Split | Tensor]:
        return iter(self.batches)
