import re

import pytest

from tests.processes import ROOT, SPARSEL, printed_accuracy, profile_rows, run, served_calls

WORKERS = """
import multiprocessing, subprocess, sys
from sparsel import _profile

def work(_):
    _profile.count_original("op", "a reason", 0.25)

if __name__ == "__main__":
    work(0)
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:  # Ends its workers by signal.
            pool.map(work, range(10))
    subprocess.run([sys.executable, "-c", "import workers; workers.work(0)"], check=True)
    sys.exit(5)
"""
SPARSE_MM = """
import torch
a, x = torch.eye(3), torch.ones(3, 2)
for _ in range(3):
    torch.sparse.mm(a.to_sparse_csr(), x)
torch.sparse.mm(a.to_sparse_coo(), x)
"""
LAYERS = """\
import time, torch, torch_geometric, torch_sparse

class Own(torch_geometric.nn.MessagePassing):
    def message(self, x_j, waves):
        if waves:
            return x_j.sin()
        return x_j

    def forward(self, edges, x, waves):
        return self.propagate(edges, x=x, waves=waves)

x, edges = torch.ones(100, 64, requires_grad=True), torch.randint(100, [2, 10_000])
Own()(edges, x=x, waves=False).sum().backward()
Own()(edges, x=x, waves=True).sum().backward()
time.sleep(0.3)
torch_sparse.SparseTensor.eye(100) @ x
"""


def test_unchanged_gcn_learns_cora_on_our_kernels(data_dir):
    result = run(SPARSEL, "run", "--profile", ROOT / "examples" / "gcn.py", data_dir / "cora.npz")
    assert printed_accuracy(result.stdout) >= 79
    # Two layers, forward and backward, for 100 epochs, and one evaluation.
    assert served_calls(result.stderr) >= 2 * 2 * 100 + 2
    # The second layer has only seven features.
    rows = profile_rows(result.stderr)
    assert {row: calls for row, calls in rows.items() if row[1] == "original"} == {
        ("GCNConv.propagate", "original", "it is too small to gain"): 101
    }


def test_table_says_who_served_each_call_and_why():
    assert profile_rows(run(SPARSEL, "run", "--profile", "-c", SPARSE_MM).stderr) == {
        ("torch.sparse.mm", "sparsel", "cpu back end"): 3,
        ("torch.sparse.mm", "original", "it is too small to gain"): 1,
    }


def test_it_says_why_a_program_is_not_faster(tmp_path):
    (tmp_path / "train.py").write_text(LAYERS)
    report = run(SPARSEL, "run", "--profile", "train.py", cwd=tmp_path).stderr
    assert profile_rows(report) == {
        ("Own.propagate", "sparsel", "cpu back end"): 2,
        ("Own.propagate", "original", "`sin` needs a row for each edge"): 1,
        ("Own.propagate.backward", "sparsel", "cpu back end"): 3,
        ("SparseTensor.matmul", "sparsel", "cpu back end"): 1,
    }
    assert "a row for each edge (at train.py:6)" in report
    whole, *parts = map(float, re.findall(r"^ +([\d.]+) s ", report, re.MULTILINE))
    assert sum(parts) == pytest.approx(whole, abs=0.03)
    assert parts[-1] >= 0.3


def test_disable_leaves_sparse_mm_to_torch():
    result = run(SPARSEL, "run", "--profile", "-c", SPARSE_MM, env={"SPARSEL_DISABLE": 1})
    assert "No call reached sparsel" in result.stderr
    assert "SPARSEL_DISABLE is set" in result.stderr


def test_one_table_adds_up_all_processes(tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    command = [SPARSEL, "run", "--profile", "workers.py"]
    result = run(*command, cwd=tmp_path, env={"TMPDIR": temporary}, check=False)
    assert (result.returncode, result.stdout) == (5, "")
    assert profile_rows(result.stderr) == {("op", "original", "a reason"): 22}
    assert "5500.0" in result.stderr
    assert not list(temporary.iterdir())


def test_table_follows_the_traceback():
    result = run(SPARSEL, "run", "--profile", "-c", "1 / 0", check=False)
    assert result.returncode == 1
    assert "division by zero\n\nsparsel profile\n" in result.stderr


def test_rewrites_are_listed_once_with_their_reasons():
    records = "gather\tb\t\ngather\ta\t\ngather\ta\t\nlookup\tc\tits dtype is not float32\nlook"
    program = f"import os; open(os.environ['_SPARSEL_REWRITE_REPORT'], 'a').write({records!r})"
    assert run(SPARSEL, "run", "--profile", "-c", program).stderr.splitlines()[-3:] == [
        "rewrite  nodes  outcome",
        "gather       2  rewritten (at a, ...)",
        "lookup       1  left alone: its dtype is not float32 (at c)",
    ]
