"""The process group under torch's own tests, and with many ranks."""

import functools
import re
import sys

import pytest

from tests.processes import ROOT, run
from tests.torch.distributed import test_against_gloo, test_faults
from tests.torch.distributed.ranks import run_ranks


def test_torchs_suite_passes_as_on_gloo(tmp_path):
    env = {"BACKEND": "gloo", "WORLD_SIZE": 3, "TEMP_DIR": tmp_path, "GLOO_SOCKET_IFNAME": "lo"}
    suite = ROOT / "tests" / "release" / "torchs_distributed_suite.py"

    def passed(*launcher):
        command = sys.executable, *launcher, "-m", "pytest", suite, "-rp"
        output = run(*command, env=env, check=False).stdout
        return set(re.findall(r"^PASSED (\S+)", output, re.MULTILINE))

    on_gloo = passed()
    assert len(on_gloo) >= 90
    assert passed("-m", "sparsel", "run", "--distributed") == on_gloo


@pytest.mark.parametrize("size", [8, 16])
def test_many_ranks(size):
    run_ranks(functools.partial(test_against_gloo.compare, sizes=[size]), size)
    run_ranks(test_faults.killed_during_training, size, victim=1)
