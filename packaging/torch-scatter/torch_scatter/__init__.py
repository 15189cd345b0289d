"""Replaces itself with sparsel's torch_scatter, which lives where pip cannot overwrite it."""

import importlib
import sys

from sparsel._takeover import dropins

del sys.modules[__name__]
dropins.serve(__name__)
importlib.import_module(__name__)
