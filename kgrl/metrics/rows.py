"""Keeps what evaluation has scored until its end."""

from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat


class Rows(Metric):
    """Gathers tensors with one row for each example, from all batches and ranks."""

    def __init__(self, columns: int) -> None:
        super().__init__(compute_with_cache=False, sync_on_compute=False)
        self.names = [f"column_{number}" for number in range(columns)]
        for name in self.names:
            self.add_state(name, [], dist_reduce_fx="cat")

    def update(self, *columns: Tensor) -> None:
        for name, column in zip(self.names, columns, strict=True):
            getattr(self, name).append(column)

    def compute(self) -> list[Tensor]:
        return [dim_zero_cat(getattr(self, name)) for name in self.names]

    def take(self, ranks: int) -> list[Tensor]:
        """Everything so far, which is then forgotten. Call this on each of the Trainer's ranks.

        A Trainer with one rank gathers nothing, even where other processes are waiting for it.
        """
        with self.sync_context(should_sync=ranks > 1):
            columns = Rows.compute(self)  # the instance's own is wrapped, and turns a single row into a scalar
        self.reset()
        return columns
