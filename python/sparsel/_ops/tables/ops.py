"""The kernels on embedding tables. include/sparsel/embedding.h has their contracts."""

from .lookup import lookup, lookup_packed, lookup_weights_grad
from .rows import quantize_rows
from .update import lookup_tables_grad, step_tables, update_tables

__all__ = [
    "lookup",
    "lookup_packed",
    "lookup_tables_grad",
    "lookup_weights_grad",
    "quantize_rows",
    "step_tables",
    "update_tables",
]
