from tests.pages import check_examples
from tests.processes import ROOT


def test_the_examples_print_what_they_show():
    check_examples(ROOT / "docs" / "tables.md")
