"""Runs programs the way a user's shell would."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SPARSEL = Path(sys.executable).with_name("sparsel")


def run(*command, check=True, env=None, **options):
    result = subprocess.run(
        [str(part) for part in command],
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        text=True,
        **options,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def profile_rows(stderr):
    """The table of `sparsel run --profile`, as {(operator, served by, why): calls}."""
    _, table = stderr.split("served by  why\n")
    cells = [line.split(maxsplit=4) for line in table.splitlines()]
    return {(name, by, why): int(calls) for name, calls, _, by, why in cells if calls.isdigit()}


def spmm_calls(stderr):
    """How many products, forward and backward, the profile credits to sparsel's CPU kernels."""
    rows = profile_rows(stderr)
    return sum(rows.get((name, "sparsel", "cpu back end"), 0) for name in ("spmm", "spmm_grads"))


def printed_accuracy(stdout):
    """The percentage that examples/gcn.py prints."""
    return float(stdout.removeprefix("test accuracy: ").rstrip("%\n"))
