"""A device that computes on the CPU, but is as strict as CUDA about where tensors are. It goes by the name `meta`."""

from contextlib import contextmanager
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

CARD, CPU, aten = torch.device("meta"), torch.device("cpu"), torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)  # their indices may be on the CPU


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        self = cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=CARD
        )
        self.held = held
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, args, kwargs=None):
        return run(op, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __format__(self, spec):
        return format(self.held, spec)

    def __repr__(self):
        return f"OnCard({self.held})"

    def __reduce_ex__(self, protocol):
        return self.held.__reduce_ex__(protocol)


def run(op, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    there, wanted = any(isinstance(each, OnCard) for each in tensors), kwargs.get("device")
    if not there and wanted != CARD:
        return op(*args, **kwargs)
    if op.overloadpacket in INDEXING and isinstance(args[0], OnCard):
        tensors = [each for each in args[2:3] if isinstance(each, torch.Tensor)]
    if (
        there
        and op.overloadpacket is not aten.copy_
        and any(not isinstance(each, OnCard) and each.ndim for each in tensors)
    ):
        raise RuntimeError(f"{op} was given tensors on two devices.")
    held, named = tree_map(lambda each: each.held if isinstance(each, OnCard) else each, (args, kwargs))
    result = op(*held, **named | ({"device": CPU} if wanted else {}))
    if op._schema.is_mutable and result is not None and op.overloadpacket.__name__.endswith("_"):
        return args[0]
    return result if wanted == CPU else tree_map_only(torch.Tensor, OnCard, result)


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return run(op, args, kwargs or {})


class Constructors(TorchFunctionMode):
    """Those that take Python's numbers would drop them before any operation is dispatched."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor and isinstance(args[0], OnCard):
            return args[0].held.new_tensor(*args[1:], **kwargs).to(CARD)
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == CARD:
            return function(*args, **kwargs | {"device": None}).to(CARD)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(args[0], OnCard):
            index = args[1] if isinstance(args[1], tuple) else args[1:2]
            index = tuple(torch.tensor(each, dtype=torch.long) if isinstance(each, list) else each for each in index)
            value = (
                each if isinstance(each, torch.Tensor) else torch.tensor(each, dtype=args[0].dtype) for each in args[2:]
            )
            return function(args[0], index, *value)
        return function(*args, **kwargs)


def collective(*tensors):
    assert all(isinstance(each, OnCard) for each in tree_leaves(tensors)), "NCCL takes no tensor from the CPU."


@contextmanager
def pretend_card():
    """A Trainer on one device now uses it."""
    autocast = torch.autocast
    with pytest.MonkeyPatch.context() as patch, Constructors(), Operations():
        patch.setattr(SingleDeviceStrategy, "root_device", CARD)
        patch.setattr(CPUAccelerator, "setup_device", lambda *_: None)
        patch.setattr(torch, "autocast", lambda kind, *a, **k: autocast("cpu", *a, **k))
        patch.setattr(torch, "get_autocast_dtype", lambda _: torch.bfloat16)
        patch.setattr(torch, "is_autocast_enabled", lambda *_: False)
        patch.setattr(torch, "get_num_threads", lambda: 1)  # other threads would not have these modes
        patch.setattr("kgrl.runs.trainer.Trainer", partial(Trainer, inference_mode=False))
        patch.setattr(import_module("torch.optim.adam"), "_device_dtype_check_for_fused", lambda *_: None)
        patch.setattr("torch.nn.utils.clip_grad._device_has_foreach_support", lambda _: True)
        # kgrl's own collectives meet one other rank, which is just like this one.
        twin = SimpleNamespace(
            is_available=lambda: True,
            is_initialized=lambda: True,
            get_world_size=lambda: 2,
            all_reduce=lambda value: collective(value) or value.mul_(2),
            all_gather=lambda parts, rows: collective(parts, rows) or [part.copy_(rows) for part in parts],
        )
        patch.setattr("kgrl.ranks.dist", twin)
        for user in ("attnpath.module", "kagnet.exam"):
            patch.setattr(f"kgrl.models.{user}.share_out", lambda work, items: work(items))
        yield
