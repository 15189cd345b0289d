"""The table of takeovers, and all that reads it."""

import importlib
import importlib.util
import sys
from types import SimpleNamespace

import pytest

from sparsel import _info
from sparsel._takeover import Unrecognised, disabled, gloo, pyg_index
from sparsel._takeover.table import TAKEOVERS
from tests.processes import SPARSEL, profile_rows, run
from tests.torch.takeover import docs_table

NAMES = [takeover.name for takeover in TAKEOVERS]
NEW_ROWS = """
import sys, sparsel
from sparsel._takeover import dropins
from sparsel._takeover.table import TAKEOVERS, Takeover

dropins._DIRECTORY = "ours"
TAKEOVERS += [
    Takeover("package", "A package", {}, "Any", "sparsel._dropin.package"),
    Takeover("work", "Its work", {"library": "take_over"}, "Version 1", "hooks"),
]
sparsel._takeover.settings._parse_disable.cache_clear()
sparsel.install()
print("hooks" in sys.modules)
import library, package
print(library.worker, package.author)
"""
HOOKS = """
from sparsel._takeover import Unrecognised

def take_over(library):
    if library.version != 1:
        raise Unrecognised
    library.worker = "sparsel"
"""
PYG_PROGRAM = """
import sys; sys.modules["pyg_lib"] = None
import torch, torch_geometric as pyg, torch_sparse
pyg.utils.spmm(torch_sparse.SparseTensor.eye(3), torch.ones(3, 2))
torch.sparse.mm(torch.eye(3).to_sparse_csr(), torch.ones(3, 2))
graph = pyg.data.Data(edge_index=torch.tensor([[0, 1], [1, 0]]), num_nodes=2)
print(next(iter(pyg.loader.NeighborLoader(graph, [1]))).get("num_sampled_nodes"))
print(hasattr(torch.ops.fbgemm, "invert_permute"))
"""


@pytest.mark.parametrize("takeover", TAKEOVERS, ids=NAMES)
def test_each_row_leads_to_its_code(takeover):
    assert NAMES.count(takeover.name) == 1
    assert takeover.name == takeover.name.lower()
    assert importlib.util.find_spec(takeover.module) is not None
    assert takeover.is_drop_in != bool(takeover.hooks)
    for function in takeover.hooks.values():
        assert callable(getattr(importlib.import_module(takeover.module), function))


def test_the_docs_show_the_table():
    assert docs_table.PAGE.read_text() == docs_table.updated_page(), docs_table.__doc__


@pytest.fixture
def with_new_rows(tmp_path):
    def run_with(version):
        (tmp_path / "ours").mkdir()
        (tmp_path / "ours" / "package.py").write_text("author = 'sparsel'")
        (tmp_path / "package.py").write_text("author = 'original'")
        (tmp_path / "library.py").write_text(f"version, worker = {version}, 'original'")
        (tmp_path / "hooks.py").write_text(HOOKS)
        return run(SPARSEL, "run", "--profile", "-c", NEW_ROWS, cwd=tmp_path)

    return run_with


def test_a_row_and_a_module_make_a_takeover(with_new_rows):
    assert with_new_rows(1).stdout == "False\nsparsel sparsel\n"


def test_an_unknown_version_is_left_alone_and_the_profile_says_so(with_new_rows):
    result = with_new_rows(2)
    assert result.stdout == "False\noriginal sparsel\n"
    assert "work is off (Its work): sparsel recognises only this: Version 1." in result.stderr


@pytest.mark.parametrize(
    ("hook", "library"),
    [
        (gloo.take_over, {}),
        (gloo.take_over, {"_new_process_group_helper": lambda kind: None}),
        (pyg_index.take_over, {}),
        (pyg_index.take_over, {"index2ptr": lambda index: None}),
    ],
)
def test_hooks_change_nothing_that_they_do_not_recognise(hook, library):
    module = SimpleNamespace(**library)
    with pytest.raises(Unrecognised):
        hook(module)
    assert vars(module) == library


