"""Parameters for tests written against the original."""

from sparsel._takeover.companion_testing import devices, dtypes, reductions, tensor
from sparsel._takeover.companion_testing import floating_dtypes as grad_dtypes

__all__ = ["devices", "dtypes", "grad_dtypes", "reductions", "tensor"]
