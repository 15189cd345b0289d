"""Hooks into the import system, so that nothing is loaded before the program asks for it."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[ModuleType], None]


def when_imported(name: str, callback: Callback) -> None:
    """Call `callback(module)` once `name` is imported, before its importer sees it."""
    if (module := sys.modules.get(name)) is not None:
        callback(module)
    else:
        _watcher.watch(name, lambda spec: _NotifyingLoader(spec, callback))


def find_spec(
    finders: Sequence[Any],
    name: str,
    path: Sequence[str] | None = None,
    target: ModuleType | None = None,
) -> ModuleSpec | None:
    """Asks each finder in turn, as Python does. Up to 3.11, one may have only `find_module`."""
    for finder in finders:
        if hasattr(finder, "find_spec"):
            if (spec := finder.find_spec(name, path, target)) is not None:
                return spec
        elif sys.version_info < (3, 12) and (loader := finder.find_module(name, path)):
            return importlib.util.spec_from_loader(name, loader)
    return None


class _Watcher:
    """Lets the finders behind it locate a watched module, then replaces that module's loader.

    There is only one, as Python asks each finder about every import.
    """

    def __init__(self) -> None:
        self._watched: dict[str, list[Callable[[ModuleSpec], Any]]] = {}

    def watch(self, name: str, loader_for: Callable[[ModuleSpec], Any]) -> None:
        self._watched.setdefault(name, []).append(loader_for)
        sys.meta_path[:] = [self, *(finder for finder in sys.meta_path if finder is not self)]

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._watched or name in sys.modules:  # A reload is no first import.
            return None
        spec = find_spec(sys.meta_path[sys.meta_path.index(self) + 1 :], name, path, target)
        if spec is not None and spec.loader is not None:
            for loader_for in self._watched[name]:
                spec.loader = loader_for(spec)
        return spec


_watcher = _Watcher()


class _NotifyingLoader:
    def __init__(self, spec: ModuleSpec, callback: Callback) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._callback = callback

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec) if hasattr(self._loader, "exec_module") else None

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        if hasattr(self._loader, "exec_module"):
            self._loader.exec_module(module)
        else:  # A loader of the older kind makes the module itself.
            del sys.modules[self._spec.name]
            self._loader.load_module(self._spec.name)
        self._callback(sys.modules[self._spec.name])
