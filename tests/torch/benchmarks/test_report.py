import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks import BenchmarkError
from benchmarks.harness import layouts, pages, results
from benchmarks.harness.command import main

PAGE = Path(__file__).parents[3] / "docs" / "performance.md"
SUITES = {"walks": SimpleNamespace(PAGE="graphs")}


def case(graph, width, ratio, failure=None):
    timing = {"form": "", "agrees": True, "error": None, "peak_bytes": None}
    spread = {"contender": 1, "median": ratio, "low": 0.9 * ratio, "high": 1.1 * ratio}
    return {
        "operation": "sum",
        "graph": graph,
        "variant": f"width {width}",
        "failure": failure,
        "timings": [
            timing | {"peer": "sparsel", "seconds": [0.002]},
            timing | {"peer": "peer", "seconds": [0.002 * ratio]},
        ],
        "ratios": {} if failure else {"peer": spread},
        "profile": None,
    }


def suite(*cases, target=3):
    group = {"title": "Work", "layout": "grid", "targets": {"peer": target}, "cases": list(cases)}
    facts = {"date": "2026-01-01", "command": "bench", "machine": "CPU", "processes": {}}
    return facts | {"seconds": 1.0, "notes": [], "groups": [group]}


@pytest.mark.parametrize(("target", "verdict"), [(1.9, "met"), (2.1, "MISSED")])
def test_the_geometric_mean_meets_the_target_and_losses_show(target, verdict):
    report = {"spmm": suite(case("g", 1, 0.5), case("g", 16, 8), target=target)}
    assert layouts.targets(report).rows == [
        ["Work", "peer", str(target), "2.00", "0.50 to 8.00", "1 of 2", verdict]
    ]


def test_a_failed_case_keeps_a_target_from_being_met():
    report = {"spmm": suite(case("g", 1, 9), case("g", 16, 9, failure="wrong"))}
    assert layouts.targets(report).rows[0][-1] == "FAILED"
    assert "FAILED: sum, g, width 16: wrong" in next(layouts.details(report, compact=True)).notes


def test_both_layouts_show_every_case():
    report = {"spmm": suite(case("g", 128, 0.999), case("g", 16, 4), case("h", 16, 20))}
    assert next(layouts.details(report, compact=True)).rows == [
        ["sum", "g", "4.00", "0.99", "±10%"],
        ["sum", "h", "20", "", "±10%"],
    ]
    lines = next(layouts.details(report, compact=False)).rows
    assert len(lines) == 3
    assert lines[1] == ["sum, g, width 16", "2 ms", "4.00 (3.60-4.40)"]


def test_a_graphs_name_stays_text():
    (table,) = layouts.details({"spmm": suite(case("a|b\n<i>*_c_d", 1, 2))}, compact=True)
    assert r"| a\|b \<i\>\*\_c_d |" in table.markdown()
    assert "a|b <i>*_c_d" in table.plain()


def test_updating_the_page_replaces_its_figures_and_keeps_its_prose(tmp_path):
    copy = Path(shutil.copy(PAGE, tmp_path))
    pages.update({"spmm": suite(case("earlier", 1, 2))}, SUITES, tmp_path)
    pages.update({"spmm": suite(case("later", 1, 2))}, SUITES, tmp_path)
    before, after = PAGE.read_text(), copy.read_text()
    assert "| later |" in after
    assert "| earlier |" not in after
    figures = re.compile("written by make bench.*?<!-- end of", re.DOTALL)
    assert figures.split(after) == figures.split(before)
    assert copy.with_suffix(".png").stat().st_size < 200_000


def test_a_suite_with_a_page_of_its_own_touches_no_other(tmp_path):
    (tmp_path / "performance").mkdir()
    own = Path(shutil.copy(PAGE, tmp_path / "performance" / "graphs.md"))
    main_page = Path(shutil.copy(PAGE, tmp_path))
    pages.update({"walks": suite(case("walked", 1, 2))}, SUITES, tmp_path)
    assert "| walked |" in own.read_text()
    assert "(graphs.png)" in own.read_text()
    assert list(tmp_path.rglob("*.png")) == [own.with_suffix(".png")]
    assert main_page.read_text() == PAGE.read_text()


def test_a_page_without_markers_leaves_every_page_alone(tmp_path):
    (tmp_path / "performance").mkdir()
    (tmp_path / "performance" / "graphs.md").write_text("prose")
    shutil.copy(PAGE, tmp_path)
    report = {name: suite(case("g", 1, 2)) for name in ("spmm", "walks")}
    with pytest.raises(BenchmarkError, match="lacks the markers"):
        pages.update(report, SUITES, tmp_path)
    assert {path.read_text() for path in tmp_path.rglob("*.*")} == {"prose", PAGE.read_text()}


def test_files_merge_in_the_suites_order_and_the_later_one_wins(tmp_path):
    first, second, merged = (tmp_path / name for name in ("1.json", "2.json", "all.json"))
    results.save({"api": suite(case("g", 1, 2)), "spmm": suite(case("old", 1, 2))}, first)
    results.save({"spmm": suite(case("new", 1, 2))}, second)
    assert main(["--report", str(first), str(second), "--output", str(merged)]) == 0
    report = results.load(merged)
    assert [group["cases"][0]["graph"] for group in results.groups(report)] == ["new", "g"]


def test_missing_results_are_named(tmp_path, capsys):
    assert main(["--report", str(tmp_path / "absent.json")]) == 2
    assert f"cannot read results from {tmp_path}" in capsys.readouterr().err


def test_a_failed_case_sets_the_exit_status(tmp_path):
    results.save({"spmm": suite(case("g", 1, 2, failure="wrong"))}, tmp_path / "r.json")
    assert main(["--report", str(tmp_path / "r.json")]) == 1
