"""Which GPU kernels have passed, for each build, card and driver. Loads no framework."""

import functools
import hashlib
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

FAMILIES = ("graph", "segments", "neighbors", "sampling", "jagged", "tables")

PASSED_FOR_ALL: dict[str, tuple[str, ...]] = {"cuda": (), "hip": (), "musa": ()}
"""What `make on-card` has passed on each vendor's hardware. A user's own failure overrules it."""

_DESCRIBE = """
import ctypes, sys
describe = ctypes.CDLL(sys.argv[1]).sparsel_gpu_describe_devices
describe.restype = ctypes.c_char_p
sys.stdout.buffer.write(describe() or b"")
"""
_DRIVER_MODULES = ("nvidia", "amdgpu", "hydcu", "mtgpu")
_SECONDS_TO_DESCRIBE = 60


class Card(NamedTuple):
    name: str
    driver: str


@functools.cache
def cards(library: Path) -> list[Card]:
    """By their index. Another process asks the driver, or this one could no longer fork."""
    command = [sys.executable, "-I", "-S", "-c", _DESCRIBE, str(_kernels_of(library))]
    try:
        asked = subprocess.run(command, capture_output=True, timeout=_SECONDS_TO_DESCRIBE)
    except (OSError, subprocess.TimeoutExpired):
        return []
    interface, *names = asked.stdout.decode(errors="replace").split("\n")
    modules = (Path("/sys/module", module, "version") for module in _DRIVER_MODULES)
    driver = "/".join([interface, *(each.read_text().strip() for each in modules if each.exists())])
    return [Card(name, driver) for name in names]


@functools.cache
def build_of(library: Path) -> str:
    digest = hashlib.sha256(library.read_bytes())
    digest.update(_kernels_of(library).read_bytes())
    return digest.hexdigest()[:16]


def passed(library: Path, vendor: str) -> set[str]:
    """The families that are known to work on every card that this process can see."""
    trusted = set(PASSED_FOR_ALL[vendor])
    if not os.path.isdir(home()) or not os.path.isdir(home() / build_of(library)):
        return trusted
    folders = {_folder(library, card) for card in cards(library)}
    return {
        family
        for family in FAMILIES
        if folders and all(_has_passed(each / family, family in trusted) for each in folders)
    }


def record(library: Path, card: Card, family: str, has_passed: bool) -> None:
    folder = _folder(library, card)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / family).write_bytes(b"passed\n" if has_passed else b"failed\n")


def home() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "sparsel", "checks")


def _kernels_of(library: Path) -> Path:
    is_emulator = "emulator" in library.name
    return library.with_name("libsparsel_gpu_emulator.so" if is_emulator else "libsparsel_gpu.so")


def _folder(library: Path, card: Card) -> Path:
    return home() / build_of(library) / hashlib.sha256("\n".join(card).encode()).hexdigest()[:16]


def _has_passed(verdict: Path, otherwise: bool) -> bool:
    try:
        return verdict.read_bytes() == b"passed\n"
    except OSError:
        return otherwise
