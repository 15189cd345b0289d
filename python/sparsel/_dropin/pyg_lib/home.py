"""Where a program keeps what it downloads for pyg-lib. Nothing here writes to it."""

import os

_chosen: list[str] = []


def get_home_dir() -> str:
    default = os.environ.get("PYG_LIB_HOME", os.path.join("~", ".cache", "pyg_lib"))
    return _chosen[0] if _chosen else os.path.expanduser(default)


def set_home_dir(path: str | None) -> None:
    _chosen[:] = [] if path is None else [path]
