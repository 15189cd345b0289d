import os
import sys
from pathlib import Path

import pytest

from tests.processes import ROOT, run


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """What `make wheels` writes. SPARSEL_DIST names a folder that it has written already."""
    if "SPARSEL_DIST" in os.environ:
        return Path(os.environ["SPARSEL_DIST"]).resolve()
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, ROOT / "make" / "wheels.py", "--dist", folder)
    return folder


@pytest.fixture(scope="session")
def wheels(dist):
    found = [*dist.glob("*-any.whl"), *dist.glob("*_x86_64.whl")]
    return {path.name.partition("-")[0]: path for path in found}
