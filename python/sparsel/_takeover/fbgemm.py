"""Imports `sparsel.fbgemm` for the program, as soon as that is safe."""

import importlib
import sys
from types import ModuleType
from typing import Any

import torch
from torch._ops import _OpNamespace


def take_over(_fbgemm_gpu: ModuleType) -> None:
    importlib.import_module("sparsel.fbgemm")


def take_over_on_first_use(_torch: ModuleType) -> None:
    """Defining the operators sooner would abort a program that loads FBGEMM's libraries by path."""
    torch.ops.fbgemm.__class__ = _OnDemand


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