def test_a_takeover_that_cannot_load_warns_and_the_profile_says_so(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.7.1'")
    result = run(SPARSEL, "run", "--profile", "-c", "import torch", cwd=tmp_path)
    assert result.stderr.count("torch runs without sparsel: sparsel needs PyTorch 2.10") == 1
    assert "sparse_mm is off (`torch.sparse.mm`, " in result.stderr


@pytest.mark.parametrize(
    ("setting", "off"),
    [
        ("", []),
        ("0", []),
        ("1", NAMES),
        ("True", NAMES),
        ("gloo,1", NAMES),
        ("fbgemm", ["fbgemm"]),
        (" Gloo, pyg_spmm,", ["pyg_spmm", "gloo"]),
    ],
)
def test_disable_takes_a_flag_or_names(monkeypatch, capsys, setting, off):
    monkeypatch.setenv("SPARSEL_DISABLE", setting)
    assert list(filter(disabled, NAMES)) == off
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("setting", ["fbgem", "gloo,pyg-spmm", "false", ","])
def test_a_word_that_is_no_name_turns_all_off_and_says_so_once(monkeypatch, capsys, setting):
    monkeypatch.setenv("SPARSEL_DISABLE", setting)
    assert all(map(disabled, NAMES))
    [message] = capsys.readouterr().err.splitlines()
    assert f"holds {setting.removeprefix('gloo,')!r}, so every takeover is off" in message
    assert message.endswith(", ".join(NAMES))


def test_a_misspelt_name_stops_no_program():
    command = [sys.executable, "-W", "error", "-m", "sparsel", "run", "--profile", "-c", "print(1)"]
    result = run(*command, env={"SPARSEL_DISABLE": "fbgem"})
    assert result.stdout == "1\n"
    before, profile = result.stderr.split("sparsel profile")
    assert before.count("holds 'fbgem'") == profile.count("holds 'fbgem'") == 1


@pytest.mark.parametrize(
    ("setting", "products", "printed"),
    [
        ("sparse_mm,fbgemm", ["spmm"], "[1, 1]\nFalse\n"),
        ("pyg_sampler", ["spmm", "torch.sparse.mm"], "None\nTrue\n"),
    ],
)
def test_only_the_named_takeovers_are_off(setting, products, printed):
    result = run(SPARSEL, "run", "--profile", "-c", PYG_PROGRAM, env={"SPARSEL_DISABLE": setting})
    assert result.stdout == printed
    assert products == [name for name, _, _ in sorted(profile_rows(result.stderr)) if "mm" in name]
    noted = [name for name in NAMES if f"SPARSEL_DISABLE turns off {name} (" in result.stderr]
    assert noted == setting.split(",")


def test_a_drop_in_is_turned_off_by_its_name(tmp_path):
    (tmp_path / "torch_sparse.py").write_text("print('original')")
    env = {"SPARSEL_DISABLE": "torch_sparse"}
    result = run(SPARSEL, "run", "-c", "import torch_sparse", cwd=tmp_path, env=env)
    assert result.stdout == "original\n"


def test_starting_loads_no_hook():
    loaded = run(SPARSEL, "run", "--distributed", "-c", "import sys; print(*sys.modules)").stdout
    assert "sparsel._takeover.table" in loaded.split()
    assert not {takeover.module for takeover in TAKEOVERS} & set(loaded.split())


def test_info_lists_the_table(monkeypatch):
    monkeypatch.setenv("SPARSEL_DISABLE", "fbgemm")
    report = _info.collect()
    section = report["takeovers"]
    states = {row["name"]: row["state"] for row in section["known"]}
    assert states == {**dict.fromkeys(NAMES, "on"), "fbgemm": "off", "gloo": "needs --distributed"}
    assert (section["enabled"], section["remedy"]) == (True, "unset SPARSEL_DISABLE")
    assert "fbgemm (off): `torch.ops.fbgemm` operators" in _info.as_text(report)

    monkeypatch.setenv("SPARSEL_DISABLE", "glue")
    section = _info.collect()["takeovers"]
    assert not section["enabled"]
    assert "holds 'glue'" in section["reason"]
