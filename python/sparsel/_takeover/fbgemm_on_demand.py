"""Importing this module has the first use of a missing FBGEMM operator import `sparsel.fbgemm`.

Defining the operators any sooner would abort a program that loads FBGEMM's libraries by path.
"""

import importlib
import sys
from typing import Any

import torch
from torch._ops import _OpNamespace


class _OnDemand(_OpNamespace):
    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            # fbgemm_gpu probes for operators as it loads. If it failed, it has left no module.
            if name.startswith("_") or sys.modules.get("fbgemm_gpu") is not None:
                raise
        self.__class__ = _OpNamespace  # type: ignore[assignment]
        importlib.import_module("sparsel.fbgemm")
        return getattr(self, name)


torch.ops.fbgemm.__class__ = _OnDemand
