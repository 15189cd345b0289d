import shutil
from pathlib import Path

import pytest

from benchmarks import BenchmarkError, suites
from benchmarks.harness import command, layouts, pages, results
from benchmarks.harness.command import main

PAGES = Path(__file__).parents[3] / "docs" / "performance"


def case(graph, width, ratio, failure=None, operation="sum"):
    timing = {"form": "", "agrees": True, "error": None, "peak_bytes": None}
    spread = {"contender": 1, "median": ratio, "low": 0.9 * ratio, "high": 1.1 * ratio}
    return {
        "operation": operation,
        "data": graph,
        "variant": f"width {width}",
        "failure": failure,
        "timings": [
            timing | {"peer": "sparsel", "seconds": [0.002]},
            timing | {"peer": "peer", "seconds": [0.002 * ratio]},
        ],
        "ratios": {} if failure else {"peer": spread},
        "profile": None,
    }


def suite(*cases, layout="mean"):
    group = {"title": "Work", "layout": layout, "comparisons": ["peer"], "cases": list(cases)}
    facts = {"date": "2026-01-01", "command": "bench", "machine": "CPU", "processes": {}}
    return facts | {"seconds": 1.0, "notes": [], "groups": [group]}


def page_rows(*cases, **settings):
    return [table.rows for table in layouts.for_page(suite(*cases, **settings)) if table.rows]


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(PAGES, tmp_path / "performance"))


def test_a_page_has_the_geometric_mean_and_names_a_loss_by_what_sets_it_apart():
    assert page_rows(case("g", 1, 0.5), case("g", 16, 8)) == [
        [["Work", "peer", "2.00", "0.50 to 8.00", "1 of 2: width 1 (0.50)"]]
    ]


def test_many_losses_are_named_by_where_they_are():
    losses = [case(graph, width, 0.5) for graph in "abc" for width in (1, 16)]
    (((*_, slower),),) = page_rows(*losses, case("d", 1, 2))
    assert slower == "6 of 7; only on a, b and c"
    (((*_, slower),),) = page_rows(*(case(graph, 1, 0.5) for graph in "abcde"), case("a", 64, 2))
    assert slower == "5 of 6; only at width 1"


def test_a_breakdown_names_the_losses_in_place_of_the_mean():
    cases = case("g", 1, 0.5), case("h", 1, 8), case("g", 1, 2, operation="max")
    mean = ["Work", "peer", "2.00", "0.50 to 8.00", "1 of 3"]
    slower = ["sum", "2.00", "0.50 to 8.00", "1 of 2: g (0.50)"]
    faster = ["max", "2.00", "2.00 to 2.00", "none of 1"]
    assert page_rows(*cases, layout="operations") == [[mean], [slower, faster]]
    assert page_rows(*cases, layout="slower calls") == [[mean], [slower]]


def test_a_failed_case_shows_beside_the_mean_and_in_a_note():
    cases = case("g", 1, 9), case("g", 16, 9, failure="wrong")
    assert page_rows(*cases)[0][0][-1] == "none of 1; 1 FAILED"
    assert list(layouts.notes(suite(*cases), False)) == ["FAILED: sum, g, width 16: wrong"]


def test_a_peer_that_is_wrong_or_cannot_run_is_noted():
    wrong, unable = case("g", 1, 2), case("h", 1, 2) | {"ratios": {}}
    wrong["timings"][1]["agrees"] = False
    unable["timings"][1]["error"] = "no such dtype"
    assert list(layouts.notes(suite(wrong, unable), quotes_errors=True)) == [
        "In 1 of the cases the result of peer fails the check that sparsel's passes.",
        "peer cannot run 1 of the cases. For example: no such dtype",
    ]
    (table,) = layouts.for_terminal(suite(wrong, unable))
    assert [row[-1] for row in table.rows] == ["2.00 (1.80-2.20), its result is off", "not run"]


