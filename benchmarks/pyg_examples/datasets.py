"""Stand-ins for the datasets that PyG's examples download, in their published sizes.

Cora and PubMed's edges are the real ones. All else is generated, with degrees of a power law.
"""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData, InMemoryDataset

from benchmarks import BenchmarkError
from benchmarks.inputs.generators import molecule
from benchmarks.inputs.graphs import data_directory


class _Dataset(InMemoryDataset):
    def __init__(self, graphs: list[Any], transform: Any = None, **facts: Any) -> None:
        self._folder = tempfile.TemporaryDirectory()
        super().__init__(self._folder.name, transform)
        self.data, self.slices = self.collate(graphs)
        for name, fact in facts.items():
            setattr(self, name, fact)

    @property
    def processed_dir(self) -> str:
        return self._folder.name


def _ends(nodes: int, count: int) -> Tensor:
    return torch.randperm(nodes)[(nodes * torch.rand(count, dtype=torch.float64) ** 2).long()]


def _undirected(nodes: int, edges: int) -> Tensor:
    one_way = torch.stack([_ends(nodes, edges // 2), _ends(nodes, edges // 2)])
    both = torch.cat([one_way, one_way.flip(0)], 1)
    return both[:, (both[0] * nodes + both[1]).argsort()]


def _masks(nodes: int, train: int, validation: int) -> dict[str, Tensor]:
    at = torch.arange(nodes)
    is_train, is_test = at < train, at >= train + validation
    return {"train_mask": is_train, "val_mask": ~is_train & ~is_test, "test_mask": is_test}


def _planetoid(_root: str, name: str, transform: Any = None) -> _Dataset:
    if (folder := data_directory()) is None:
        raise BenchmarkError("set SPARSEL_DATA_DIR to the folder of cora.npz and pubmed.npz")
    arrays = {
        key: torch.from_numpy(a) for key, a in np.load(folder / f"{name.lower()}.npz").items()
    }
    nodes, row = len(arrays["rowptr"]) - 1, torch.repeat_interleave(arrays["rowptr"].diff().long())
    x = arrays.get("x", torch.rand(nodes, 500) < 0.1).float()
    y = arrays.get("y", torch.randint(3, [nodes])).long()
    edges = torch.stack([row, arrays["col"].long()])
    return _Dataset([Data(x, edges, y=y, **_masks(nodes, 20 * (int(y.max()) + 1), 500))], transform)


def _ppi(_root: str, split: str) -> _Dataset:
    def graph() -> Data:
        labels = (torch.rand(2245, 121) < 0.3).float()
        return Data(torch.randn(2245, 50), _undirected(2245, 61_318), y=labels)

    return _Dataset([graph() for _ in range(20 if split == "train" else 2)])


def _mutag(_root: str, name: str) -> _Dataset:
    def graph(seed: int) -> Data:
        edges = torch.from_numpy(molecule(seed, 18))
        atoms = torch.eye(7)[torch.randint(7, [int(edges.max()) + 1])]
        return Data(atoms, edges, y=torch.randint(2, [1]))

    return _Dataset([graph(seed) for seed in range(188)])


def _zinc(_root: str, subset: bool, split: str) -> _Dataset:
    def graph(seed: int) -> Data:
        edges = torch.from_numpy(molecule(seed, 23))
        atoms, bonds = (
            torch.randint(21, [int(edges.max()) + 1, 1]),
            torch.randint(1, 4, edges[0].shape),
        )
        return Data(atoms, edges, bonds, torch.randn(1))

    return _Dataset([graph(seed) for seed in range(10_000 if split == "train" else 1000)])


def _flickr(_root: str) -> _Dataset:
    nodes = 89_250
    x, y = torch.randn(nodes, 500), torch.randint(7, [nodes])
    return _Dataset([Data(x, _undirected(nodes, 899_756), y=y, **_masks(nodes, 44_625, 22_312))])


def _aifb(_root: str, name: str) -> _Dataset:
    data = Data(edge_index=_undirected(8285, 58_086), edge_type=_ends(90, 58_086), num_nodes=8285)
    data.train_idx, data.test_idx = torch.randperm(8285)[:176].split([140, 36])
    data.train_y, data.test_y = torch.randint(4, [176]).split([140, 36])
    return _Dataset([data], num_relations=90, _infer_num_classes=lambda _: 4)


def _link(data: HeteroData, source: str, relation: str, target: str, count: int, back: str) -> None:
    edges = torch.stack([_ends(data[end].num_nodes, count) for end in (source, target)])
    edges = edges[:, edges[0].argsort()]
    data[source, relation, target].edge_index = edges
    data[target, back, source].edge_index = edges.flip(0)


def _amazon_book(_root: str) -> _Dataset:
    data = HeteroData(user={"num_nodes": 52_643}, book={"num_nodes": 91_599})
    _link(data, "user", "rates", "book", 2_380_730, "rated_by")
    held_out = torch.stack([_ends(52_643, 603_378), _ends(91_599, 603_378)])
    data["user", "rates", "book"].edge_label_index = held_out
    return _Dataset([data])


def _dblp(_root: str, transform: Any) -> _Dataset:
    data = HeteroData(conference={"num_nodes": 20})
    for kind, shape in {"author": (4057, 334), "paper": (14_328, 4231), "term": (7723, 50)}.items():
        data[kind].x = (torch.rand(shape) < 0.02).float()
    data["author"].update({"y": torch.randint(4, [4057]), **_masks(4057, 400, 400)})
    for kind, count in {"author": 19_645, "term": 85_810, "conference": 14_328}.items():
        _link(data, "paper", "to", kind, count, "to")
    return _Dataset([data], transform)


STAND_INS: dict[str, Callable[..., Any]] = {
    "Planetoid": _planetoid,
    "PPI": _ppi,
    "TUDataset": _mutag,
    "ZINC": _zinc,
    "Flickr": _flickr,
    "Entities": _aifb,
    "AmazonBook": _amazon_book,
    "DBLP": _dblp,
}
