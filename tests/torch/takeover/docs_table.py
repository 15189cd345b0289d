"""The takeovers in docs/command.md. `python -m tests.torch.takeover.docs_table` rewrites them."""

from sparsel._takeover.table import TAKEOVERS
from tests.pages import with_table
from tests.processes import ROOT

PAGE = ROOT / "docs" / "command.md"


def switched_on_by(takeover):
    ways = [f"`sparsel run --{takeover.option}`" if takeover.option else "`sparsel run`"]
    if set(takeover.comes_with) & {each.name for each in TAKEOVERS if each.is_drop_in}:
        names = " or ".join(f"`{name.replace('_', '-')}`" for name in takeover.comes_with)
        ways.append(f"installing sparsel's {names}")
    else:
        ways += [f"`import {name}`" for name in takeover.comes_with]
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
