"""Which front end starts with which framework, in this process and in its children."""

import functools
import importlib
import os
import warnings
from types import ModuleType

from sparsel import _imports, _takeover
from sparsel._takeover import tensorflow, torch_sparse_import

# (framework, front end): importing the first module imports the second, which switches it on.
_FRONT_ENDS = [
    # Two steps, because it may be sparsel._ops itself that first imports torch.
    ("torch", "sparsel._ops"),
    ("sparsel._ops", "sparsel._takeover.aten"),
    ("sparsel._ops", "sparsel._takeover.fbgemm_on_demand"),
    ("fbgemm_gpu", "sparsel.fbgemm"),
    ("tensorflow", "sparsel_tensorflow"),
]

_STARTUP_DIRECTORY = os.path.join(os.path.dirname(__file__), "_startup")


@functools.cache
def install() -> None:
    if _takeover.disabled():
        return
    enter_new_processes()
    torch_sparse_import.install()
    tensorflow.install()
    for framework, front_end in _FRONT_ENDS:
        _imports.when_imported(framework, functools.partial(_switch_on, front_end))


def enter_new_processes() -> None:
    """Have every Python started from here run our sitecustomize module."""
    inherited = os.environ.get("PYTHONPATH")
    paths = inherited.split(os.pathsep) if inherited else []
    if paths[:1] != [_STARTUP_DIRECTORY]:
        others = [path for path in paths if path != _STARTUP_DIRECTORY]
        os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP_DIRECTORY, *others])


def _switch_on(front_end: str, framework: ModuleType) -> None:
    try:
        importlib.import_module(front_end)
    except ImportError as error:  # The program's own import must still succeed.
        warnings.warn(f"{framework.__name__} runs without sparsel: {error}", stacklevel=1)
