"""Loads fbgemm_gpu before we define anything: its libraries abort on a schema that exists."""

import importlib
import importlib.metadata
import importlib.util
import sys
import warnings

import torch

from sparsel import _imports

_NAME = "fbgemm_gpu"


def load() -> None:
    """Imports fbgemm_gpu, or else sees to it that it is never loaded."""
    if sys.modules.get(_NAME) is not None:
        return
    if importlib.util.find_spec(_NAME) is None:
        why = "sparsel.fbgemm did not find it, and has defined its operators; import it first"
    else:
        try:
            importlib.import_module(_NAME)
            return
        except Exception as error:  # A mismatched library fails in many ways.
            why = f"{_versions()} ({error})"
        warnings.warn(
            f"{_NAME} cannot load: {why}. Only sparsel's operators are in torch.ops.fbgemm.",
            stacklevel=1,
        )
    _imports.refuse(_NAME, f"{_NAME} cannot load: {why}")


def _versions() -> str:
    ours = f"this is torch {torch.__version__}"
    for name in importlib.metadata.packages_distributions().get(_NAME, []):
        version = importlib.metadata.version(name)
        major, minor, *_ = [*version.split("."), ""]
        if major == "1" and minor.isdigit():  # 1.0 came with torch 2.5, and both count in step.
            return f"{name} {version} is built for torch 2.{int(minor) + 5}, and {ours}"
        return f"{name} {version} works only with the torch that it was built for, and {ours}"
    return f"it works only with the torch that it was built for, and {ours}"
