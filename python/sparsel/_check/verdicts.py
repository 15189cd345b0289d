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
_DRIVER_FILES = (
    *(Path("/sys/module", name, "version") for name in ("nvidia", "amdgpu", "hydcu", "mtgpu")),
    Path("/usr/local/Ascend/driver/version.info"),
)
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
    return [Card(name, "/".join([interface, *driver_versions()])) for name in names]


def driver_versions() -> list[str]:
    return [path.read_text().split()[0] for path in _DRIVER_FILES if os.access(path, os.R_OK)]


@functools.cache
def build_of(library: Path) -> str:
    """Of a native library, or of the folder of Triton kernels."""
    files = sorted(library.glob("*.py")) if library.is_dir() else [library, _kernels_of(library)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def knows(library: Path) -> bool:
    return os.path.isdir(home()) and os.path.isdir(home() / build_of(library))


def passed(library: Path, vendor: str) -> set[str]:
    """The families that are known to work on every card that this process can see."""
    trusted = PASSED_FOR_ALL[vendor]
    return passed_on(library, cards(library), trusted) if knows(library) else set(trusted)


def passed_on(library: Path, all_cards: list[Card], trusted: tuple[str, ...] = ()) -> set[str]:
    folders = {_folder(library, card) for card in all_cards}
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
