"""A workload on FBGEMM's modules, on `sparsel.nn` and on `torch.nn`.

A worker keeps its last module, since filling the tables takes far longer than a case.
"""

import gc
import importlib
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks.harness.cases import Contender, Work, on_sparsel
from benchmarks.inputs.workloads import Model, Workload

FBGEMM = "FBGEMM"

LEARNING_RATE = 0.01
EPS = 1e-8
_PATTERN_ROWS = 1021

_kept: dict[Any, Any] = {}


def with_and_without(prepare: Callable[..., Work], *arguments: Any) -> list[Contender]:
    """The same program with our operators under it, and with FBGEMM's."""
    return [
        on_sparsel(partial(prepare, *arguments, uses_sparsel=True)),
        Contender(FBGEMM, partial(prepare, *arguments, uses_sparsel=False)),
    ]


def fbgemm_lookup(workload: Workload, precision: str, uses_sparsel: bool) -> Work:
    module = _training_module(workload.model, precision, "EXACT_SGD", uses_sparsel)
    batches = workload.batches(workload.model.width * 4)
    _reset(module.split_embedding_weights(), [], batches[0])
    return _without_gradients(module, batches, workload.offsets())


def fbgemm_step(workload: Workload, precision: str, optimizer: str, uses_sparsel: bool) -> Work:
    module = _training_module(workload.model, precision, optimizer, uses_sparsel)
    states = [] if optimizer == "EXACT_SGD" else [s[0] for s in module.split_optimizer_states()]
    offsets, gradient = workload.offsets(), workload.gradient()
    return _step(
        workload,
        module.split_embedding_weights(),
        states,
        lambda ids: module(ids.view(-1), offsets).backward(gradient),
    )


def fbgemm_serving(workload: Workload, precision: str, uses_sparsel: bool) -> Work:
    model = workload.model
    module = keep((model, precision), lambda: _serving_module(model, precision, uses_sparsel))
    row_bytes = module.split_embedding_weights(split_scale_shifts=False)[0][0].size(1)
    batches = [ids.int() for ids in workload.batches(row_bytes)]
    return _without_gradients(module, batches, workload.offsets().int())


def fused_module_step(workload: Workload, in_backward: bool = False) -> Work:
    from sparsel import nn

    model = workload.model

    def build() -> nn.FusedEmbeddingBags:
        sizes = [(rows, model.width) for rows in model.rows]
        optimizer = nn.Adagrad(LEARNING_RATE, eps=EPS)
        return nn.FusedEmbeddingBags(sizes, optimizer, update_in_backward=in_backward)

    module = keep((model, "fused", in_backward), build)
    states = module.get_buffer("sum").view(-1, model.width).split(model.rows)
    offsets, gradient = workload.offsets(), workload.gradient()

    def step(ids: Tensor) -> None:
        module(ids.view(-1), offsets).backward(gradient)
        if not in_backward:
            module.optimizer.step()

    return _step(workload, [module.table(at) for at in range(len(model.rows))], states, step)


def torch_step(workload: Workload) -> Work:
    model = workload.model

    def build() -> tuple[list[torch.nn.EmbeddingBag], torch.optim.Adagrad]:
        bags = [
            torch.nn.EmbeddingBag.from_pretrained(
                torch.zeros(rows, model.width), freeze=False, mode="sum", sparse=True
            )
            for rows in model.rows
        ]
        return bags, torch.optim.Adagrad([bag.weight for bag in bags], LEARNING_RATE, eps=EPS)

    bags, optimizer = keep((model, "torch"), build)
    starts = torch.arange(workload.batch) * model.bag
    gradient = workload.gradient()

    def step(ids: Tensor) -> None:
        optimizer.zero_grad()
        pooled = [bag(own, starts) for bag, own in zip(bags, ids, strict=True)]
        torch.cat(pooled, dim=1).backward(gradient)
        optimizer.step()

    states = [optimizer.state[bag.weight]["sum"] for bag in bags]
    return _step(workload, [bag.weight.detach() for bag in bags], states, step)


def _without_gradients(module: Any, batches: list[Tensor], offsets: Tensor) -> Work:
    turns = itertools.cycle([ids.view(-1) for ids in batches])
    return Work(torch.no_grad()(lambda: module(next(turns), offsets)))


def _step(
    workload: Workload, tables: list[Tensor], states: Any, step: Callable[[Tensor], Any]
) -> Work:
    batches = workload.batches(workload.model.width * 4)
    _reset(tables, states, batches[0])
    turns: Iterator[Tensor] = itertools.cycle(batches)

    def updated_rows(_: None) -> list[Tensor]:
        return [table[ids[:256]] for table, ids in zip(tables, batches[0], strict=True)]

    return Work(lambda: step(next(turns)), comparable=updated_rows)


def _reset(tables: list[Tensor], states: Any, ids: Tensor) -> None:
    """Gives the rows that the checked call reads the same values in every process."""
    pattern = _pattern(tables[0].size(1)).to(tables[0].dtype)
    for at, table in enumerate(tables):
        table[ids[at]] = pattern[ids[at] % _PATTERN_ROWS]
        if states:
            states[at][ids[at]] = 1


def _pattern(width: int) -> Tensor:
    return torch.randn(_PATTERN_ROWS, width, generator=torch.Generator().manual_seed(1))


def keep(key: Any, build: Callable[[], Any]) -> Any:
    if key not in _kept:
        _kept.clear()
        gc.collect()
        _kept[key] = build()
    return _kept[key]


def _fbgemm(name: str, uses_sparsel: bool) -> Any:
    if uses_sparsel:
        importlib.import_module("sparsel.fbgemm")
    return importlib.import_module(f"fbgemm_gpu.split_table_batched_embeddings_ops_{name}")


def _training_module(model: Model, precision: str, optimizer: str, uses_sparsel: bool) -> Any:
    ops = _fbgemm("training", uses_sparsel)
    place = (ops.EmbeddingLocation.HOST, ops.ComputeDevice.CPU)
    return keep(
        (model, precision, optimizer),
        lambda: ops.SplitTableBatchedEmbeddingBagsCodegen(
            [(rows, model.width, *place) for rows in model.rows],
            weights_precision=ops.SparseType(precision),
            optimizer=ops.OptimType[optimizer],
            learning_rate=LEARNING_RATE,
            eps=EPS,
            stochastic_rounding=False,  # FBGEMM would ignore it, and so do less work.
        ),
    )


def _serving_module(model: Model, precision: str, uses_sparsel: bool) -> Any:
    ops = _fbgemm("inference", uses_sparsel)
    kind = ops.SparseType(precision)
    module = ops.IntNBitTableBatchedEmbeddingBagsCodegen(
        [("", rows, model.width, kind, ops.EmbeddingLocation.HOST) for rows in model.rows],
        device="cpu",
    )
    module.initialize_weights()
    quantize = torch.ops.fbgemm.FloatOrHalfToFusedNBitRowwiseQuantizedSBHalf
    pattern = quantize(_pattern(model.width), kind.bit_rate()).roll(4, dims=1)
    for table, _ in module.split_embedding_weights(split_scale_shifts=False):
        table.copy_(pattern.repeat(len(table) // _PATTERN_ROWS + 1, 1)[: len(table)])
    return module
