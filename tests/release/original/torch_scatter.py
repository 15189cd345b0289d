"""The one function of torch_scatter that the original's tests use as their oracle."""

import torch


def scatter(src, index, dim, reduce):
    """Reduces the slices of `src` that share an `index`, in float64. Missing groups give 0."""
    reducers = {"sum": torch.sum, "add": torch.sum, "mean": torch.mean}
    # Unlike amin and amax, these give one winner of a tie all the gradient.
    reducers["min"] = lambda x, dim: x.min(dim).values
    reducers["max"] = lambda x, dim: x.max(dim).values
    groups = []
    for group in range(int(index.max()) + 1):
        members = src.double().index_select(dim, (index == group).nonzero().flatten())
        groups.append(reducers[reduce if members.size(dim) else "sum"](members, dim))
    return torch.stack(groups, dim).to(src.dtype)
