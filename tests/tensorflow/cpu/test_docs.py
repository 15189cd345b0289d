import pytest

from tests.pages import check_examples, name_of, with_examples


@pytest.mark.parametrize("page", with_examples(tensorflow=True), ids=name_of)
def test_the_examples_print_what_they_show(page, tmp_path):
    check_examples(page, tmp_path)
