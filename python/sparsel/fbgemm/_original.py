"""Loads fbgemm_gpu before we define anything: its libraries abort on a schema that exists."""

import importlib
import importlib.util
import sys

from sparsel._takeover import fbgemm_gpu_import
from sparsel._takeover.fbgemm_gpu_import import NAME, is_ours


def load() -> None:
    """Imports the original, or else sees to it that an import gets our package."""
    fbgemm_gpu_import.install()
    if NAME not in sys.modules and (spec := importlib.util.find_spec(NAME)) and not is_ours(spec):
        importlib.import_module(NAME)
    if not is_loaded():
        fbgemm_gpu_import.shut_out_original()


def is_loaded() -> bool:
    module = sys.modules.get(NAME)
    return module is not None and not (module.__spec__ and is_ours(module.__spec__))
