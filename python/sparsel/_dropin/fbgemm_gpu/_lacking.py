"""Refuses what FBGEMM has and this package lacks."""

from collections.abc import Collection, Mapping
from typing import Any


def lacking(what: str) -> NotImplementedError:
    return NotImplementedError(
        f"sparsel's fbgemm_gpu does not implement {what}. "
        "For that, install the FBGEMM that is built for your torch."
    )


def check_options(
    given: Mapping[str, Any], idle: Collection[str], only_as: Mapping[str, Any]
) -> None:
    """`idle` options have no effect on the tables that we have, in FBGEMM either."""
    for name, value in given.items():
        if name in only_as and value != only_as[name]:
            raise lacking(f"{name}={value!r}")
        if name not in only_as and name not in idle:
            raise TypeError(f"__init__() got an unexpected keyword argument {name!r}")


class KeyValueOnly:
    """A name that TorchRec imports for every program, but uses only for such tables."""

    def __init__(self, *args: Any, **options: Any) -> None:
        raise lacking(f"SSD and key-value tables ({type(self).__name__})")
