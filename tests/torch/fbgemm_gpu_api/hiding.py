"""Makes the installed fbgemm_gpu look absent. As a pytest plugin it then starts sparsel's."""

import importlib
import sys
from importlib.machinery import PathFinder


class _Blind(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name == "fbgemm_gpu" else super().find_spec(name, path, target)


def hide_original():
    assert "fbgemm_gpu" not in sys.modules
    sys.meta_path[sys.meta_path.index(PathFinder)] = _Blind


def use_ours():
    hide_original()
    importlib.import_module("sparsel.fbgemm")
    assert importlib.import_module("fbgemm_gpu").__version__ == "1.9.0+sparsel"


def pytest_configure():
    use_ours()
