"""Events in `torch.profiler`, as gloo has them."""

import threading
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from sparsel.distributed._line import Job

are_wanted = torch.autograd._profiler_enabled


def timing(jobs: list[Job], name: str, inputs: Any) -> Job:
    """Begins an event now, which ends with the job that is returned."""
    tensors = [each for each in tree_leaves(inputs) if isinstance(each, torch.Tensor)]
    record = torch.autograd._record_function_with_args_enter(name, *tensors)
    end: torch.futures.Future = torch.futures.Future()
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        torch.ops.profiler._call_end_callbacks_on_jit_fut._RecordFunction(record, end)

    def run() -> None:
        try:
            for job in jobs:
                job()
        finally:
            # Torch nests the events that end on their own thread, and ours overlap others.
            thread = threading.Thread(target=end.set_result, args=[None])
            thread.start()
            thread.join()

    return run
