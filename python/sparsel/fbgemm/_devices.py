"""Brings the shards' results to one device, and answers for the managed memory that we lack."""

import functools

import torch
from torch import Tensor

from ._serving import supply


def _to_one(tensors: list[Tensor], device: torch.device) -> list[Tensor]:
    # As in FBGEMM, CPU tensors stay: TorchRec names a GPU also for shards that are on the CPU.
    return [each if each.is_cpu else each.to(device) for each in tensors]


def _merge(tensors: list[Tensor], _: int, device: torch.device, dim: int) -> Tensor:
    return torch.cat([each.to(device) for each in tensors], dim)


def _sum(tensors: list[Tensor], device: torch.device) -> Tensor:
    if not tensors:
        raise ValueError("input_tensors must not be empty")
    first, *others = _to_one(tensors, device)
    return functools.reduce(torch.add, others, first) if others else first.clone()


def _new_unified(like: Tensor, sizes: list[int], _: bool) -> Tensor:
    if like.is_meta:
        return like.new_empty(sizes)
    if not like.is_cpu:
        raise NotImplementedError(
            f"new_unified_tensor: sparsel has no managed memory on {like.device}"
        )
    return like.new_empty(0)  # As FBGEMM's, for the caller to resize as an `out`.


supply("all_to_one_device(Tensor[] input_tensors, Device target_device) -> Tensor[]", _to_one)
supply(
    "merge_pooled_embeddings(Tensor[] pooled_embeddings, SymInt uncat_dim_size,"
    " Device target_device, SymInt cat_dim=1) -> Tensor",
    _merge,
)
supply("sum_reduce_to_one(Tensor[] input_tensors, Device target_device) -> Tensor", _sum)
supply("new_unified_tensor(Tensor self, int[] sizes, bool is_host_mapped) -> Tensor", _new_unified)
supply("is_uvm_tensor(Tensor t) -> bool", lambda _: False)
