"""100,000 mixed collectives with checked results, and as much fuzzing, under each sanitizer."""

import sys
from pathlib import Path

import pytest

from tests.processes import ROOT, run

CMAKE = Path(sys.executable).with_name("cmake")


def built(preset):
    run(CMAKE, "--preset", preset, cwd=ROOT)
    run(CMAKE, "--build", "--preset", preset, "--target", "net_tests", cwd=ROOT)
    return ROOT / "build" / {"test": "release"}.get(preset, preset) / "tests" / "net" / "net_tests"


@pytest.fixture(scope="module", params=["sanitize", "threads"])
def net_tests(request):
    return built(request.param)


def soak(net_tests, name, **env):
    result = run(net_tests, f"--gtest_filter={name}", env={"SPARSEL_TEST_CALLS": 100_000, **env})
    assert "[  PASSED  ] 1 test" in result.stdout


@pytest.mark.parametrize("plugin", ["shm", "tcp"])
def test_collectives(net_tests, plugin):
    soak(net_tests, "Collectives.SurviveALongRandomMix", SPARSEL_NET_PROTOCOL=plugin)


@pytest.mark.parametrize("plugin", ["shm", "tcp"])
def test_collectives_without_streams(net_tests, plugin):
    """A tenth as many, as each call passes through several threads."""
    settings = {"SPARSEL_TEST_STREAMS": 0, "SPARSEL_TEST_CALLS": 10_000}
    soak(net_tests, "Collectives.SurviveALongRandomMix", SPARSEL_NET_PROTOCOL=plugin, **settings)


@pytest.mark.parametrize("ranks", [8, 16])
@pytest.mark.parametrize("plugin", ["shm", "tcp"])
def test_many_ranks(plugin, ranks):
    """Fewer calls and no sanitizer, as the ranks may share two cores."""
    env = {
        "SPARSEL_TEST_CALLS": 10_000,
        "SPARSEL_TEST_RANKS": ranks,
        "SPARSEL_NET_PROTOCOL": plugin,
    }
    tests = "Collectives.SurviveALongRandomMix:KilledPeer.*:Disagreement.*"
    assert "PASSED" in run(built("test"), f"--gtest_filter={tests}", env=env).stdout


def test_frames(net_tests):
    soak(net_tests, "Frames.SurviveFuzzing")
