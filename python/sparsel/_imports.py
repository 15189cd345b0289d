"""Hooks into the import system, so that nothing is loaded before the program asks for it."""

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
        sys.meta_path.insert(0, _Watcher(name, callback))


class _Watcher:
    """Lets the finders behind it locate one module, then wraps that module's loader."""

    def __init__(self, name: str, callback: Callback) -> None:
        self._name = name
        self._callback = callback

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or name in sys.modules:  # A reload is no first import.
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _NotifyingLoader(spec, self._callback)  # type: ignore[assignment]
                return spec
        return None


class _NotifyingLoader:
    def __init__(self, spec: ModuleSpec, callback: Callback) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._callback = callback

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._callback(sys.modules[self._spec.name])
