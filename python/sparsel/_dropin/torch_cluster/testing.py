"""Parameters for tests written against the original."""

import torch

from sparsel._takeover.companion_testing import devices, dtypes, floating_dtypes, tensor

__all__ = ["devices", "dtypes", "floating_dtypes", "grad_dtypes", "tensor"]

grad_dtypes = [torch.float16, torch.float32, torch.float64]
