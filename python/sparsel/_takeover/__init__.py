"""Takeovers: each reroutes one piece of another library's work. table.py lists them."""

from .settings import disabled

__all__ = ["Unrecognised", "disabled"]


class Unrecognised(Exception):
    """Raised by a hook, before it has changed anything, for a library that it does not know."""
