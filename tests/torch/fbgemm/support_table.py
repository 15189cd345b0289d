"""The tables of docs/fbgemm.md. `python -m tests.torch.fbgemm.support_table` rewrites them."""

from collections import defaultdict

from sparsel.fbgemm._serving import SUPPLIED, SUPPORT
from tests.pages import with_table
from tests.processes import ROOT

PAGE = ROOT / "docs" / "fbgemm.md"
GRADIENTS = "Arguments with a gradient"
NUMBERS = "uint8, int8 to int64, fp16, bf16, fp32, fp64"
SPELT_OUT = {
    "indices": "int32, int64",
    "indices; any weights": "int32, int64; weights also of other dtypes",
    "numbers": NUMBERS,
    "any": f"bool, {NUMBERS}",
}


def updated_page():
    alike = defaultdict(list)
    for name, row in sorted(SUPPORT.items(), key=lambda item: item[0].lower()):
        assert row.backends == "cpu, gpu, portable", f"the page says that {name} runs everywhere"
        alike[SPELT_OUT.get(row.dtypes, row.dtypes), row.gradients or "None"].append(f"`{name}`")
    rows = [(", ".join(names), *support) for support, names in alike.items()]
    return with_table(PAGE, "support", ("Operators", "Dtypes", GRADIENTS), rows)


def page_with_supplied():
    alike = defaultdict(list)
    for name in sorted(SUPPLIED, key=str.lower):
        alike[SUPPLIED[name] or "None"].append(f"`{name}`")
    rows = [(", ".join(names), gradients) for gradients, names in alike.items()]
    return with_table(PAGE, "supplied", ("Operators", GRADIENTS), rows)


if __name__ == "__main__":
    PAGE.write_text(updated_page())
    PAGE.write_text(page_with_supplied())
