import re
import shlex
import shutil

import pytest
import scipy.sparse as sp

import torch_sparse
from benchmarks import suites
from benchmarks.harness import pages, results
from benchmarks.harness.command import main
from benchmarks.suites.graph.api import CALLS
from tests.torch.benchmarks.test_report import PAGES

NOT_WALKED = {
    *("partition", "random_walk", "saint_subgraph", "sample", "sample_adj"),
    "has_metis",
    *("cuda", "pin_memory", "is_pinned"),  # These need a GPU.
    *("storage", "backend_name", "__version__"),
}
TENSORFLOW_SUITES = [name for name in suites.PAGES if name.startswith("tf_")]


@pytest.fixture(autouse=True)
def _no_original_and_no_data(monkeypatch):
    monkeypatch.delenv("SPARSEL_ORIGINAL_PYTHON", raising=False)
    monkeypatch.delenv("SPARSEL_ZENTF_PYTHON", raising=False)
    monkeypatch.delenv("SPARSEL_DATA_DIR", raising=False)


def test_every_suite_runs_and_agrees_with_its_reference(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("SPARSEL_TENSORFLOW_PYTHON", raising=False)
    output, oblong = tmp_path / "results.json", tmp_path / "oblong.npz"
    sp.save_npz(oblong, sp.random_array((30, 50), density=0.1, rng=0))
    arguments = ["--quick", "--threads", "1", "--width", "5", "--graph", "powerlaw-2k", str(oblong)]
    assert main([*arguments, "--output", str(output)]) == 0, capsys.readouterr().out

    report = results.load(output)
    assert list(report) == [name for name in suites.load() if name not in TENSORFLOW_SUITES]
    assert report["spmm"]["command"] == shlex.join(["python", "-m", "benchmarks", *arguments])
    del report["api"]  # Only the original can check it.
    cases = [case for group in results.groups(report) for case in group["cases"]]
    assert all(case["timings"][0]["agrees"] for case in cases)
    assert [t for case in cases for t in case["timings"] if t["agrees"] is False] == []
    assert all(case["ratios"].keys() >= {"SciPy"} for case in report["spmm"]["groups"][0]["cases"])
    for case in report["training"]["groups"][0]["cases"]:
        assert case["profile"]["kernel_seconds"]
    assert output.with_suffix(".png").read_bytes().startswith(b"\x89PNG")

    folder = shutil.copytree(PAGES, tmp_path / "performance")
    pages.update(results.load(output), folder)
    rewritten = "".join(page.read_text() for page in folder.iterdir())
    assert rewritten.count(report["spmm"]["command"]) == len(results.load(output))


def test_the_api_suite_names_every_public_method_and_function():
    methods = {name for name in dir(torch_sparse.SparseTensor) if not name.startswith("_")}
    walked = set(re.findall(r"(\w+)\(", " ".join(CALLS)))
    assert (methods | set(torch_sparse.__all__)) - walked - NOT_WALKED == set()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--graph", "kora"], "no graph 'kora'"),
        (["--peer", "scipi"], "--peer 'scipi' is none of"),
        (["--match", "nothing"], "--match nothing fits none"),
    ],
)
def test_bad_input_is_named_before_anything_runs(arguments, message, capsys):
    assert main(["--quick", "--suite", "spmm", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_another_programs_file_is_not_overwritten(tmp_path, capsys):
    (tmp_path / "mine.json").write_text("{}")
    assert main(["--quick", "--suite", "spmm", "--output", str(tmp_path / "mine.json")]) == 2
    assert "holds no benchmark results" in capsys.readouterr().err
    assert (tmp_path / "mine.json").read_text() == "{}"
