"""Finds the shared libraries, and asks the core what it runs on. Loads no framework."""

import ctypes
import functools
import os
from pathlib import Path
from typing import Any


def library_path(name: str) -> Path:
    return Path(__file__).parent / "lib" / f"lib{name}.so"


@functools.cache
def _core() -> ctypes.CDLL:
    core = ctypes.CDLL(str(library_path("sparsel")))
    core.sparsel_instruction_set.restype = ctypes.c_char_p
    core.sparsel_supported_instruction_sets.restype = ctypes.c_char_p
    return core


@functools.cache
def net() -> ctypes.CDLL:
    path = library_path("sparsel_net")
    if not path.exists():
        raise FileNotFoundError(
            "sparsel was built without its collectives, as by a first `make demo`. "
            "Run `make build` in its checkout, or install it again."
        )
    return ctypes.CDLL(str(path))


class _Plugin(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("name", ctypes.c_char_p),
        ("skipped", ctypes.c_char_p),
        ("protocol_count", ctypes.c_uint32),
        ("protocols", ctypes.POINTER(ctypes.c_int32)),
    )


def plugins() -> list[dict[str, Any]]:
    """The NIC plugins, in the order of loading: each one's protocols, or why it was skipped."""
    found, count = ctypes.POINTER(_Plugin)(), ctypes.c_uint32()
    net().SparselNetGetPlugins(ctypes.byref(found), ctypes.byref(count))
    return [
        {
            "path": os.fsdecode(plugin.path),
            "name": os.fsdecode(plugin.name),
            "protocols": plugin.protocols[: plugin.protocol_count],
            "skipped": plugin.skipped and os.fsdecode(plugin.skipped),
        }
        for plugin in found[: count.value]
    ]


def plugin_obstacle(protocol: int) -> str | None:
    """Why the plugin of this protocol cannot work on this host, if it says so."""
    ask = net().SparselNetGetObstacle
    ask.restype = ctypes.c_char_p
    obstacle: bytes | None = ask(protocol, None)
    return None if obstacle is None else os.fsdecode(obstacle)


def supported_instruction_sets() -> list[str]:
    """What both this build and this processor can run, fastest first."""
    names: bytes = _core().sparsel_supported_instruction_sets()
    return names.decode().split()


def instruction_set() -> str:
    """The instruction set in use. Raises ValueError if SPARSEL_ISA names an unusable one."""
    name: bytes | None = _core().sparsel_instruction_set()
    if name is None:
        supported = ", ".join(supported_instruction_sets())
        raise ValueError(
            f"SPARSEL_ISA is {os.environ['SPARSEL_ISA']!r}, but this machine runs only: {supported}"
        )
    return name.decode()
