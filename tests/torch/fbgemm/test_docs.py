from tests.pages import check_examples
from tests.torch.fbgemm import support_table


def test_the_support_table_is_current():
    assert support_table.PAGE.read_text() == support_table.updated_page(), support_table.__doc__


def test_the_examples_print_what_they_show():
    check_examples(support_table.PAGE)
