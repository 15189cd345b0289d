"""Tells when a call is being recorded: a saved program must not hold our own operators."""

import torch
from torch import Tensor

_MODES = torch._C._TorchDispatchModeKey


def can_read(tensor: Tensor) -> bool:
    """Whether its values are there for free, and no graph would freeze what they decide."""
    return type(tensor) is Tensor and tensor.is_cpu and not is_being_saved()


def is_being_saved() -> bool:
    """Whether `torch.export` or `make_fx` records what an Autograd kernel calls.

    TorchScript, and an export that is not decomposed, record a call before it gets there.
    """
    if torch._C._get_dispatch_mode(_MODES.PROXY) is None:
        return False
    # A compiler traces as `make_fx` does, but always functionalizes.
    return torch.compiler.is_exporting() or torch._C._get_dispatch_mode(_MODES.FUNCTIONAL) is None
