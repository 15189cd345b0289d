"""The docs' examples print what they show, and their links lead somewhere."""

import re

import pytest

from tests.pages import BLOCK, PAGES, check_examples, name_of, with_examples
from tests.processes import ROOT


@pytest.mark.parametrize("page", with_examples(tensorflow=False), ids=name_of)
def test_the_examples_print_what_they_show(page, tmp_path):
    check_examples(page, tmp_path)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []


def test_the_make_targets_that_pages_name_exist():
    rules = "".join(path.read_text() for path in [ROOT / "Makefile", *ROOT.glob("make/*.mk")])
    text = "".join(page.read_text() for page in PAGES)
    code = [*re.findall(r"`make [^`]+", text), *(block for _, block in BLOCK.findall(text))]
    named = set(re.findall(r"\bmake ([a-z-]+)", "\n".join(code)))
    assert {"demo", "test"} <= named <= set(re.findall(r"^([a-z-]+):", rules, re.MULTILINE))
