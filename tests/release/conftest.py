import sys

import pytest

from tests.processes import ROOT, run


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    sources = [ROOT, *sorted((ROOT / "packaging").iterdir())]
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, *sources)
    return {path.name.partition("-")[0]: path for path in folder.iterdir()}
