"""Runs the examples of the docs. docs/contributing/README.md says how a page marks them."""

import doctest
import os
import re
import sys
from pathlib import Path

from tests.processes import ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_ON_LOOPBACK = {
    "PET_RDZV_BACKEND": "c10d",  # torchrun's options
    "PET_RDZV_ENDPOINT": "127.0.0.1:0",
    "PET_LOCAL_ADDR": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}


def name_of(page):
    return str(page.relative_to(ROOT))


def with_examples(*, tensorflow):
    """TensorFlow's pages run in its own environment."""
    return [
        page
        for page in PAGES
        if (code := "".join(_blocks(page, "pycon", "python", "console")))
        and ("sparsel_tensorflow" in code) == tensorflow
    ]


def check_examples(page, folder):
    session = "\n".join(_blocks(page, "pycon"))
    examples = doctest.DocTestParser().get_doctest(session, {}, page.name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert failed == 0
    assert attempted > 0 or not session

    transcript = "".join(_blocks(page, "console"))
    for program in _blocks(page, "python"):
        name = program.partition("\n")[0].removeprefix("# ")
        assert name.endswith(".py"), "a program starts with its file's name"
        assert name in transcript, f"no command runs {name}"
        (folder / name).write_text(program)
    for call in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, _, shown = call.partition("\n")
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        result = run("sh", "-c", command, cwd=folder, env={"PATH": path, **_ON_LOOPBACK})
        printed = result.stdout + result.stderr
        assert _lines(shown) <= _lines(printed), printed


def with_table(page, name, header, rows):
    """The page's text, with this table between its two comments of that name."""
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    lines.insert(1, "|" + "---|" * len(header))
    place = re.compile(f"(<!-- {name}:.*?-->).*(<!-- end of {name} -->)", re.DOTALL)
    text, count = place.subn(
        lambda match: "\n".join([match[1], "", *lines, "", match[2]]), page.read_text()
    )
    assert count == 1
    return text


def _blocks(page, *languages):
    return [code for language, code in BLOCK.findall(page.read_text()) if language in languages]


def _lines(output):
    """Times differ from run to run, and so do the widths and the order of a profile's rows."""
    return {" ".join(re.sub(r"\d+(\.\d+|%)", "_", line).split()) for line in output.splitlines()}
