"""The support table of docs/fbgemm.md. `python -m tests.torch.fbgemm.support_table` rewrites it."""

import re

from sparsel.fbgemm._serving import SUPPORT
from tests.processes import ROOT

PAGE = ROOT / "docs" / "fbgemm.md"
START = "<!-- support: written by python -m tests.torch.fbgemm.support_table -->"
END = "<!-- end of support -->"


def updated_page():
    rows = [
        f"| `{name}` | {row.dtypes} | {row.gradients} | {row.backends} |"
        for name, row in sorted(SUPPORT.items(), key=lambda item: item[0].lower())
    ]
    header = ["| Operator | Dtypes | Gradients | Back ends |", "|---|---|---|---|"]
    table = "\n".join([START, "", *header, *rows, "", END])
    return re.sub(f"{START}.*{END}", lambda _: table, PAGE.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(updated_page())
