"""One module for each suite, found by its file name.

A suite has a one-line docstring, an `ORDER` that places it in the report, and
`cases(selection: Selection) -> Iterator[Case]`. With `PAGE = "name"`, its figures go to
docs/performance/name.md, not docs/performance.md. Workers import the module too, the original's
among them, so it imports the libraries under test inside its functions. TensorFlow's workers have
no torch, and the main process has no TensorFlow.
"""

import importlib
import pkgutil
from types import ModuleType


def discover() -> dict[str, ModuleType]:
    modules = {
        found.name: importlib.import_module(f"{__name__}.{found.name}")
        for found in pkgutil.iter_modules(__path__)
    }
    return dict(sorted(modules.items(), key=lambda item: item[1].ORDER))
