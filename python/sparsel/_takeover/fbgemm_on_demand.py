"""Importing this module has the first use of a missing FBGEMM operator import `sparsel.fbgemm`.

Defining the operators any sooner would abort a program that loads FBGEMM's libraries by path.
"""

import importlib
import importlib.util
from typing import Any

import torch
from torch._ops import _OpNamespace


class _OnDemand(_OpNamespace):
    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_") or importlib.util.find_spec("fbgemm_gpu") is not None:
                raise
        self.__class__ = _OpNamespace  # type: ignore[assignment]
        importlib.import_module("sparsel.fbgemm")
        return getattr(self, name)


torch.ops.fbgemm.__class__ = _OnDemand
