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
    prefixes = {
        "sparsel": "sparsel::spmm",
        "torch": ("aten::_sparse_addmm", "aten::_sparse_mm_reduce_impl"),
    }
    return {who for who, start in prefixes.items() if any(n.startswith(start) for n in names)}


def largest_allocation(function):
    with torch.profiler.profile(profile_memory=True) as profile:
        function()
    return max(event.self_cpu_memory_usage for event in profile.events())
