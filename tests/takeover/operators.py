import contextlib

import torch


@contextlib.contextmanager
def operators_called():
    """Yields a list that, after the block, names every operator call that was made in it."""
    names = []
    with torch.autograd.profiler.profile() as profile:
        yield names
    names.extend(event.name for event in profile.function_events)


def served_by(names):
    """Who multiplied: a subset of {"sparsel", "torch"}."""
    servers = {
        "sparsel::spmm_autograd": "sparsel",
        "sparsel::spmm": "sparsel",
        "sparsel::spmm_with_arg_autograd": "sparsel",
        "aten::_sparse_addmm": "torch",
        "aten::_sparse_mm_reduce_impl": "torch",
        "aten::_sparse_sparse_matmul": "torch",
    }
    return {servers[name] for name in names if name in servers}
