"""Talks to a back end's library, through frontends/torch/registry.cpp and signals.cpp."""

import ctypes
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from . import forks
from .errors import Refusal

_KINDS = (None, ValueError, IndexError, MemoryError)
_libraries: list[ctypes.PyDLL] = []


class _Parameter(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("is_tensor", ctypes.c_bool),
        ("is_list", ctypes.c_bool),
        ("is_optional", ctypes.c_bool),
    )


class _Failure(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_uint8),
        ("message", ctypes.c_char_p),
        ("operator", ctypes.c_char_p),
        ("scope", ctypes.c_char_p),
        ("item", ctypes.c_int64),
        ("argument", ctypes.c_char_p),
        ("problem", ctypes.c_char_p),
    )


@functools.cache
def load(path: Path) -> ctypes.PyDLL:
    library = ctypes.PyDLL(str(path))
    library.sparsel_has_kernel.restype = ctypes.c_bool
    library.sparsel_register.restype = ctypes.c_void_p
    library.sparsel_give_back.argtypes = [ctypes.c_void_p]
    main_thread = ctypes.c_ulong(threading.main_thread().ident or 0)
    library.sparsel_watch_signals(ctypes.py_object(calling(print, True).__code__), main_thread)
    forks.when_threads_are_lost(library.sparsel_use_own_threads)
    _libraries.append(library)
    return library


def has_kernel(path: Path, kernel: str) -> bool:
    return bool(load(path).sparsel_has_kernel(kernel.encode()))


def register(
    path: Path, kernel: str, schema: torch.FunctionSchema, key: str, hides_kind: bool = False
) -> Callable[[], None]:
    """Puts a library's kernel under any operator that takes its arguments. The result undoes that.

    No Python runs in such a call. With `hides_kind`, it raises only RuntimeError.
    """
    parameters = (_Parameter * len(schema.arguments))(*map(_parameter, schema.arguments))
    texts = (text.encode() for text in (kernel, *schema.name.split("::"), key))
    library, count = load(path), ctypes.c_size_t(len(parameters))
    handle = library.sparsel_register(*texts, parameters, count, ctypes.c_bool(hides_kind))
    if handle is None:
        raise ImportError(f"{schema.name}: the Python package and {path.name} do not match")
    return functools.partial(library.sparsel_give_back, handle)


def _parameter(argument: torch.Argument) -> _Parameter:
    kind: Any = argument.type
    if is_optional := isinstance(kind, torch.OptionalType):
        kind = kind.getElementType()
    if is_list := isinstance(kind, torch.ListType):
        kind = kind.getElementType()
    is_tensor = isinstance(kind, torch.TensorType)
    return _Parameter(argument.name.encode(), is_tensor, is_list, is_optional)


def calling(operator: Callable[..., Any], may_stop: bool) -> Callable[..., Any]:
    """`operator`, with the errors of a native kernel restored, since torch keeps only their text.

    If it `may_stop`, what a signal's handler raises meanwhile ends it. The kernel knows by the code
    that calls it.
    """

    def interruptible(*args: Any) -> Any:
        try:
            return operator(*args)
        except Exception as error:
            _raise_cause(error)
            raise

    def to_the_end(*args: Any) -> Any:
        try:
            return operator(*args)
        except Exception as error:
            _raise_cause(error)
            raise

    return interruptible if may_stop else to_the_end


def _raise_cause(error: Exception) -> None:
    if torch.compiler.is_compiling():
        return
    for library in _libraries:
        library.sparsel_raise_interrupt()
        library.sparsel_take_failure(ctypes.byref(failure := _Failure()))
        # A call that did not come through here may have left an older one.
        if (kind := _KINDS[failure.kind]) and str(error).startswith(failure.message.decode()):
            texts = failure.argument, failure.problem, failure.operator, failure.scope
            argument, problem, operator, scope = (text.decode() for text in texts)
            item = None if failure.item < 0 else failure.item
            raise Refusal(kind, argument, problem, operator, scope, item).error() from None
