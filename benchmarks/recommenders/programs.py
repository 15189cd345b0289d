"""Each function trains one program until the process is ended."""

import itertools
import os
import runpy
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.inputs.workloads import Model, Workload

BATCH = 2048
_BATCHES = 32
# From 10 rows to 440,000 in even ratios: 1.3 million in all.
_FIELDS = tuple(round(10 * 44_000 ** (at * 11 % 26 / 25)) for at in range(26))
_SMALL_FIELDS = tuple(min(rows, 500) for rows in _FIELDS)
_USERS, _ITEMS, _VOTES = 100_000, 50_000, 500_000


def _ids(rows: Sequence[int], bag: int = 1) -> list[Tensor]:
    """Batches of shape [tables, samples * bag]."""
    return Workload(Model("", (*rows,), 0, bag), BATCH, is_zipf=True).batches(8)[:_BATCHES]


def _labels(ids: Tensor) -> Tensor:
    return (ids[:2, :BATCH].sum(0) % 3 == 0).float()


def torchfm(fields: Sequence[int] = _FIELDS) -> None:
    from torchfm.model.dfm import DeepFactorizationMachineModel

    model = DeepFactorizationMachineModel(fields, 16, (16, 16), dropout=0.2)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, weight_decay=1e-6)
    for ids in itertools.cycle(_ids(fields)):
        loss = torch.nn.functional.binary_cross_entropy(model(ids.T.contiguous()), _labels(ids))
        model.zero_grad()
        loss.backward()
        optimizer.step()


def rechub(fields: Sequence[int] = _FIELDS) -> None:
    from torch_rechub.basic.features import SparseFeature
    from torch_rechub.models.ranking import DeepFM
    from torch_rechub.trainers import CTRTrainer

    features = [SparseFeature(f"f{at}", rows, 16) for at, rows in enumerate(fields)]
    model = DeepFM(features, features, {"dims": [256, 128], "dropout": 0.2, "activation": "relu"})
    batches = [
        ({f"f{at}": own for at, own in enumerate(ids)}, _labels(ids)) for ids in _ids(fields)
    ]
    CTRTrainer(model).train_one_epoch(itertools.cycle(batches))


def deepctr() -> None:
    from deepctr_torch.inputs import SparseFeat
    from deepctr_torch.models import DeepFM

    features = [SparseFeat(f"f{at}", rows, 16) for at, rows in enumerate(_FIELDS)]
    model, batches = DeepFM(features, features), _ids(_FIELDS)
    model.compile("adagrad", "binary_crossentropy")
    columns = {f"f{at}": own.numpy() for at, own in enumerate(torch.cat(batches, 1))}
    labels = torch.cat([_labels(ids) for ids in batches]).numpy()
    model.fit(columns, labels, BATCH, epochs=1000, verbose=0)


def recbole(name: str) -> None:
    import scipy.sparse

    # What RecBole 1.2 expects of older NumPy and SciPy.
    vars(np).update(float_=np.float64, complex_=np.complex128, unicode_=np.str_)
    scipy.sparse.dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.utils import get_model, get_trainer, init_seed

    users, items = Workload(Model("", (_USERS, _ITEMS), 0, 1), _VOTES, True).batches(1 << 20)[0]
    users = torch.randperm(_VOTES) % _USERS
    items[:_ITEMS] = torch.arange(_ITEMS)
    Path("votes").mkdir()
    votes, header = torch.stack([users, items], 1), "user_id:token\titem_id:token"
    np.savetxt("votes/votes.inter", votes, "%d", "\t", header=header, comments="")
    settings = {"data_path": ".", "train_batch_size": BATCH, "use_gpu": False}
    config = Config(name, "votes", config_dict=settings)
    init_seed(0, True)
    batches = data_preparation(config, create_dataset(config))[0]
    model = get_model(name)(config, batches._dataset)
    get_trainer(config["MODEL_TYPE"], name)(config, model).fit(batches, saved=False, verbose=False)


def torchrec_dlrm(optimizer_name: str, rows: int = 100_000) -> None:
    import torchrec
    from torchrec.models.dlrm import DLRM

    names, bag = [f"f{at}" for at in range(8)], 20
    configs = [torchrec.EmbeddingBagConfig(rows, 64, each, feature_names=[each]) for each in names]
    model = DLRM(torchrec.EmbeddingBagCollection(configs), 13, [128, 64], [128, 64, 1])
    optimizer = getattr(torch.optim, optimizer_name)(model.parameters(), 0.01)
    dense, lengths = torch.randn(BATCH, 13), torch.full([8 * BATCH], bag)
    for ids in itertools.cycle(_ids([rows] * 8, bag)):
        scores = model(dense, torchrec.KeyedJaggedTensor(names, ids.view(-1), lengths=lengths))
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(scores[:, 0], _labels(ids)).backward()
        optimizer.step()


def dlrm(optimizer: str, rows: Sequence[int], bag: int, bottom: str, top: str) -> None:
    """Its own generator takes longer than a step, so it gets our batches."""
    folder = os.environ["SPARSEL_DLRM_DIR"]
    sys.path.insert(0, folder)
    loaders: Any = __import__("dlrm_data_pytorch")
    dense, offsets = torch.rand(BATCH, 13), (torch.arange(BATCH) * bag).repeat(len(rows), 1)
    batches = [(dense, offsets, list(ids), _labels(ids)[:, None]) for ids in _ids(rows, bag)]
    loaders.make_random_data_and_loader = lambda *_: (None, batches * 100, None, batches)
    options = {
        "arch-embedding-size": "-".join(map(str, rows)),
        "arch-sparse-feature-size": bottom.rpartition("-")[2],
        "arch-mlp-bot": bottom,
        "arch-mlp-top": top,
        "optimizer": optimizer,
        "loss-function": "bce",
        "mini-batch-size": BATCH,
        "print-freq": 10_000,
    }
    vars(torch.autograd.profiler)["profile"] = lambda *_, **__: nullcontext()  # It names use_cuda.
    sys.argv[1:] = [f"--{name}={value}" for name, value in options.items()]
    runpy.run_path(f"{folder}/dlrm_s_pytorch.py", run_name="__main__")


_BAGS_OF_40 = ([100_000] * 8, 40, "13-128-64", "128-64-1")
PROGRAMS: dict[str, Callable[[], None]] = {
    "torchfm DeepFM, Adam": torchfm,
    "torch-rechub DeepFM, Adam": rechub,
    "RecBole BPR, Adam": partial(recbole, "BPR"),
    "RecBole NeuMF, Adam": partial(recbole, "NeuMF"),
    "TorchRec DLRM, Adagrad": partial(torchrec_dlrm, "Adagrad"),
    "TorchRec DLRM, SGD": partial(torchrec_dlrm, "SGD"),
    "DLRM, bags of 40, SGD": partial(dlrm, "sgd", *_BAGS_OF_40),
    "DLRM, bags of 40, Adagrad": partial(dlrm, "adagrad", *_BAGS_OF_40),
    "RecBole LightGCN, Adam": partial(recbole, "LightGCN"),
    "DeepCTR DeepFM, Adagrad": deepctr,
    "DLRM, large dense layers, SGD": partial(
        dlrm, "sgd", _FIELDS, 1, "13-512-256-64-16", "512-256-1"
    ),
    "torchfm DeepFM, small tables": partial(torchfm, _SMALL_FIELDS),
    "torch-rechub DeepFM, small tables": partial(rechub, _SMALL_FIELDS),
    "TorchRec DLRM, Adagrad, a tenth of the rows": partial(torchrec_dlrm, "Adagrad", 10_000),
}
