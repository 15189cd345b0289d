"""TorchRec on two ranks with no fbgemm_gpu but sparsel's. One pair of ranks runs every case."""

import importlib

from tests.torch.distributed.ranks import run_ranks
from tests.torch.fbgemm_gpu_api import hiding


def train(rank):
    hiding.use_ours()
    importlib.import_module("tests.torch.fbgemm_gpu_api.sharded").check_all(rank)


def test_every_sharding_trains_as_the_unsharded_model():
    run_ranks(train, 2, backend="gloo", env={"LOCAL_WORLD_SIZE": "2"})
