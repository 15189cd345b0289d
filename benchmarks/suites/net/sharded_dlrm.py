"""TorchRec's DLRM, with its tables sharded over a process group."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor
from torchrec.distributed import DistributedModelParallel
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.planner import EmbeddingShardingPlanner, ParameterConstraints, Topology
from torchrec.distributed.types import ShardingEnv
from torchrec.models.dlrm import DLRM

_DENSE_FEATURES = 13


class _ForcedSharder(EmbeddingBagCollectionSharder):
    """TorchRec offers row-wise sharding only on GPUs, but it works on CPUs."""

    def __init__(self, sharding: str) -> None:
        super().__init__(fused_params={"learning_rate": 0.1})
        self._sharding = sharding

    def sharding_types(self, compute_device_type: str) -> list[str]:
        return [self._sharding]

    def compute_kernels(self, sharding_type: str, compute_device_type: str) -> list[str]:
        return ["fused"]


@dataclass(frozen=True)
class Shape:
    tables: int
    rows: int
    width: int
    batch: int  # on each rank


def model(group: dist.ProcessGroup, sharding: str, shape: Shape) -> DistributedModelParallel:
    torch.manual_seed(group.rank())
    tables = [
        EmbeddingBagConfig(shape.rows, shape.width, f"table{i}", feature_names=[f"feature{i}"])
        for i in range(shape.tables)
    ]
    bags = EmbeddingBagCollection(tables, device=torch.device("meta"))
    dlrm = DLRM(bags, _DENSE_FEATURES, [64, shape.width], [64, 1])
    sharders = [_ForcedSharder(sharding)]
    planner = EmbeddingShardingPlanner(
        Topology(group.size(), "cpu"),
        constraints={
            table.name: ParameterConstraints(min_partition=shape.width // 2) for table in tables
        },
    )
    return DistributedModelParallel(
        dlrm,
        ShardingEnv.from_process_group(group),
        torch.device("cpu"),
        planner.collective_plan(dlrm, sharders, group),
        sharders,
    )


def trainer(dlrm: torch.nn.Module, rank: int, shape: Shape) -> Callable[[], torch.Tensor]:
    """Each call is one step on the same batch, and returns its loss."""
    seed = torch.Generator().manual_seed(rank)
    dense = torch.rand(shape.batch, _DENSE_FEATURES, generator=seed)
    labels = torch.randint(2, (shape.batch, 1), generator=seed).float()
    lengths = torch.randint(4, (shape.tables * shape.batch,), generator=seed)
    ids = torch.randint(shape.rows, (int(lengths.sum()),), generator=seed)
    keys = [f"feature{i}" for i in range(shape.tables)]
    dense_weights = [weight for name, weight in dlrm.named_parameters() if "table" not in name]
    optimizer = torch.optim.SGD(dense_weights, lr=0.1)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        logits = dlrm(dense, KeyedJaggedTensor(keys, ids, lengths=lengths))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
