"""The data module of models that learn from facts."""

from collections.abc import Iterator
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


class FactDataModule(LightningDataModule):
    """Feeds a dataset's facts to a model, sharded over the ranks. `batch_size` is for each device.

    With `valid_rows`, validation during `fit` uses a fixed sample of that size. `validate` uses all rows.
    An epoch is the training split, or else the `examples` that are given.
    """

    def __init__(
        self,
        data: Dataset,
        batch_size: int = 64,
        seed: int = 0,
        valid_rows: int | None = None,
        examples: Split | None = None,
    ) -> None:
        super().__init__()
        self.data = data
        self.valid_rows = valid_rows
        self.examples = data.train if examples is None else examples
        self.stream = TrainingStream(len(self.examples.facts), batch_size, seed, self._collate)

    def setup(self, stage: str) -> None:
        if self.trainer is not None:
            self.stream.rank, self.stream.ranks = self.trainer.global_rank, self.trainer.world_size

    def train_dataloader(self) -> TrainingStream[FactBatch]:
        return self.stream

    def val_dataloader(self) -> "_Batches":
        fitting = self.trainer is not None and self.trainer.state.fn == "fit"
        return self._evaluate(self.data.valid, self.valid_rows if fitting else None)

    def test_dataloader(self) -> "_Batches":
        return self._evaluate(self.data.test, None)

    def state_dict(self) -> dict[str, Any]:
        return {"position": self.stream.position}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.stream.position = state_dict["position"]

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
        shard = evaluation_shard(rows, _EVALUATION_BATCH, self.stream.rank, self.stream.ranks)
        return _Batches([split.select(batch) for batch in shard])


class _Batches:
    """Ready-made batches. Lightning would take a plain list for a list of loaders."""

    def __init__(self, batches: list[Split]) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Split]:
        return iter(self.batches)
