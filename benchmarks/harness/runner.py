"""Runs one suite's cases, as the user narrowed them, and gathers the results."""

import datetime
import os
import platform
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from benchmarks.harness.cases import Case, Group, Process
from benchmarks.harness.measure import Effort, measure
from benchmarks.harness.pool import Pool
from benchmarks.harness.results import GroupResult, SuiteResult

_DESCRIBED = (Process.SPARSEL, Process.ORIGINAL, Process.TENSORFLOW, Process.ZENTF)


@dataclass(frozen=True)
class Runner:
    pool: Pool
    effort: Effort
    scratch: Path
    command: str
    peers: Sequence[str] = ()
    matches: Sequence[str] = ()
    profiles: bool = False

    def narrowed(self, cases: Iterable[Case]) -> Iterator[Case]:
        for case in cases:
            if self.matches and not any(match in case.name for match in self.matches):
                continue
            ours, *others = case.contenders
            if not self.pool.offers(ours.process):
                continue
            peers = [
                contender
                for contender in others
                if self.pool.offers(contender.process)
                and (not self.peers or contender.peer in self.peers)
            ]
            profiles = self.profiles and not ours.process.has_tensorflow
            measures_kernels = case.measures_kernels or profiles
            yield replace(case, contenders=(ours, *peers), measures_kernels=measures_kernels)

    def run(self, name: str, cases: Sequence[Case], notes: list[str]) -> SuiteResult:
        start = time.perf_counter()
        groups: dict[Group, GroupResult] = {}
        progress = tqdm(cases, desc=name, unit="case", disable=None, leave=False)
        for case in progress:
            progress.set_postfix_str(case.name[:50])
            if case.group not in groups:
                groups[case.group] = GroupResult(
                    title=case.group.title,
                    layout=case.group.layout,
                    comparisons=[each.title for each in case.group.comparisons],
                    cases=[],
                )
            groups[case.group]["cases"].append(measure(case, self.pool, self.effort, self.scratch))
        has_tensorflow = cases[0].contenders[0].process.has_tensorflow
        return SuiteResult(
            date=datetime.date.today().isoformat(),
            command=self.command,
            machine=f"{_processor()}, {self.pool.threads} threads",
            processes={
                process.value: self.pool.descriptions[process]
                for process in _DESCRIBED
                if process in self.pool.descriptions and process.has_tensorflow == has_tensorflow
            },
            seconds=time.perf_counter() - start,
            notes=notes,
            groups=list(groups.values()),
        )


def _processor() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()} with {len(os.sched_getaffinity(0))} CPUs"
