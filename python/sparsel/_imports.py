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
        sys.meta_path.insert(0, _Watcher(name, lambda spec: _NotifyingLoader(spec, callback)))


def refuse(name: str, message: str) -> None:
    """Make importing `name`, if it is found, an ImportError before any of its code runs."""
    sys.meta_path.insert(0, _Watcher(name, lambda spec: _RefusingLoader(message)))


class _Watcher:
    """Lets the finders behind it locate one module, then replaces that module's loader."""

    def __init__(self, name: str, loader_for: Callable[[ModuleSpec], Any]) -> None:
        self._name = name
        self._loader_for = loader_for

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or name in sys.modules:  # A reload is no first import.
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = self._loader_for(spec)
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


class _RefusingLoader:
    def __init__(self, message: str) -> None:
        self._message = message

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        raise ImportError(self._message, name=module.__name__)
