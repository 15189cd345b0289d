"""A whole training step of TorchRec's DLRM, with and without sparsel."""

import importlib
import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

from benchmarks.harness.cases import Case, Group, Work, against
from benchmarks.harness.selection import Selection
from benchmarks.inputs.workloads import UNEVEN_MODEL, Workload, even_model
from benchmarks.suites.tables.cases import case
from benchmarks.suites.tables.contenders import FBGEMM, keep, with_and_without

_GROUP = Group("Training step of DLRM", (against(FBGEMM),))
_DENSE_FEATURES = 13


def cases(selection: Selection) -> Iterator[Case]:
    models = [even_model(500_000, 64), UNEVEN_MODEL]
    for model in [even_model(100, 16)] if selection.quick else models:
        workload = Workload(model, 512 if selection.quick else 2048, is_zipf=True)
        yield case(_GROUP, "Adagrad", workload, with_and_without(_step, workload))


def _step(workload: Workload, uses_sparsel: bool) -> Work:
    if uses_sparsel:
        importlib.import_module("sparsel.fbgemm")
    import torchrec
    from torchrec.models.dlrm import DLRM
    from torchrec.modules.fused_embedding_modules import FusedEmbeddingBagCollection

    names, width = [f"f{at}" for at in range(len(workload.model.rows))], workload.model.width

    def build() -> torch.nn.Module:
        torch.manual_seed(0)
        configs = [
            torchrec.EmbeddingBagConfig(rows, width, name, feature_names=[name])
            for name, rows in zip(names, workload.model.rows, strict=True)
        ]
        tables = FusedEmbeddingBagCollection(
            configs, torch.optim.Adagrad, {"lr": 0.01}, device=torch.device("cpu")
        )
        return DLRM(tables, _DENSE_FEATURES, [512, 256, width], [512, 256, 1])

    model = keep((workload, "DLRM"), build)
    dense_layers = [*model.dense_arch.parameters(), *model.over_arch.parameters()]
    optimizer = torch.optim.SGD(dense_layers, lr=0.01)
    dense = torch.randn(workload.batch, _DENSE_FEATURES)
    labels = (dense[:, :1] > 0).float()
    lengths, turns = workload.offsets().diff(), itertools.cycle(workload.batches(width * 4))

    def step() -> Tensor:
        features = torchrec.KeyedJaggedTensor(names, next(turns).view(-1), lengths=lengths)
        optimizer.zero_grad()
        scores = model(dense, features)
        torch.nn.functional.binary_cross_entropy_with_logits(scores, labels).backward()
        optimizer.step()
        return scores

    return Work(step)