def test_the_terminal_shows_every_case_and_no_loss_as_a_tie():
    (table,) = layouts.for_terminal(suite(case("g", 128, 0.999), case("g", 16, 4)))
    assert table.rows == [
        ["sum, g, width 128", "2 ms", "0.99 (0.90-1.10)"],
        ["sum, g, width 16", "2 ms", "4.00 (3.60-4.40)"],
    ]


def test_a_graphs_name_stays_text():
    (table,) = layouts.for_terminal(suite(case("a|b\n<i>*_c_d", 1, 2)))
    assert r"| sum, a\|b \<i\>\*\_c_d, width 1 |" in table.markdown()
    assert "a|b <i>*_c_d" in table.plain()


def test_each_suite_has_its_figures_once_and_on_its_own_page():
    found = [
        (name, path.stem)
        for path in PAGES.iterdir()
        for name, figures in pages.FIGURES.findall(path.read_text())
        if figures.strip()
    ]
    assert sorted(found) == sorted(suites.PAGES.items())


def test_an_update_replaces_the_figures_of_its_suites_and_nothing_else(folder, monkeypatch):
    monkeypatch.setattr(command, "_PAGES", folder)
    measured, path = ("backward", "api", "dlrm"), folder.with_suffix(".json")
    for graph in ("earlier", "later"):
        results.save(dict.fromkeys(measured, suite(case(graph, 1, 2), layout="list")), path)
        assert main(["--report", str(path), "--update-docs"]) == 0

    before, after = ("".join(map(contents(f).get, sorted(contents(f)))) for f in (PAGES, folder))
    assert pages.FIGURES.sub("", after) == pages.FIGURES.sub("", before)
    old, new = (dict(pages.FIGURES.findall(text)) for text in (before, after))
    assert {name for name in old if new[name] != old[name]} == set(measured)
    assert all(
        "| sum, later," in new[name] and "| sum, earlier," not in new[name] for name in measured
    )


def test_a_suite_names_only_the_conditions_that_its_page_does_not(tmp_path):
    page = tmp_path / "fbgemm.md"
    markers = "<!-- jagged: written by make bench -->\n<!-- end of jagged -->"
    page.write_text(f"{markers}\n- Machine: CPU.\n- sparsel: torch 1,\n  SciPy 1.\n")
    for torch, note in (("1", ""), ("2", "sparsel: torch 2, SciPy 1. "), ("1", "")):
        processes = {"sparsel": {"torch": torch, "SciPy": "1"}}
        pages.update({"jagged": suite(case("g", 1, 2)) | {"processes": processes}}, tmp_path)
        assert f"\n{note}Measured on 2026-01-01 by `bench`.\n" in page.read_text()


@pytest.mark.parametrize(
    ("name", "message"), [("jagged", "lacks the markers"), ("unknown", "which no page has")]
)
def test_a_suite_without_a_place_leaves_every_page_alone(folder, name, message):
    (folder / "fbgemm.md").write_text("prose")
    before = contents(folder)
    with pytest.raises(BenchmarkError, match=message):
        pages.update(dict.fromkeys(("spmm", name), suite(case("g", 1, 2))), folder)
    assert contents(folder) == before


def test_files_merge_in_the_suites_order_and_the_later_one_wins(tmp_path):
    first, second, merged = (tmp_path / name for name in ("1.json", "2.json", "all.json"))
    results.save({"api": suite(case("g", 1, 2)), "spmm": suite(case("old", 1, 2))}, first)
    results.save({"spmm": suite(case("new", 1, 2))}, second)
    assert main(["--report", str(first), str(second), "--output", str(merged)]) == 0
    report = results.load(merged)
    assert [group["cases"][0]["data"] for group in results.groups(report)] == ["new", "g"]


def test_missing_results_are_named(tmp_path, capsys):
    assert main(["--report", str(tmp_path / "absent.json")]) == 2
    assert f"cannot read results from {tmp_path}" in capsys.readouterr().err


def test_a_failed_case_sets_the_exit_status(tmp_path):
    results.save({"spmm": suite(case("g", 1, 2, failure="wrong"))}, tmp_path / "r.json")
    assert main(["--report", str(tmp_path / "r.json")]) == 1
