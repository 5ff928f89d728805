"""Operations on ragged rows that lie end to end in one flat tensor."""

import warnings
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", UserWarning, __name__)

_DENSE_WASTE = 3  # scoring a whole table is fastest while it is at most this many times what is needed
_TABLE_WASTE = 32


class Segments(NamedTuple):
    """Row `i` owns the flat items `ptr[i]:ptr[i + 1]`."""

    ptr: Tensor  # [rows + 1]
    row: Tensor  # [items], the row of each item

    @classmethod
    def of(cls, sizes: Tensor) -> Self:
        return cls(ptr_of(sizes), torch.repeat_interleave(sizes))

    @classmethod
    def spanning(cls, ptr: Tensor, rows: Tensor) -> tuple[Self, Tensor]:
        """The ranges `ptr[row]:ptr[row + 1]`, laid end to end, and the numbers in them."""
        first = ptr.index_select(0, rows)
        ranges = cls.of(ptr[1:].index_select(0, rows) - first)
        return ranges, ranges.count_from(first)

    def spread(self, values: Tensor) -> Tensor:
        """Each row's value, once for each of its items: [rows] -> [items]."""
        return values.index_select(0, self.row)

    def count_from(self, first: Tensor) -> Tensor:
        """`first, first + 1, ...` along each row: [rows] -> [items]."""
        return self.spread(first - self.ptr[:-1]).add_(torch.arange(len(self.row), device=first.device))

    def sum(self, values: Tensor) -> Tensor:
        """[items] -> [rows]."""
        return torch.segment_reduce(values, "sum", offsets=self.ptr, unsafe=True)

    def log_softmax(self, scores: Tensor) -> Tensor:
        """[items] -> [items], normalised within each row."""
        scores = self._below_max(scores)
        return scores - self.spread(self.sum(scores.exp()).log())

    @torch.no_grad()
    def sample(self, scores: Tensor, rows: Tensor, noise: Tensor) -> Tensor:
        """Draw a flat item from the softmax of each of `rows`, which may repeat. No row may be empty.

        `noise` holds one uniform number for each draw, which is looked up in the row's cumulative weights.
        """
        cumulative = self._below_max(scores).exp_().double().cumsum_(0)
        last = self.ptr[1:] - 1
        bounds = F.pad(cumulative[last], (1, 0))
        point = torch.lerp(bounds[rows], bounds[rows + 1], noise)
        return torch.searchsorted(cumulative, point, right=True).minimum(last[rows])

    def dot(self, queries: Tensor, table: Tensor, index: Tensor) -> Tensor:
        """`(queries[self.row] * table[index]).sum(1)`, where it can, without gathering a vector for each item."""
        queries = queries.to(table.dtype)
        with torch.autocast(table.device.type, enabled=False):
            if len(queries) * len(table) <= _DENSE_WASTE * len(index):
                return (queries @ table.T).view(-1).index_select(0, index.add(self.row, alpha=len(table)))
            if table.is_cpu:  # a row may repeat an index, which only the CPU's sparse kernel is known to accept
                return _SampledDot.apply(queries, table, index, self.ptr, self.row)
            return (queries[self.row] * table[index]).sum(1)

    def _below_max(self, scores: Tensor) -> Tensor:
        largest = torch.segment_reduce(scores.detach(), "max", offsets=self.ptr, unsafe=True)
        return self.spread(-largest).add_(scores)


def log_sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """The log of the sum of `exp(values)` in each group, in any order: minus infinity for an empty one."""
    top = values.new_full((groups,), -torch.inf).scatter_reduce_(0, group, values.detach(), "amax")
    total = values.new_zeros(groups).index_add(0, group, (values - top.index_select(0, group)).exp())
    return total.clamp(min=0.5).log() + top  # a group's largest value alone gives 1


def first_best(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """The place of the first largest value in each group."""
    top = values.new_full((groups,), -torch.inf).scatter_reduce_(0, group, values, "amax")
    best = (values >= top.index_select(0, group)).nonzero()[:, 0]
    return best.new_zeros(groups).scatter_reduce_(0, group[best], best, "amin", include_self=False)


def ranks(values: Tensor, group: Tensor) -> Tensor:
    """How many values of its group come before each, from the largest down."""
    order = values.argsort(descending=True, stable=True)
    group, by_group = group[order].sort(stable=True)
    places = torch.arange(len(order), device=order.device) - torch.searchsorted(group, group)
    return torch.empty_like(order).scatter_(0, order[by_group], places)


def ptr_of(sizes: Tensor) -> Tensor:
    """Where each of some rows starts, and where the last one ends."""
    return F.pad(sizes.cumsum(0), (1, 0))


def distinct(keys: Tensor, bound: int) -> tuple[Tensor, Tensor]:
    """`keys.unique(return_inverse=True)` for keys below a bound. Where they are dense, a table beats sorting."""
    if bound > _TABLE_WASTE * len(keys):
        return keys.unique(return_inverse=True)
    values = keys.new_zeros(bound, dtype=torch.bool).index_fill_(0, keys, True).nonzero()[:, 0]
    places = keys.new_empty(bound).index_copy_(0, values, torch.arange(len(values), device=keys.device))
    return values, places.index_select(0, keys)


class _SampledDot(torch.autograd.Function):
    """A sampled matrix product forwards, and two weighted bags backwards."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, table: Tensor, index: Tensor, ptr: Tensor, row: Tensor) -> Tensor:
        ctx.save_for_backward(queries, table, index, ptr, row)
        pattern = torch.sparse_csr_tensor(
            ptr, index, queries.new_zeros(len(index)), (len(queries), len(table)), check_invariants=False
        )
        return torch.sparse.sampled_addmm(pattern, queries.contiguous(), table.T, beta=0).values()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        queries, table, index, ptr, row = ctx.saved_tensors
        order = index.int().argsort(stable=True)
        table_ptr = ptr_of(index.bincount(minlength=len(table)))
        return (
            _weighted_sums(table, index, ptr, grad),
            _weighted_sums(queries, row.index_select(0, order), table_ptr, grad.index_select(0, order)),
            *(None,) * 3,
        )


def _weighted_sums(table: Tensor, index: Tensor, ptr: Tensor, weights: Tensor) -> Tensor:
    return F.embedding_bag(
        index,
        table.detach().contiguous(),
        ptr,
        mode="sum",
        per_sample_weights=weights,
        include_last_offset=True,
    )
