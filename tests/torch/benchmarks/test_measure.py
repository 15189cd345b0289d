import os
from contextlib import closing
from functools import partial

import pytest

from benchmarks import BenchmarkError
from benchmarks.harness import bandwidth
from benchmarks.harness.cases import SPARSEL, Case, Comparison, Contender, Group, Process, against
from benchmarks.harness.measure import Effort, measure, ratios
from benchmarks.harness.pool import Pool
from tests.torch.benchmarks import contenders

GROUP = Group("Test", (against("peer"),))
ONE = partial(contenders.returns, 1.0)
TWO = partial(contenders.returns, 2.0)


@pytest.fixture(scope="module")
def pool():
    with closing(Pool({}, threads=1)) as pool:
        yield pool


@pytest.fixture
def run(pool, tmp_path):
    def run(ours, peer, references=None, **settings):
        both = (Contender(SPARSEL, ours), Contender("peer", peer))
        case = Case(GROUP, "op", "graph", both, references or both[1:], **settings)
        return measure(case, pool, Effort(seconds=0), tmp_path)

    return run


def test_a_right_result_is_timed_in_rounds_with_a_fresh_argument_for_each_call(run):
    result = run(contenders.needs_a_fresh_list, ONE)
    assert result["failure"] is None
    assert [len(timing["seconds"]) for timing in result["timings"]] == [3, 3]
    assert result["ratios"]["peer"]["contender"] == 1


def test_a_wrong_result_fails_and_gets_no_ratio(run):
    result = run(TWO, ONE)
    assert result["failure"] == "the result differs from that of peer"
    assert result["ratios"] == {}


def test_a_peers_fault_is_recorded_and_is_no_failure(run):
    references = (Contender("oracle", ONE),)
    wrong, unable = run(ONE, TWO, references), run(ONE, contenders.raises, references)
    assert wrong["failure"] is unable["failure"] is None
    assert wrong["timings"][1]["agrees"] is False
    assert unable["timings"][1]["error"] == "NotImplementedError: no such dtype"
    assert unable["ratios"] == {}


def test_without_the_original_the_next_reference_serves(run):
    original = Contender("original", TWO, process=Process.ORIGINAL)
    assert run(ONE, ONE, (original, Contender("oracle", ONE)))["timings"][0]["agrees"] is True
    assert run(ONE, ONE, (original,))["timings"][0]["agrees"] is None


def test_a_cases_own_number_of_threads_ends_with_it(run):
    assert run(contenders.counts_threads, TWO, threads=2)["failure"] is None
    assert run(contenders.counts_threads, ONE)["failure"] is None


def test_work_may_time_itself(run):
    assert run(contenders.times_itself, ONE)["timings"][0]["seconds"] == [0.25] * 3


def test_a_yardstick_is_timed_but_not_checked(pool, tmp_path):
    ours, yardsticks = Contender(SPARSEL, ONE), (bandwidth.memcpy(4096), bandwidth.read(4096))
    group = Group("Test", (against(bandwidth.MEMCPY), against(bandwidth.READ)))
    case = Case(group, "op", "graph", (ours, *yardsticks), (Contender("oracle", ONE),))
    result = measure(case, pool, Effort(seconds=0), tmp_path)
    assert [timing["agrees"] for timing in result["timings"]] == [True, None, None]
    assert list(result["ratios"]) == ["memcpy", "read"]


def test_peak_memory_counts_what_a_call_frees_again(run):
    large, small = partial(contenders.allocates, 20), partial(contenders.allocates, 2)
    result = run(small, large, measures_memory=True, measures_time=False)
    peaks = [timing["peak_bytes"] for timing in result["timings"]]
    assert peaks == pytest.approx([2e6, 20e6], abs=3e6)


def test_an_idle_worker_is_suspended(pool):
    pool.start([Process.PEERS, Process.SPARSEL])
    idle = pool.call(Process.SPARSEL, os.getpid)
    assert pool.call(Process.PEERS, contenders.process_state, idle) == "T"


def test_a_crash_fails_one_case_only(run):
    assert run(contenders.crashes, ONE)["failure"] == "the peers process ended with status 7"
    assert run(ONE, ONE)["failure"] is None


def test_a_missing_original_is_named(tmp_path):
    with pytest.raises(BenchmarkError, match=r"SPARSEL_ORIGINAL_PYTHON.*No such file"):
        Pool({"SPARSEL_ORIGINAL_PYTHON": str(tmp_path / "python")}, threads=1).start(
            [Process.ORIGINAL]
        )


def test_ratios_pair_the_rounds_of_the_fastest_form_that_finished():
    timings = [
        {"peer": SPARSEL, "seconds": [1, 10, 1]},
        {"peer": "a", "seconds": [5, 50, 5]},
        {"peer": "b", "seconds": [2, 30, 4]},
        {"peer": "b", "seconds": [1]},
    ]
    found = ratios(timings, [against("a"), Comparison("best", ("a", "b")), against("absent")])
    assert found == {
        "a": {"contender": 1, "median": 5, "low": 5, "high": 5},
        "best": {"contender": 2, "median": 3, "low": 2.5, "high": 3.5},
    }
