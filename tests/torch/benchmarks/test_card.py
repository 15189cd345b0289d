"""The command for a machine with a card, as far as it goes without one."""

import json
import sys

import pytest

from benchmarks import card
from sparsel import _native
from tests.processes import ROOT, run


def stage(name, code, seconds=30):
    return card.Stage(name, name.title(), [sys.executable, "-c", code], seconds)


def test_a_run_that_is_cut_short_keeps_what_it_has(tmp_path):
    figure = {
        "work": "SpMM",
        "measure": "speed-up",
        "value": 1.1,
        "cases": 3,
        "target": 1.2,
        "is_limit": False,
    }
    writes = f"open({str(tmp_path / 'hangs.json')!r}, 'w').write({json.dumps([figure])!r})"
    planned = [
        stage("works", "print('words')"),
        stage("fails", "raise SystemExit(1)"),
        stage("hangs", f"{writes}; import time; time.sleep(60)"),
        stage("late", "pass"),
    ]
    (tmp_path / "late.json").write_text(json.dumps([figure]))
    assert not card.run(planned, tmp_path, 4, "cuda")
    assert (tmp_path / "works.log").read_text() == "words\n"
    table = (tmp_path / "summary.md").read_text()
    assert table.splitlines()[2:] == [
        "| Works | passed |",
        "| Fails | FAILED |",
        "| Hangs | cut short |",
        "| SpMM: speed-up | 1.10 in 3 cases, which MISSES 1.2 |",
        "| Late | not reached |",
    ]
    page = tmp_path / "page.md"
    page.write_text(card.PAGE.read_text())
    card.update_page(tmp_path, page)
    assert (
        f"<!-- cuda: written by make on-card -->\n\n{table}\n<!-- end of cuda" in page.read_text()
    )


@pytest.mark.parametrize("is_needed", [False, True])
def test_a_check_that_hangs_fails_the_run(tmp_path, is_needed):
    hanging = stage("hangs", "import time; time.sleep(60)", 0.1)._replace(is_needed=is_needed)
    assert card.run([hanging], tmp_path, 9, "cuda") != is_needed


@pytest.mark.skipif(
    not _native.library_path("sparsel_torch_emulator").exists(), reason="the emulator is not built"
)
def test_the_kernels_benchmarks_run_in_the_emulator(tmp_path):
    arguments = "--json", tmp_path / "figures.json", "--only", "spmm", "updates", "tables", "jagged"
    emulated = {"SPARSEL_BACKEND": "gpu-emulator"}
    run(sys.executable, "-m", "benchmarks.gpu", *arguments, env=emulated, cwd=ROOT)
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert [each["target"] for each in figures] == [1.2] * 3 + [0.75] * 3
    assert all(each["value"] > 0 for each in figures)
