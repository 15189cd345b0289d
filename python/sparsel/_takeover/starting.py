"""Starts each takeover of the table on its import, in this process and in its children."""

import contextlib
import functools
import importlib
import os
import sys
import warnings
from collections.abc import Iterator
from types import ModuleType

from sparsel import _imports, _profile

from . import Unrecognised, dropins, fbgemm_gpu_import, settings
from .table import TAKEOVERS, Takeover

_STARTUP_DIRECTORY = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_startup")

_started: set[str] = set()


def start_all() -> None:
    if settings.all_disabled():
        everything_is_off = "SPARSEL_DISABLE is set, so other libraries keep their own work."
        _profile.note(settings.complaint() or everything_is_off)
        return
    enter_new_processes()
    for takeover in TAKEOVERS:
        if settings.disabled(takeover.name):
            _profile.note(f"SPARSEL_DISABLE turns off {takeover.name} ({takeover.reroutes}).")
        start(takeover)


def start_with(package: str) -> None:
    """Called by a drop-in package as it loads, which may be without `sparsel run`."""
    for takeover in TAKEOVERS:
        if package in takeover.comes_with and not takeover.is_drop_in:
            start(takeover)


def start(takeover: Takeover) -> None:
    name = takeover.name
    if name in _started or settings.disabled(name) or not settings.is_requested(takeover):
        return
    _started.add(name)
    if takeover.stands_by:
        fbgemm_gpu_import.install()
    elif takeover.is_drop_in:
        dropins.serve(name)
    for library in takeover.hooks:
        hook = functools.partial(_run_hook, takeover, library)
        if library == "torch":  # In two steps, as it may be sparsel._ops that first imports torch.
            _imports.when_imported("sparsel._ops", hook)
            _imports.when_imported("torch", functools.partial(_load_operators, takeover))
        else:
            _imports.when_imported(library, hook)


def enter_new_processes() -> None:
    """Have every Python started from here run our sitecustomize module."""
    inherited = os.environ.get("PYTHONPATH")
    paths = inherited.split(os.pathsep) if inherited else []
    if paths[:1] != [_STARTUP_DIRECTORY]:
        others = [path for path in paths if path != _STARTUP_DIRECTORY]
        os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP_DIRECTORY, *others])


def _load_operators(takeover: Takeover, _torch: ModuleType) -> None:
    with _or_left_alone(takeover, "torch"):
        importlib.import_module("sparsel._ops")


def _run_hook(takeover: Takeover, library: str, _imported: ModuleType) -> None:
    with _or_left_alone(takeover, library):
        hook = getattr(importlib.import_module(takeover.module), takeover.hooks[library])
        hook(sys.modules[library])


@contextlib.contextmanager
def _or_left_alone(takeover: Takeover, library: str) -> Iterator[None]:
    """The program's own import must succeed, whether or not we can take anything over."""
    is_off = f"{takeover.name} is off ({takeover.reroutes})"
    try:
        yield
    except Unrecognised:
        _profile.note(f"{is_off}: sparsel recognises only this: {takeover.recognised_by}.")
    except ImportError as error:
        _profile.note(f"{is_off}: {error}")
        warnings.warn(f"{library} runs without sparsel: {error}", stacklevel=1)
