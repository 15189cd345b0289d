"""Importing this registers the torch.distributed backend "sparsel", for CPU tensors."""

import torch.distributed as _dist

if not _dist.is_available():
    raise ImportError("sparsel.distributed needs a torch that was built with torch.distributed")

from sparsel.distributed._group import SparselGroup as _SparselGroup

__all__ = ["routes"]

_dist.Backend.register_backend("sparsel", _SparselGroup, devices=["cpu"])


def routes(group: _dist.ProcessGroup | None = None) -> dict[int, str]:
    """The name of the plugin that leads to each other rank, by its rank in the group."""
    group = group or _dist.group.WORLD
    if not isinstance(group, _SparselGroup):
        raise ValueError(f"sparsel does not serve this process group: {group}")
    return group.routes()
