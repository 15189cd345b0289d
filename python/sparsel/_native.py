"""Finds the shared libraries, and asks the core what it runs on. Loads no framework."""

import ctypes
import functools
import os
from pathlib import Path


def library_path(name: str) -> Path:
    return Path(__file__).parent / "lib" / f"lib{name}.so"


@functools.cache
def _core() -> ctypes.CDLL:
    core = ctypes.CDLL(str(library_path("sparsel")))
    core.sparsel_instruction_set.restype = ctypes.c_char_p
    core.sparsel_supported_instruction_sets.restype = ctypes.c_char_p
    return core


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
