"""Makes `import fbgemm_gpu` load the original if it can, and else our package in _dropin/.

The `fbgemm-gpu` distribution calls `find_spec`. That is installed apart, so the name stays.
"""

import importlib.util
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from sparsel import _imports

from . import dropins

NAME = "fbgemm_gpu"

_is_too_late = False


def install() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def shut_out_original() -> None:
    """Its libraries would abort the process, once we have defined their operators."""
    global _is_too_late
    _is_too_late = True


def is_ours(spec: ModuleSpec) -> bool:
    return spec.origin == _our_spec().origin


def find_spec(asker: object) -> ModuleSpec:
    """Asks the finders behind `asker`, which is on `sys.meta_path`, for the original."""
    spec = _imports.find_spec(sys.meta_path[sys.meta_path.index(asker) + 1 :], NAME)  # type: ignore[arg-type]
    # A folder that pip has left behind is found as a package without a file.
    if spec is None or spec.origin is None:
        return _our_spec()
    if not is_ours(spec):
        spec.loader = _OrOurs(spec)  # type: ignore[assignment]
    return spec


def _our_spec() -> ModuleSpec:
    spec = dropins.our_spec(NAME)
    assert spec is not None
    return spec


class _Finder:
    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return find_spec(cls) if name == NAME else None


class _OrOurs:
    """The original's loader, which leaves our package in `sys.modules` if that one fails."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        if _is_too_late:
            why = "sparsel.fbgemm did not find it, and has defined its operators; import it first"
        else:
            try:
                self._loader.exec_module(module)
                return
            except Exception as error:  # A mismatched library fails in many ways.
                why = f"{_versions()} ({error})"
        for name in [name for name in sys.modules if name.partition(".")[0] == NAME]:
            del sys.modules[name]
        warnings.warn(f"{NAME} cannot load: {why}. sparsel's takes its place.", stacklevel=1)
        spec: Any = _our_spec()
        sys.modules[NAME] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[NAME])


def _versions() -> str:
    import importlib.metadata  # Both are too slow for every start of Python.

    import torch

    ours = f"this is torch {torch.__version__}"
    for name in importlib.metadata.packages_distributions().get(NAME, []):
        version = importlib.metadata.version(name)
        major, minor, *_ = [*version.split("."), ""]
        if major == "1" and minor.isdigit():  # 1.0 came with torch 2.5, and both count in step.
            return f"{name} {version} is built for torch 2.{int(minor) + 5}, and {ours}"
        return f"{name} {version} works only with the torch that it was built for, and {ours}"
    return f"it works only with the torch that it was built for, and {ours}"
