"""The torch function behind PyG's `index2ptr` ignores strides, which gives a wrong graph.

All of PyG takes its pointers from there.
"""

import inspect
from types import ModuleType

from torch import Tensor

from . import Unrecognised
from .naming import named_as, rebind


def take_over(module: ModuleType) -> None:
    original = getattr(module, "index2ptr", None)
    if original is None or list(inspect.signature(original).parameters) != ["index", "size"]:
        raise Unrecognised

    def index2ptr(index: Tensor, size: int | None = None) -> Tensor:
        return original(index.contiguous(), size)

    rebind({original: named_as(original, index2ptr)})
