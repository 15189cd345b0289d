"""Runs programs the way a user's shell would."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SPARSEL = Path(sys.executable).with_name("sparsel")
_ROW = re.compile(r"^(.+?) +(\d+) +[\d.]+  (\w+) +(.+?)(?: \(at \S+:\d+\))?$", re.MULTILINE)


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
    """The table of `sparsel run --profile`, as {(operation, served by, why): calls}."""
    _, table = stderr.split("served by  why\n")
    rows = Counter()
    for name, calls, by, why in _ROW.findall(table):
        rows[name, by, why] += int(calls)
    return dict(rows)


def served_calls(stderr):
    """How many calls, forward and backward, the profile credits to sparsel's CPU kernels."""
    rows = profile_rows(stderr)
    return sum(calls for (_, _, why), calls in rows.items() if why == "cpu back end")


def printed_accuracy(stdout):
    """The percentage that examples/gcn.py prints."""
    return float(stdout.removeprefix("test accuracy: ").rstrip("%\n"))
