"""Hands `import fbgemm_gpu` to sparsel. Every start of Python runs this, so it imports nothing."""

import sys


class _Finder:
    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> object:
        if name != "fbgemm_gpu":
            return None
        try:
            from sparsel._takeover import fbgemm_gpu_import
        except ImportError:  # sparsel was uninstalled, and an original may still be there.
            return None
        return fbgemm_gpu_import.find_spec(cls)


sys.meta_path.insert(0, _Finder)
