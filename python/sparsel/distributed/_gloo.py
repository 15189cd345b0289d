"""The real gloo behind a group that stands in for it."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

# Our methods that torch 2.10 has under another name.
OLD_NAMES = {
    "all_gather_single": "_allgather_base",
    "all_gather_single_coalesced": "allgather_into_tensor_coalesced",
    "all_to_all_single": "alltoall_base",
    "reduce_scatter_single": "_reduce_scatter_base",
    "reduce_scatter_single_coalesced": "reduce_scatter_tensor_coalesced",
}
DEVICES = ("cpu", "cuda")
GLOO = dist.ProcessGroup.BackendType.GLOO


class Gloo:
    def __init__(
        self, store: dist.Store, rank: int, size: int, timeout: timedelta, address: str
    ) -> None:
        kind: Any = dist.ProcessGroupGloo
        options = kind._Options()
        # Left to itself, it would listen on the address of the host's name.
        options._devices = [kind.create_device(hostname=address)]
        options._timeout = timeout
        store = dist.PrefixStore("gloo/", store)
        self.backend = kind(store, rank, size, options)
        self.group: Any = dist.ProcessGroup(store, rank, size)
        self.group._set_default_backend(GLOO)
        for device in DEVICES:
            self.group._register_backend(torch.device(device), GLOO, self.backend)

    def method(self, name: str) -> Callable[..., dist.Work]:
        return getattr(self.group, name, None) or getattr(self.group, OLD_NAMES[name])
