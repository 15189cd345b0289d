"""Which fbgemm_gpu an import finds. None of these programs loads torch."""

import json
import shutil
import sys

import pytest

from sparsel import _info
from sparsel._takeover import dropins
from tests.processes import ROOT, run

OURS = dropins.our_spec("fbgemm_gpu").origin
FIND = """
import importlib.util, json, site, sys
site.addsitedir("site")
started = "sparsel" in sys.modules
{}
spec = importlib.util.find_spec("fbgemm_gpu")
print(json.dumps([spec and spec.origin, started]))
"""
RUN = "import sparsel; sparsel.install()"


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    return tmp_path / "site"


def install_distribution(site):
    shutil.copytree(ROOT / "packaging" / "fbgemm-gpu" / "site", site, dirs_exist_ok=True)


def found(site, code="", **env):
    """With nothing on the path but sparsel and `site`."""
    env = {"PYTHONPATH": ROOT / "python", **env}
    result = run(sys.executable, "-S", "-c", FIND.format(code), cwd=site.parent, env=env)
    origin, was_started = json.loads(result.stdout)
    assert not was_started
    return origin


def test_sparsel_run_stands_by_unless_it_is_turned_off(site):
    assert found(site) is None
    assert found(site, RUN) == OURS
    assert found(site, RUN, SPARSEL_DISABLE="fbgemm_gpu") is None


def test_the_distribution_stands_by_for_as_long_as_sparsel_is_there(site):
    install_distribution(site)
    assert found(site) == found(site, RUN) == found(site, SPARSEL_DISABLE=1) == OURS
    assert found(site, PYTHONPATH="") is None


def test_a_folder_that_pip_left_behind_is_no_original(site):
    install_distribution(site)
    (site / "fbgemm_gpu" / "__pycache__").mkdir(parents=True)
    assert found(site) == OURS


@pytest.mark.parametrize("code", ["", RUN])
def test_an_original_that_loads_is_left_as_it_is(site, code):
    install_distribution(site)
    (site / "fbgemm_gpu").mkdir()
    (original := site / "fbgemm_gpu" / "__init__.py").touch()
    code += "\nimport fbgemm_gpu; assert type(fbgemm_gpu.__loader__).__name__ == 'SourceFileLoader'"
    assert found(site, code, SPARSEL_DISABLE="fbgemm") == str(original)


def test_info_has_no_remedy_for_an_original():
    section = _info.collect()["fbgemm_gpu"]
    assert section.keys() == {"provider", "path"}
    assert section["provider"] == "original"
