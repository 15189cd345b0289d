"""The docs' table of launches, waits and bytes is what a count in the interpreter gives.

SPARSEL_TEST_UPDATE_DOCS=1 rewrites it.
"""

import os
import re
from collections import Counter

import torch
from torch.utils._pytree import tree_leaves
from triton.runtime.interpreter import InterpreterBuilder

from sparsel import _triton
from sparsel._check import cases, child
from sparsel._ops import routes
from tests.processes import ROOT
from tests.torch.devices import simulated
from tests.torch.ops.cases import DEVICE
from tests.torch.triton import chipless

PAGE = ROOT / "docs" / "performance" / "triton.md"
TABLE = re.compile(r"(?<=<!-- counts -->\n\n).*?(?=\n<!-- end of counts -->)", re.DOTALL)

WAITING = {"_local_scalar_dense", "nonzero", "equal", "read"}
# These touch only as much of their first argument as they move.
GATHERS, SCATTERS = (
    {"index", "index_select", "gather"},
    {"index_add", "index_copy", "_index_put_impl", "scatter_add"},
)


def size(tree):
    return sum(each.nbytes for each in tree_leaves(tree) if isinstance(each, torch.Tensor))


def counted(case, monkeypatch):
    cost = Counter()

    def count_operator(name, args, result):
        if name.startswith("empty"):
            return
        cost.update(launches=1, waits=name in WAITING)
        if name in GATHERS:
            cost["bytes"] += size(args[1:]) + 2 * size(result)
        elif name in SCATTERS:
            cost["bytes"] += 2 * size(args[1:])
        else:
            cost["bytes"] += size(result) + size(args) * (name not in ("zero", "fill"))

    def counting(method, mask_at):
        def access(builder, pointers, *others):
            element = pointers.get_element_ty().primitive_bitwidth // 8
            cost["bytes"] += int(others[mask_at].data.sum()) * element
            return method(builder, pointers, *others)

        return access

    arguments, before = child._placed(case, DEVICE), len(chipless.launched)
    with monkeypatch.context() as patch:
        patch.setattr(simulated, "observers", [count_operator])
        for mask_at, name in enumerate(("create_masked_load", "create_masked_store")):
            patch.setattr(
                InterpreterBuilder, name, counting(getattr(InterpreterBuilder, name), mask_at)
            )
        child._usual(case.kernel)(*arguments)
    cost["launches"] += len(chipless.launched) - before
    return cost


def test_the_page_has_the_counts(monkeypatch):
    monkeypatch.setenv("SPARSEL_SYNC_CHECKS", "0")
    monkeypatch.setattr(chipless, "MOST_STEPS", 2**31)
    torch.manual_seed(0)
    made = [case for make in cases.CASES.values() for case in make(200)]
    rows = ["| Operator | Launches | Waits | kB moved |\n|---|--:|--:|--:|\n"]
    for name in _triton.KERNELS:
        case = max((each for each in made if each.kernel == name), key=lambda each: each.is_timed)
        child._usual("ind2ptr")(torch.tensor([0], device=DEVICE), 1)  # Makes the record of faults.
        ours = counted(case, monkeypatch)
        with monkeypatch.context() as patch:
            patch.setattr(routes, "triton_families", lambda _: ())
            theirs = counted(case, monkeypatch)
        cells = [f"{ours[key]} / {theirs[key]}" for key in ("launches", "waits")]
        moved = f"{ours['bytes'] / 1000:,.0f} / {theirs['bytes'] / 1000:,.0f}"
        rows.append(f"| `{name}` | {' | '.join(cells)} | {moved} |\n")
    if os.environ.get("SPARSEL_TEST_UPDATE_DOCS"):
        PAGE.write_text(TABLE.sub("".join(rows), PAGE.read_text()))
    assert TABLE.search(PAGE.read_text())[0] == "".join(rows)
