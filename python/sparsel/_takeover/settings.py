"""Which takeovers the user wants. It is kept in the environment, so that children agree."""

import functools
import os
import sys

from .table import TAKEOVERS, Takeover

_ALL = {"1", "all", "on", "true", "yes"}


def disabled(name: str) -> bool:
    """Whether SPARSEL_DISABLE turns off the takeover of this name."""
    return _read_disable()[0][name]


def all_disabled() -> bool:
    return all(_read_disable()[0].values())


def complaint() -> str | None:
    """What is wrong with SPARSEL_DISABLE, if anything."""
    return _read_disable()[1]


def request(option: str) -> None:
    os.environ[_variable(option)] = "1"


def is_requested(takeover: Takeover) -> bool:
    return takeover.option is None or os.environ.get(_variable(takeover.option)) == "1"


def _variable(option: str) -> str:
    return f"SPARSEL_{option.upper()}"


def _read_disable() -> tuple[dict[str, bool], str | None]:
    return _parse_disable(os.environ.get("SPARSEL_DISABLE") or "0")


@functools.cache
def _parse_disable(setting: str) -> tuple[dict[str, bool], str | None]:
    """A word that is no name turns everything off, as that includes whatever it was meant to be."""
    names = [takeover.name for takeover in TAKEOVERS]
    if setting == "0":
        return dict.fromkeys(names, False), None
    words = {word.strip().lower() for word in setting.split(",")} - {""} or {setting}
    if unknown := sorted(words - _ALL - set(names)):
        problem = (
            f"SPARSEL_DISABLE holds {unknown[0]!r}, so every takeover is off. "
            f"It takes 0, 1 or a list of: {', '.join(names)}"
        )
        # No warning: a filter could hide it, or make it fail the program's own import.
        print(f"sparsel: {problem}", file=sys.stderr)
        return dict.fromkeys(names, True), problem
    return {name: name in words or bool(words & _ALL) for name in names}, None
