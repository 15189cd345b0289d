"""The operators that every PyTorch front end stands on, in a folder for each family."""

try:
    import torch
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ImportError(
        "this part of sparsel needs PyTorch 2.10 or later: pip install torch"
    ) from None

if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 10):
    raise ImportError(
        f"sparsel needs PyTorch 2.10 or later, but found {torch.__version__}: pip install -U torch"
    )

from . import backends
from .backends import backend_name
from .timing import time_kernels

for _device_type, _library in backends.gpu_libraries().items():
    from . import faults

    faults.watch_library(_library, _device_type)

__all__ = ["backend_name", "time_kernels"]
