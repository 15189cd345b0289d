"""PyTorch modules that hold many embedding tables. docs/tables.md is their manual."""

from sparsel import _ops  # noqa: F401  First, as it explains a missing or old torch.

from ._fused import FusedEmbeddingBags
from ._optimizers import SGD, Adagrad, Adam, RowwiseAdagrad
from ._quantized import QuantizedEmbeddingBags

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "FusedEmbeddingBags",
    "QuantizedEmbeddingBags",
    "RowwiseAdagrad",
]

# Pickles name a class by its module, and only this one is promised to stay.
for _name in __all__:
    globals()[_name].__module__ = __name__
