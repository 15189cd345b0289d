"""The takeovers in docs/command.md. `python -m tests.torch.takeover.docs_table` rewrites them."""

from sparsel._takeover.table import TAKEOVERS
from tests.pages import with_table
from tests.processes import ROOT

PAGE = ROOT / "docs" / "command.md"


def switched_on_by(takeover):
    ways = [f"`sparsel run --{takeover.option}`" if takeover.option else "`sparsel run`"]
    if takeover.comes_with in [each.name for each in TAKEOVERS if each.is_drop_in]:
        ways.append(f"installing sparsel's `{takeover.comes_with.replace('_', '-')}`")
    elif takeover.comes_with:
        ways.append(f"`import {takeover.comes_with}`")
    if takeover.stands_by:
        ways.append("`import sparsel.fbgemm`")
    return ", or ".join(ways)


def updated_page():
    header = ("Name", "Takes over", "Switched on by", "Recognises")
    rows = [
        (f"`{each.name}`", each.reroutes, switched_on_by(each), each.recognised_by)
        for each in TAKEOVERS
    ]
    return with_table(PAGE, "takeovers", header, rows)


if __name__ == "__main__":
    PAGE.write_text(updated_page())
