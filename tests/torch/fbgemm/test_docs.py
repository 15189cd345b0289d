from tests.torch.fbgemm import support_table


def test_the_support_table_is_current():
    assert support_table.PAGE.read_text() == support_table.updated_page(), support_table.__doc__


def test_the_table_of_supplied_operators_is_current():
    assert support_table.PAGE.read_text() == support_table.page_with_supplied(), (
        support_table.__doc__
    )
