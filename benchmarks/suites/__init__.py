"""The suites, in family folders beside what they share.

A suite is a module with a one-line docstring and `cases(selection: Selection) -> Iterator[Case]`.
Workers import it too, the original's among them, so it imports the libraries under test inside its
functions. TensorFlow's workers have no torch, and the main process has no TensorFlow.
"""

import importlib
from types import ModuleType

# A page of docs/performance/, a folder here, and the suites in it whose figures that page holds.
_SUITES = (
    ("pyg", "pyg", "layers wide_layers small_graphs layer_memory edge_lists"),
    ("graphs", "graph", "training spmm spmm_other backward one_entry"),
    ("graphs", "graph", "structure triplets api memory scaling"),
    ("sampling", "sampling", "neighbors hetero subgraphs batches"),
    ("companions", "companions", "scatter points biased segment_matmul model_steps"),
    ("fbgemm", "jagged", "jagged"),
    ("tables", "tables", "table_lookups table_updates table_serving dlrm table_memory"),
    ("tensorflow", "tensorflow", "tf_kernels tf_operators"),
    ("tensorflow-rewrites", "tensorflow", "tf_graphs tf_fit tf_models"),
    ("tensorflow-device", "tensorflow", "tf_device"),
    ("collectives", "net", "collectives"),
)
PAGES = {name: page for page, _, names in _SUITES for name in names.split()}


def load() -> dict[str, ModuleType]:
    return {
        name: importlib.import_module(f"{__name__}.{folder}.{name}")
        for _, folder, names in _SUITES
        for name in names.split()
    }
