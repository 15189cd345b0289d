"""Starts sparsel in every Python process under `sparsel run`, found through PYTHONPATH.

A child may be any Python, with or without sparsel, so this file keeps to the oldest syntax.
"""

import importlib.util
import os
import sys

sys.path.remove(os.path.dirname(__file__))

if importlib.util.find_spec("sparsel") is not None:
    import sparsel
    from sparsel import _profile

    _profile.start()
    sparsel.install()

# Hand over to the sitecustomize that this one hides. `site` expects the error if there is none.
del sys.modules["sitecustomize"]
importlib.import_module("sitecustomize")
