"""Runs each family's check in a process of its own, keeps the verdicts, and prints a table."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sparsel import __version__

from . import verdicts

_CHILD = [sys.executable, "-m", "sparsel._check.child"]
_SECONDS_OF_A_CHILD = 300
_COLUMNS = ("Family", "Kernels", "Portable", "Cases", "Kernels, ms", "Portable, ms", "Speed-up")

Event = dict[str, Any]


class Outcome(NamedTuple):
    """Of the kernels, or of the portable path."""

    cases: int
    seconds: dict[str, float]
    problem: str | None


class Row(NamedTuple):
    family: str
    kernels: Outcome | None
    portable: Outcome | None


class CannotCheckError(Exception):
    pass


def check(families: Sequence[str], device: str | None, json_path: Path | None) -> bool:
    """Whether everything has passed."""
    events, ending = _run_child("targets", device or "")
    if not events or "problem" in events[0]:
        raise CannotCheckError(events[0]["problem"] if events else ending)
    report: list[Event] = []
    has_passed = True
    for target in events:
        card = _card_of(target)
        print(_heading(target, card), _line(_COLUMNS), "|---|---|---|--:|--:|--:|--:|", sep="\n")
        rows, unkept = [], None
        for family in (each for each in families if each in target["families"]):
            rows.append(row := _check_family(target, family))
            print(_line(_cells(row)), flush=True)
            if card is not None and row.kernels is not None:
                unkept = _record(target, card, row) or unkept
            report.append(_as_json(target, card, row))
            if json_path is not None:
                json_path.write_text(json.dumps(report, indent=2))
        problems = list(_problems(rows))
        has_passed = has_passed and not problems
        print("", *problems, sep="\n")
        if unkept is not None:
            raise CannotCheckError(
                f"the outcome cannot be kept: {unkept}. Set XDG_CACHE_HOME to a folder that you "
                "can write to, here and for your programs."
            )
        for line in _consequences(target, card, rows):
            print(line)
    return has_passed


def _is_triton(target: Event) -> bool:
    return "card" in target


def _is_switched_on(target: Event, row: Row) -> bool:
    """Triton's kernels were tuned on no chip, so they must also beat a portable path that works."""
    speed_up = _speed_up(row)
    is_slower = _is_triton(target) and speed_up is not None and speed_up <= 1
    return _verdict(row.kernels) == "passed" and not is_slower


def _card_of(target: Event) -> verdicts.Card | None:
    if _is_triton(target):
        return verdicts.Card(*target["card"])
    if not target["is_gpu"]:
        return None
    cards = verdicts.cards(Path(target["library"]))
    if target["index"] >= len(cards):
        raise CannotCheckError(
            f"torch sees {target['device']}, but sparsel's kernels do not. "
            "They may be built with a toolkit that is newer than the driver."
        )
    return cards[target["index"]]


def _run_child(*arguments: str) -> tuple[list[Event], str]:
    """What it has reported, and how it ended."""
    setting = "gpu-emulator" if os.environ.get("SPARSEL_BACKEND") == "gpu-emulator" else ""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as log:
        try:
            child = subprocess.run(
                [*_CHILD, log.name, setting, *arguments],
                env=os.environ | {"SPARSEL_BACKEND": "cpu"},
                capture_output=True,
                timeout=_SECONDS_OF_A_CHILD,
            )
            ending = _ending(child)
        except subprocess.TimeoutExpired:
            ending = f"did not end within {_SECONDS_OF_A_CHILD} s"
        return [json.loads(line) for line in log if line.endswith("\n")], ending


def _ending(child: "subprocess.CompletedProcess[bytes]") -> str:
    last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if child.returncode < 0:
        return f"crashed ({signal.strsignal(-child.returncode)}) {last_words}".strip()
    return last_words or f"ended with status {child.returncode}"


def _check_family(target: Event, family: str) -> Row:
    outcomes: dict[str, Outcome] = {}
    sides = ["kernels", "portable"] if target["library"] else ["portable"]
    while sides:  # A failure may leave the device unusable, so the child ends with the first.
        events, ending = _run_child(family, target["device"], target["library"], *sides)
        while sides:
            side = sides.pop(0)
            outcomes[side] = _outcome([each for each in events if each["side"] == side], ending)
            if outcomes[side].problem:
                break
    return Row(family, outcomes.get("kernels"), outcomes["portable"])


def _outcome(events: list[Event], ending: str) -> Outcome:
    seconds = {each["case"]: each["seconds"] for each in events if "seconds" in each}
    cases = len({each["case"] for each in events if "case" in each})
    last = events[-1] if events else {}
    if last.get("is_done"):
        return Outcome(cases, seconds, None)
    return Outcome(cases, seconds, f"{last.get('case', 'starting')}: {last.get('problem', ending)}")


def _record(target: Event, card: verdicts.Card, row: Row) -> OSError | None:
    try:
        verdicts.record(Path(target["library"]), card, row.family, _is_switched_on(target, row))
    except OSError as error:
        return error
    return None


def _verdict(outcome: Outcome | None) -> str:
    return "none" if outcome is None else "FAILED" if outcome.problem else "passed"


def _speed_up(row: Row) -> float | None:
    if not (row.kernels and row.portable) or row.kernels.problem or row.portable.problem:
        return None
    ratios = [row.portable.seconds[case] / ours for case, ours in row.kernels.seconds.items()]
    return statistics.geometric_mean(ratios)


def _cells(row: Row) -> list[str]:
    sides = row.kernels, row.portable
    times = [
        f"{1e3 * sum(each.seconds.values()):.2f}" if each and not each.problem else ""
        for each in sides
    ]
    cases, ratio = max(each.cases for each in sides if each), _speed_up(row)
    return [row.family, *map(_verdict, sides), str(cases), *times, f"{ratio:.1f}" if ratio else ""]


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _heading(target: Event, card: verdicts.Card | None) -> str:
    where = f"{card.name}, driver {card.driver}" if card else target["chip"]
    build = f" (build {verdicts.build_of(Path(target['library']))})" if card else ""
    return f"sparsel {__version__}{build}, torch {target['torch']}, {target['device']}: {where}\n"


def _problems(rows: list[Row]) -> Iterator[str]:
    for row in rows:
        for side, outcome in (("kernels", row.kernels), ("portable", row.portable)):
            if outcome and outcome.problem:
                problem = " ".join(outcome.problem.replace("`", "'").split())[:400]
                yield f"- {row.family}, {side}: `{problem}`"


def _consequences(target: Event, card: verdicts.Card | None, rows: list[Row]) -> Iterator[str]:
    if not target["library"]:
        yield f"The portable path serves this device, as {target['why']}."
    if card is None:
        return
    kernels = "Triton's kernels" if _is_triton(target) else "The kernels"
    for is_on, serve in ((True, "now serve"), (False, "do not serve")):
        if families := [row.family for row in rows if _is_switched_on(target, row) == is_on]:
            yield f"{kernels} {serve} {', '.join(families)} on this kind of card."
    if not _is_triton(target) and len(set(verdicts.cards(Path(target["library"])))) > 1:
        yield "A program gets only the families that have passed on every card that it sees."


def _as_json(target: Event, card: verdicts.Card | None, row: Row) -> Event:
    return {
        "device": target["device"],
        "chip": card.name if card else target["chip"],
        "driver": card and card.driver,
        "is_triton": _is_triton(target),
        "family": row.family,
        "kernels": row.kernels and row.kernels._asdict(),
        "portable": row.portable and row.portable._asdict(),
        "speed_up": _speed_up(row),
    }
