"""Takeovers: each module here redirects one piece of another library's work to our kernels."""

import os


def disabled() -> bool:
    return os.environ.get("SPARSEL_DISABLE", "0") not in ("", "0")
