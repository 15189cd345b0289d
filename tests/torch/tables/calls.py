"""Calls FBGEMM's lookups directly, as its Python classes refuse Adam and odd widths on the CPU."""

import torch

import sparsel.fbgemm  # noqa: F401

fbgemm = torch.ops.fbgemm
EMPTY = torch.empty(0)
PLACES = torch.tensor([3], dtype=torch.int32)
START = torch.tensor([0])


def layout(table):
    rows, width = table.shape
    return {
        "D_offsets": torch.tensor([0, width], dtype=torch.int32),
        "total_D": width,
        "max_D": width,
        "hash_size_cumsum": torch.tensor([0, rows]),
        "total_hash_size_bits": rows.bit_length(),
    }


def batch(ids, offsets, pooling=0, weights=None):
    return {
        "indices": torch.as_tensor(ids, dtype=torch.int64),
        "offsets": torch.as_tensor(offsets),
        "pooling_mode": pooling,
        "indice_weights": weights,
        "feature_requires_grad": None,
    }


def dense(table, bags, **options):
    return fbgemm.dense_embedding_codegen_lookup_function(
        table.view(-1), START, **layout(table), **bags, **options
    )


def state(size):
    return [torch.zeros(size), PLACES, START]


def fused(optimizer, table, bags, lr=0.1, step=0, is_stochastic=False, **options):
    operator = getattr(fbgemm, f"split_embedding_codegen_lookup_{optimizer}_function_pt2")
    arguments = {
        "placeholder_autograd_tensor": torch.zeros(0, requires_grad=True),
        "weights": [table.view(-1), PLACES, START],
        "output_dtype": 0,
        "aux_tensor": [None] * 7,
        "aux_int": [step, 26, 2**26 - 1],
        "aux_float": [0.0, 1.0],
        "aux_bool": [False, False, False, False, False, is_stochastic, True],
        "learning_rate_tensor": torch.tensor(lr),
    }
    return operator(**(arguments | layout(table) | bags | options))
