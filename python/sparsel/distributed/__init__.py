"""Importing this registers the torch.distributed backend "sparsel", for CPU tensors."""

import torch.distributed as _dist

if not _dist.is_available():
    raise ImportError("sparsel.distributed needs a torch that was built with torch.distributed")

from sparsel.distributed import _group, _work

__all__ = ["routes"]

_group.install()
_work.install()


def routes(group: _dist.ProcessGroup | None = None) -> dict[int, str]:
    """The name of the plugin that leads to each other rank, by its rank in the group."""
    group = group or _dist.group.WORLD
    backend = _group.backend_of(group) if isinstance(group, _dist.ProcessGroup) else None
    if backend is None:
        raise ValueError(f"sparsel does not serve this process group: {group}")
    return backend.routes()
