"""What the `testing` modules of the drop-in packages share, for tests written for the originals."""

from typing import Any

import torch

reductions = ["sum", "add", "mean", "min", "max"]
dtypes = [torch.float16, torch.float32, torch.float64, torch.int32, torch.int64, torch.bfloat16]
floating_dtypes = [dtype for dtype in dtypes if dtype.is_floating_point]
devices = [torch.device("cpu")] + ([torch.device("cuda:0")] if torch.cuda.is_available() else [])


def tensor(x: Any, dtype: torch.dtype, device: torch.device) -> torch.Tensor | None:
    """`torch.tensor`, passing None through."""
    return None if x is None else torch.tensor(x, dtype=dtype, device=device)
