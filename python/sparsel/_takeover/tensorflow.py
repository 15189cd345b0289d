"""What `sparsel run` and `sparsel info` know of sparsel_tensorflow, a distribution of its own."""

import atexit
import importlib
import importlib.util
import json
import subprocess
import sys
from types import ModuleType
from typing import Any

from sparsel import _profile

_INSTALL = "`pip install ./frontends/tensorflow` in sparsel's source"
_DESCRIBE = """
import json, warnings
version = None
try:
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "sparsel_tensorflow")
        import tensorflow
        version = tensorflow.__version__
        import sparsel_tensorflow
    problems = [str(w.message) for w in caught if str(w.message).startswith("sparsel_tensorflow")]
except ImportError as error:
    problems = [str(error)]
print(json.dumps([version, problems]))
"""


def take_over(_tensorflow: ModuleType) -> None:
    importlib.import_module("sparsel_tensorflow")


def register_layers(_keras: ModuleType) -> None:
    """The package could not do this itself if it was Keras that imported TensorFlow."""
    if hasattr(sys.modules.get("sparsel_tensorflow"), "__all__"):
        importlib.import_module("sparsel_tensorflow.layers")


def count_kernels(package: ModuleType) -> None:
    def report() -> None:
        for (operator, why), (calls, seconds) in package._plugin.take_counts().items():
            served_by = "original" if why else "sparsel"
            _profile.count_calls(operator, served_by, why or "cpu back end", calls, seconds)

    if _profile.is_on():
        report()  # Counting starts with the first call.
        atexit.register(report)


def describe() -> dict[str, Any]:
    """The section of `sparsel info`. TensorFlow is asked in another process, away from torch."""
    if importlib.util.find_spec("tensorflow") is None:
        reason = "not installed; only TensorFlow programs need it"
        return {"version": None, "reason": reason, "remedy": "pip install 'tensorflow-cpu==2.22.*'"}
    child = subprocess.run([sys.executable, "-c", _DESCRIBE], capture_output=True, text=True)
    if child.returncode != 0:
        reason = f"importing it ends with status {child.returncode}"
        return {"version": None, "reason": reason, "remedy": "reinstall TensorFlow and its plugins"}
    version, problems = json.loads(child.stdout.splitlines()[-1])
    if not problems:
        return {"version": version, "plugin": "sparsel_tensorflow"}
    reason, remedy = problems[0], _INSTALL if version else "reinstall TensorFlow"
    if reason.startswith("sparsel_tensorflow"):  # Its own messages end with their remedy.
        reason, _, remedy = reason.rpartition(": ")
    return {"version": version, "reason": reason, "remedy": remedy}
