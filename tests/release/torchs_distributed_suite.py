"""Makes the tests of `torch.distributed` that ship in torch's wheel into one class for pytest."""

import multiprocessing

from torch.testing._internal.distributed import distributed_test as suite


class TestTorchs(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        # Importing all this anew in each rank of each test would take an hour.
        self._start_processes(multiprocessing.get_context("fork").Process)
