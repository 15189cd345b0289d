"""What torch_scatter, torch_cluster and pyg_lib share: their raw operators, and an original.

An original that is installed is loaded too, out of sight. It keeps the tensors of every device on
which our kernels have yet to beat its own.
"""

import functools
import importlib.util
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from sparsel import _profile
from sparsel._ops import backend_name
from sparsel._ops.backends import may_displace
from sparsel._ops.errors import Function, reported_as

from . import dropins
from .declining import declined

LOADED: dict[str, "Companion"] = {}


def cuda_version() -> int:
    """The CUDA version as 1000 * major + 10 * minor, or -1 without CUDA kernels."""
    if torch.version.cuda is None or backend_name("cuda") != "gpu":
        return -1
    major, minor = torch.version.cuda.split(".")[:2]
    return 1000 * int(major) + 10 * int(minor)


def numbered(name: str, arguments: str, results: str) -> str:
    """The schema of an original that names arguments and results _0, _1 and so on."""
    lists = (
        ", ".join(f"{kind} _{position}" for position, kind in enumerate(types.split()))
        for types in (arguments, results)
    )
    return "{}({}) -> ({})".format(name, *lists)


class Companion:
    def __init__(self, package: str, namespace: str) -> None:
        LOADED[package] = self
        self._namespace = namespace
        self._library = torch.library.Library(namespace, "FRAGMENT")
        self._original = _load_original(package)
        self._keys = ["CPU"]
        if not self.has_operator("cuda_version"):
            self.define(numbered("cuda_version", "", "int"), cuda_version)
        elif may_displace("CUDA") or getattr(torch.ops, namespace).cuda_version() == -1:
            self._keys.append("CUDA")

    @property
    def has_original(self) -> bool:
        return bool(self._original)

    def has_operator(self, name: str) -> bool:
        return bool(torch._C._jit_get_schemas_for_operator(f"{self._namespace}::{name}"))

    def serves(self, tensor: Tensor) -> bool:
        return not self._original or tensor.device.type.upper() in self._keys

    def define(self, schema: str, kernel: Callable[..., Any], **argument_names: str) -> None:
        """`kernel` gets every argument by position. Its errors then use the caller's names."""
        parsed = torch._C.parse_schema(schema)
        defaults = tuple(argument.default_value for argument in parsed.arguments)
        reporting = reported_as(parsed.name, kernel, **argument_names)

        def call(*args: Any) -> Any:
            called_as = f"torch.ops.{self._namespace}.{parsed.name}"  # noqa: F841 (for the profile)
            return reporting(*args, *defaults[len(args) :])

        if not self.has_operator(parsed.name):
            # No schema says that `out` is written to, so TorchScript must assume that it may be.
            self._library.define(schema, alias_analysis="CONSERVATIVE")
            return self._library.impl(parsed.name, call, "CompositeImplicitAutograd")
        keys = [prefix + key for key in self._keys for prefix in ("", "Autograd")]
        if not any(isinstance(each.type, torch.TensorType) for each in parsed.arguments):
            keys.append("BackendSelect")  # Tensors in a dictionary choose no key.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Torch warns that a kernel is being replaced.
            for key in keys:
                self._library.impl(parsed.name, call, key, allow_override=True)

    def public(self, ours: Function) -> Function:
        """For a function that does not simply call its raw operator."""
        theirs = getattr(self._original.get(ours.__module__), ours.__name__, None)
        if theirs is None:
            return ours

        @functools.wraps(ours)
        def call(*args: Any, **kwargs: Any) -> Any:
            called_as = f"{ours.__module__.partition('.')[0]}.{ours.__name__}"  # noqa: F841
            leaves = (
                args[:1] if args and isinstance(args[0], Tensor) else tree_leaves((args, kwargs))
            )
            if all(self.serves(each) for each in leaves if isinstance(each, Tensor)):
                return ours(*args, **kwargs)
            return declined("it is not on the CPU", theirs, *args, **kwargs)

        call.__prepare_scriptable__ = lambda: theirs  # type: ignore[attr-defined]
        return cast(Function, call)


def _load_original(package: str) -> dict[str, ModuleType]:
    """Its modules, by the names that ours have taken."""
    spec = dropins.original_spec(package)
    if spec is None:
        return {}
    ours = _taken_out(package)
    try:
        _execute(spec)
        return _taken_out(package)
    except Exception as error:
        _taken_out(package)
        _profile.note(
            f"The original {package} does not load, so sparsel serves every device: {error}"
        )
        return {}
    finally:
        sys.modules.update(ours)


def _execute(spec: ModuleSpec) -> None:
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    cast(Any, spec.loader).exec_module(module)


def _taken_out(package: str) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == package]
    return {name: sys.modules.pop(name) for name in names}
