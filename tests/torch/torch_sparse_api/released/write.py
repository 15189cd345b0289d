"""Writes the two files beside it. Run it with the release that they stand for."""

import io
import zipfile
from pathlib import Path

import torch

import sparsel.fbgemm
import sparsel.nn  # noqa: F401
import torch_sparse as ts
from torch_sparse import SparseTensor


def program(a: SparseTensor, x: torch.Tensor) -> torch.Tensor:
    a = ts.fill_diag(a.coalesce(), 2.0)
    return ts.matmul(ts.matmul(ts.t(a), a), x)


folder, script = Path(__file__).parent, io.BytesIO()
torch.jit.save(torch.jit.script(program), script)
with zipfile.ZipFile(script) as given, zipfile.ZipFile(folder / "script.pt", "w") as archive:
    for name in given.namelist():
        if not name.endswith("debug_pkl"):  # Those hold the sources, and their paths.
            archive.writestr(name, given.read(name), zipfile.ZIP_DEFLATED)

names = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("sparsel::")]
schemas = [f"{torch._C._get_schema(name, '')}\n" for name in sorted(names)]
(folder / "operators.txt").write_text("".join(schemas))
