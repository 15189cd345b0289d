"""Training plain `nn.Embedding` and `nn.EmbeddingBag` tables in time proportional to the rows read.

backward.py makes a gradient, buffers.py keeps its rows, and steps.py and clipping.py use them.
"""

import functools
import inspect
import sys
from types import ModuleType
from typing import Any

import torch

from .. import Unrecognised
from ..kernels import replace_kernel
from ..naming import stand_ins_for, standing_in
from . import backward, buffers, clipping, steps

_PRIVATE_NAMES = {
    torch._C: (
        "_current_autograd_node",
        "_data_address",
        "_set_throw_on_mutable_data_ptr",
        "_will_engine_execute_node",
    ),
    torch.Tensor: ("_backward_hooks", "_lazy_clone", "_make_wrapper_subclass"),
}
_KERNELS = {
    "embedding_dense_backward": (
        backward.embedding,
        "grad_output indices num_weights padding_idx scale_grad_by_freq",
    ),
    "_embedding_bag_backward": (
        backward.embedding_bag,
        "grad indices offsets offset2bag bag_size maximum_indices num_weights scale_grad_by_freq "
        "mode sparse per_sample_weights padding_idx",
    ),
}
_CLIPPING: dict[str, Any] = {
    "torch.nn.utils.clip_grad:_get_total_norm": clipping.total_norm,
    "torch.nn.utils.clip_grad:_clip_grads_with_norm_": clipping.clip_to_norm,
    "torch.nn.utils.clip_grad:clip_grad_value_": clipping.clip_to_value,
}

_library = torch.library.Library("aten", "IMPL")  # The kernels last as long as this object.


def take_over_gradients(_torch: ModuleType) -> None:
    register(_library)


def take_over_optimizers(_torch: ModuleType) -> None:
    for module, name, ours in replacements():
        setattr(module, name, ours)


def register(library: torch.library.Library) -> None:
    _require_private_names()
    overloads = {name: getattr(torch.ops.aten, name).default for name in _KERNELS}
    for name, (_, arguments) in _KERNELS.items():
        if [each.name for each in overloads[name]._schema.arguments] != arguments.split():
            raise Unrecognised
    for name, (kernel, _) in _KERNELS.items():
        replace_kernel(library, overloads[name], "CPU", kernel)
    aten = torch.ops.aten
    for overload in (aten.add_.Tensor, aten.add.out, aten.sub_.Tensor, aten.sub.out):
        replace_kernel(library, overload, "SparseCPU", buffers.unsharing)
    replace_kernel(library, aten.addbmm_.default, "CPU", buffers.unsharing)


def replacements() -> list[tuple[ModuleType, str, Any]]:
    _require_private_names()
    stand_ins = stand_ins_for(_CLIPPING)
    places = [sys.modules["torch.nn.utils.clip_grad"], sys.modules["torch.nn.utils"]]
    replaced = [
        (module, name, stand_ins[value])
        for module in places
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value in stand_ins
    ]
    for optimizer in steps.OPTIMIZERS:
        module = sys.modules.get(optimizer.module)
        original = getattr(module, optimizer.function, None)
        known = f"{optimizer.lists} {optimizer.options}".split()
        if module is None or original is None or [*inspect.signature(original).parameters] != known:
            raise Unrecognised
        ours = standing_in(original, functools.partial(steps.step, optimizer))
        replaced.append((module, optimizer.function, ours))
    return replaced


def _require_private_names() -> None:
    if not all(hasattr(owner, name) for owner, names in _PRIVATE_NAMES.items() for name in names):
        raise Unrecognised
    # All rests on this: a clone shares its memory until it is written to, and no longer.
    source = torch.zeros(1, device="cpu")
    clone, address = source._lazy_clone(), buffers.address_of
    was_shared = address(clone) == address(source)
    clone.data_ptr()
    if not was_shared or address(clone) == address(source):
        raise Unrecognised
