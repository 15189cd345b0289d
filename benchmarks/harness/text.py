"""Tables and figures as text, for a terminal or for Markdown."""

import re
from dataclasses import dataclass

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


class Code(str):
    """A cell that Markdown shows as code."""


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]
    fold: str | None = None  # In Markdown, the rows show only after a click on this text.

    def plain(self) -> str:
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def markdown(self) -> str:
        rows = [[markdown(cell) for cell in row] for row in (self.header, *self.rows)]
        rows.insert(1, ["---"] * len(self.header))
        body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        if self.fold:
            return f"<details><summary>{self.fold}</summary>\n\n{body}\n\n</details>"
        return body


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def markdown(text: str) -> str:
    if isinstance(text, Code) and not {"`", "|"} & set(text):
        return f"`{printable(text)}`"
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def ratio(value: float) -> str:
    """Never shows a loss as 1.00."""
    if value < 0.1:
        return f"{value:.2g}"
    if value < 1:
        return f"{min(value, 0.99):.2f}"
    return f"{value:.2f}" if value < 10 else f"{value:.0f}"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"
