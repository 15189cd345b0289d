"""Parameters for tests written against the original."""

import torch

from sparsel._takeover.companion_testing import devices, dtypes, reductions, tensor

__all__ = ["devices", "dtypes", "grad_dtypes", "reductions", "tensor"]

grad_dtypes = [torch.float32, torch.float64]
