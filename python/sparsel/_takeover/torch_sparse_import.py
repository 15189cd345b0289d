"""Makes `import torch_sparse` find our package, whatever else is installed under that name."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from sparsel import _imports

_DIRECTORY = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_dropin")


def install() -> None:
    loaded = getattr(sys.modules.get("torch_sparse"), "__file__", None)
    if loaded is not None and not is_ours(loaded):
        warnings.warn(
            f"torch_sparse is already imported from {loaded} and stays in use; "
            "call sparsel.install() before importing torch_sparse or PyG",
            stacklevel=4,
        )
    elif _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def plain_import_path() -> str | None:
    """The file that `import torch_sparse` would load without `install()`."""
    spec = _imports.find_spec(
        [each for each in sys.meta_path if each is not _Finder], "torch_sparse"
    )
    return None if spec is None else spec.origin


def is_ours(path: str) -> bool:
    """Whether this `__init__.py` is our package's, or the installed one that leads to it."""
    with open(path, "rb") as file:
        return b"sparsel" in file.read()


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [_DIRECTORY]) if name == "torch_sparse" else None
