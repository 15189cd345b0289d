import doctest

from tests.fbgemm import support_table


def test_the_support_table_is_current():
    assert support_table.PAGE.read_text() == support_table.updated_page(), support_table.__doc__


def test_the_examples_print_what_they_show():
    page = support_table.PAGE.read_text().replace("```", "")
    examples = doctest.DocTestParser().get_doctest(page, {}, "fbgemm.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted > 0
    assert failed == 0
