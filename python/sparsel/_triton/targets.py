"""What the chip wants of a launch."""

import functools
import os
from typing import NamedTuple

import torch
import triton

_MOST_PROGRAMS = 65_535
_STEPS_OF_A_SMALL_PROGRAM = 64


class Target(NamedTuple):
    name: str
    vector_cores: int | None
    """Of an Ascend chip. The others are like GPUs, and want many small programs."""

    def share(self, steps: int, least: int = 1) -> int:
        """How many of the steps each program takes. A small one takes `least` times as many."""
        if self.vector_cores is not None:
            return max(-(-steps // self.vector_cores), 1)
        return max(-(-steps // _MOST_PROGRAMS), _STEPS_OF_A_SMALL_PROGRAM * least, 1)

    def options(self) -> dict[str, int]:
        """One warp, as several could read a scalar at different times, and then part ways."""
        return {} if self.vector_cores is not None else {"num_warps": 1}


def is_interpreted() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


@functools.cache
def target_of(device: torch.device) -> Target:
    """Raises RuntimeError if this Triton has no device. A device's name does not tell its kind."""
    if is_interpreted():
        return Target("Triton's interpreter", 4 if device.type == "npu" else None)
    driver = triton.runtime.driver.active
    found = driver.get_current_target()
    if found.backend != "npu":
        return Target(f"{found.backend} {found.arch}", None)
    properties = driver.utils.get_device_properties(device.index or 0)
    return Target(str(found.arch), int(properties["num_vectorcore"]))


def block_for(width: int) -> int:
    """The columns of a tile. A few such tiles leave an Ascend core room for double buffers."""
    return 64 if width <= 64 else 512
