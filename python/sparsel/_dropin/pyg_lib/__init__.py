"""The interface of pyg-lib 0.8, served by sparsel's kernels."""

import warnings as _warnings

import torch as _torch

from sparsel._takeover import pyg_paths as _pyg_paths
from sparsel._takeover import starting as _starting

from . import _classes, _distributed, _operators, ops, partition, sampler  # noqa: F401
from .home import get_home_dir, set_home_dir

__version__ = "0.8.0"
__all__ = ["__version__", "cuda_version", "get_home_dir", "set_home_dir"]


def cuda_version() -> int:
    """1000 * major + 10 * minor, or -1 without CUDA kernels."""
    return _torch.ops.pyg.cuda_version()


# PyG says so of any torch_cluster that it finds. Ours is there for other programs, and unasked.
_warnings.filterwarnings("ignore", "'torch-cluster' is no longer necessary", DeprecationWarning)
_pyg_paths.keep_despite("pyg_lib")
_starting.start_with("pyg_lib")
