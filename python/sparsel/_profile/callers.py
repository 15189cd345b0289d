"""Finds on the stack what the program has called, and from where."""

import os
import sys
import sysconfig
from collections.abc import Iterator
from types import FrameType

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INSIDE = tuple(_OURS + part for part in ("_ops", "_profile", "_imports.py", "_startup"))
_COMPANIONS = ("torch_sparse", "torch_scatter", "torch_cluster", "pyg_lib")
_LIBRARIES = ("torch", "torch_geometric", "fbgemm_gpu", "torchrec", "sparsel", *_COMPANIONS)
_STANDARD = sysconfig.get_path("stdlib")
_BACKWARD = ".backward"


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def operation(fallback: str = "") -> tuple[str, FrameType | None]:
    """The user's name for the outermost call into sparsel, and its frame.

    An autograd function on the way remembers the name, for its backward pass.
    """
    name, outermost, contexts = fallback, None, []
    for frame in _frames():
        code = frame.f_code
        if not code.co_filename.startswith(_OURS):
            if outermost is None and "_aot_autograd" in code.co_filename:
                name = "compiled graph"
            continue
        is_autograd = code.co_varnames[:1] == ("ctx",)
        if is_autograd and code.co_name == "backward":
            name, outermost = getattr(frame.f_locals["ctx"], "called_as", name) + _BACKWARD, frame
        elif is_autograd:
            contexts.append(frame.f_locals["ctx"])
        elif not code.co_filename.startswith(_INSIDE):
            name, outermost = _name_of(frame) or name, frame
    for context in contexts:
        context.called_as = name.removesuffix(_BACKWARD)
    return name, outermost


def _name_of(frame: FrameType) -> str | None:
    """A local `called_as` gives it. Otherwise it is that of the method or the function."""
    variables, function = frame.f_locals, frame.f_code.co_name
    if "called_as" in variables:
        return str(variables["called_as"])
    owner = variables.get("self")
    if "original" in variables and "args" in variables:  # It stands in for another library's.
        owner = next((a for a in variables["args"][:1] if hasattr(a, "named_modules")), None)
    package = frame.f_globals["__name__"].partition(".")[0]
    if frame.f_globals["__name__"] == "torch_sparse._methods" and "src" in variables:
        return f"SparseTensor.{function.strip('_')}"
    if function.startswith(("_", "<")) and not function.startswith("__"):
        return None
    if package == "torch":
        return f"torch.optim.{function}" if ".optim." in frame.f_globals["__name__"] else function
    if owner is not None:
        return f"{type(owner).__name__}.{function}".removesuffix(".forward")
    return f"{package}.{function}" if package in _COMPANIONS else function


def is_first_sight(frame: FrameType | None) -> bool:
    """One call may run many kernels. The mark is a flag that only a debugger would read."""
    if frame is None:
        return True
    is_new, frame.f_trace_lines = frame.f_trace_lines, False
    return is_new


def users_line() -> str:
    for frame in _frames():
        module, path = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        is_generated = module.endswith(("_propagate", "_edge_updater"))
        is_standard = path.startswith(_STANDARD) and "-packages" not in path
        if module.partition(".")[0] not in _LIBRARIES and not (is_generated or is_standard):
            return f"{os.path.basename(path)}:{frame.f_lineno}"
    return ""
