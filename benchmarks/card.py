"""Builds, tests and times the GPU kernels within a time limit, the most valuable first.

Each stage writes its log and the summary as it goes, so a run that is cut short still counts.
"""

import argparse
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "contributing" / "gpu.md"

_CUT_SHORT, _NOT_REACHED = "cut short", "not reached"


class Stage(NamedTuple):
    name: str
    title: str
    command: list[str]
    most_seconds: float
    """So that one that hangs leaves time for the others."""
    is_needed: bool = False


def stages(out: Path, is_trial: bool) -> list[Stage]:
    def python(module: str, *arguments: str) -> list[str]:
        return [sys.executable, "-m", module, *arguments]

    def timing(name: str, title: str, seconds: float, *parts: str) -> Stage:
        arguments = "--json", str(out / f"{name}.json"), "--only", *parts
        return Stage(name, title, python("benchmarks.gpu", *arguments), seconds)

    build = ["make", "build-gpu", "build-gpu-native"]
    native = ["build/gpu/tests/core/gpu/gpu_native", "--large"]
    if is_trial:
        build = ["cmake", "--build", "--preset", "test", "--target", "gpu_emulated"]
        native = ["build/release/tests/core/gpu/gpu_emulated"]
    check = python("sparsel", "check", "--json", str(out / "check.json"))
    quick = "-k", "not compil and not opcheck"
    return [
        Stage("build", "The build", build, 240, True),
        Stage("check", "`sparsel check`", check, 120, True),
        Stage("native", "Every operator against the CPU's, in C++", native, 60, True),
        timing("spmm", "Timing SpMM and its gradients", 100, "spmm"),
        Stage("streams", "Faults, streams and graphs", python("pytest", "tests/torch/gpu"), 90),
        timing("steps", "Timing whole steps", 60, "steps"),
        timing("tables", "Timing tables and jagged copies", 120, "updates", "jagged", "tables"),
        Stage("ops", "The shared cases", python("pytest", "tests/torch/ops", *quick), 600),
    ]


def run_stage(stage: Stage, out: Path, seconds: float) -> str:
    with (out / f"{stage.name}.log").open("w") as log:
        child = subprocess.Popen(
            stage.command, cwd=ROOT, stdout=log, stderr=subprocess.STDOUT, start_new_session=True
        )
        try:
            return "passed" if child.wait(seconds) == 0 else "FAILED"
        except subprocess.TimeoutExpired:
            return _CUT_SHORT
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()


def run(planned: list[Stage], out: Path, seconds: float, target: str) -> bool:
    """Whether no stage has failed, and those that decide what is safe have ended."""
    out.mkdir(parents=True, exist_ok=True)
    for stage in planned:
        for suffix in ("log", "json"):
            (out / f"{stage.name}.{suffix}").unlink(missing_ok=True)
    outcomes = {stage.name: [stage.title, _NOT_REACHED] for stage in planned}

    def note(stage: Stage, outcome: str) -> None:
        outcomes[stage.name][1] = outcome
        results = {"target": target, "date": date.today().isoformat(), "stages": outcomes}
        (out / "results.json").write_text(json.dumps(results, indent=2))
        (out / "summary.md").write_text(summary(out))

    deadline = time.monotonic() + seconds
    for stage in planned:
        if (left := deadline - (start := time.monotonic())) <= 0:
            break
        note(stage, _CUT_SHORT)
        outcome = run_stage(stage, out, min(left, stage.most_seconds))
        note(stage, outcome)
        print(f"{stage.name}: {outcome}, {time.monotonic() - start:.0f} s", flush=True)
        if stage.name == "build" and outcome != "passed":
            return False
    has_failed = any(outcome == "FAILED" for _, outcome in outcomes.values())
    needed = (outcomes[stage.name][1] for stage in planned if stage.is_needed)
    return not has_failed and all(outcome == "passed" for outcome in needed)


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_text())
    except (
        FileNotFoundError,
        json.JSONDecodeError,
    ):  # Its stage was stopped before it had written.
        return []


def _rows(out: Path, results: dict[str, Any]) -> Iterator[tuple[str, str]]:
    is_timed = results["target"] != "emulator"
    for name, (title, outcome) in results["stages"].items():
        yield title, outcome
        for item in _read(out / f"{name}.json"):
            if name == "check":
                verdict = "none" if item["kernels"] is None else "passed"
                verdict = "FAILED" if (item["kernels"] or {}).get("problem") else verdict
                ratio = (
                    f", {item['speed_up']:.1f}x portable" if is_timed and item["speed_up"] else ""
                )
                kernels = "kernels in Triton" if item["is_triton"] else "kernels"
                yield f"Its `{item['family']}` {kernels}", verdict + ratio
            elif is_timed:
                value, target = item["value"], item["target"]
                is_met = value <= target if item["is_limit"] else value >= target
                verdict = f"{'meets' if is_met else 'MISSES'} {target}"
                yield (
                    f"{item['work']}: {item['measure']}",
                    f"{value:.2f} in {item['cases']} cases, which {verdict}",
                )


def summary(out: Path) -> str:
    results, checks = _read(out / "results.json"), _read(out / "check.json")
    where = "{chip}, driver {driver}".format(**checks[0]) if checks else results["target"]
    heading = "In the emulator" if results["target"] == "emulator" else where
    rows = (f"| {work} | {outcome} |\n" for work, outcome in _rows(out, results))
    return f"| {heading}, {results['date']} | Outcome |\n|---|---|\n{''.join(rows)}"


def update_page(out: Path, page: Path) -> None:
    if not (results := _read(out / "results.json")):
        sys.exit(f"error: {out} holds no results")
    name = results["target"]
    start, end = f"<!-- {name}: written by make on-card -->", f"<!-- end of {name} -->"
    block, table = re.compile(f"{start}.*?{end}", re.DOTALL), summary(out)
    page.write_text(block.sub(lambda _: f"{start}\n\n{table}\n{end}", page.read_text()))


def _vendor() -> str:
    import torch

    return "musa" if hasattr(torch, "musa") else "hip" if torch.version.hip else "cuda"


def main() -> None:
    parser = argparse.ArgumentParser("make on-card", description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "card")
    parser.add_argument("--seconds", type=float, default=570, help="for all stages together")
    parser.add_argument("--emulator", action="store_true", help="try it without a card")
    parser.add_argument("--update-docs", action="store_true", help="only copy the summary there")
    options = parser.parse_args()
    out = options.out.resolve()
    if options.update_docs:
        return update_page(out, PAGE)
    target = "emulator" if options.emulator else _vendor()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that the stage ends too.
    os.environ["SPARSEL_BACKEND"] = "gpu-emulator" if options.emulator else "gpu"
    os.environ["SPARSEL_TEST_DEVICE"] = {"emulator": "cpu", "hip": "cuda"}.get(target, target)
    has_passed = run(stages(out, options.emulator), out, options.seconds, target)
    print(f"\n{summary(out)}\nThe logs are in {out}.")
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
