"""Makes an import find our package in _dropin/, whatever else is installed under that name."""

import os
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from sparsel import _imports

_DIRECTORY = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_dropin")

_PYG_NEEDS = {"torch_sparse": "a SparseTensor", "pyg_lib": "knn_graph"}

_served: set[str] = set()


def serve(package: str) -> None:
    """The packages in packaging/ call this. They are installed apart, so its name stays."""
    loaded = getattr(sys.modules.get(package), "__file__", None)
    if loaded is not None and not is_ours(loaded):
        warnings.warn(
            f"{package} is already imported from {loaded} and stays in use, also in PyG; "
            f"call sparsel.install() before importing {package} or PyG",
            stacklevel=5,  # The caller of sparsel.install().
        )
        return
    if package not in (*sys.modules, *_served) and _pyg_has_missed(package):
        warnings.warn(
            f"PyG was imported without {package}. Its layers on an edge_index and its "
            f"NeighborLoader gain all the same, but what needs {package}, such as "
            f"{_PYG_NEEDS[package]}, stays off; call sparsel.install() before importing PyG",
            stacklevel=5,
        )
    _served.add(package)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def _pyg_has_missed(package: str) -> bool:
    """PyG looks for its companions once."""
    pyg = sys.modules.get("torch_geometric.typing")
    return package in _PYG_NEEDS and getattr(pyg, f"WITH_{package.upper()}", None) is False


def our_spec(package: str) -> ModuleSpec | None:
    return PathFinder.find_spec(package, [_DIRECTORY])


def _plain_spec(package: str) -> ModuleSpec | None:
    finders = [each for each in sys.meta_path if not each.__module__.startswith("sparsel.")]
    return _imports.find_spec(finders, package)


def plain_import_path(package: str) -> str | None:
    """The file that importing `package` would load without sparsel's own finders."""
    spec = _plain_spec(package)
    return None if spec is None else spec.origin


def original_spec(package: str) -> ModuleSpec | None:
    spec = _plain_spec(package)
    return None if spec is None or spec.origin is None or is_ours(spec.origin) else spec


def is_ours(path: str) -> bool:
    """Whether this `__init__.py` is our package's, or the installed one that leads to it."""
    with open(path, "rb") as file:
        return b"sparsel" in file.read()


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return our_spec(name) if name in _served else None
