"""Replaces itself with sparsel's torch_sparse, which lives where pip cannot overwrite it."""

import importlib
import sys

from sparsel._takeover import torch_sparse_import

del sys.modules[__name__]
torch_sparse_import.install()
importlib.import_module(__name__)
