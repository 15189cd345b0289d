"""Importing this module switches on the takeovers of torch's own operators."""

import torch

from sparsel._takeover import sparse_mm

_library = torch.library.Library("aten", "IMPL")  # The kernels last as long as this object.
sparse_mm.register(_library)
