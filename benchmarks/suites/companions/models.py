"""Models of point clouds, laid out as in their papers, from PyG's layers."""

import torch
from torch import Tensor
from torch_geometric import nn


class PointNet2(torch.nn.Module):
    """The single-scale classifier of Qi et al. (2017)."""

    def __init__(self) -> None:
        super().__init__()
        widths = [3, 64, 64, 128], [131, 128, 128, 256]
        self.stages = torch.nn.ModuleList(
            nn.PointNetConv(nn.MLP(each), add_self_loops=False) for each in widths
        )
        self.whole, self.head = (
            nn.MLP([259, 256, 512, 1024]),
            nn.MLP([1024, 512, 256, 10], norm=None),
        )

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        x = None
        for stage, ratio, r in zip(self.stages, (0.5, 0.25), (0.2, 0.4), strict=True):
            centres = nn.fps(pos, batch, ratio)
            pairs = nn.radius(pos, pos[centres], r, batch, batch[centres], max_num_neighbors=64)
            x = stage((x, None), (pos, pos[centres]), pairs.flip(0))
            pos, batch = pos[centres], batch[centres]
        return self.head(nn.global_max_pool(self.whole(torch.cat([x, pos], 1)), batch))  # type: ignore[list-item]


class DGCNN(torch.nn.Module):
    """Wang et al. (2019), with two layers."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.DynamicEdgeConv(nn.MLP([6, 64, 64, 64]), 20)
        self.second = nn.DynamicEdgeConv(nn.MLP([128, 128]), 20)
        self.whole, self.head = torch.nn.Linear(192, 1024), nn.MLP([1024, 512, 256, 10], norm=None)

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        near = self.first(pos, batch)
        both = torch.cat([near, self.second(near, batch)], 1)
        return self.head(nn.global_max_pool(self.whole(both), batch))
