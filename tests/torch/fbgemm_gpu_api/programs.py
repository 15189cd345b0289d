"""Uses of fbgemm_gpu's classes that must give the same with the original and with sparsel's."""

import functools
import pickle

import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_common as common
from fbgemm_gpu import split_table_batched_embeddings_ops_inference as inference
from fbgemm_gpu import split_table_batched_embeddings_ops_training as training
from fbgemm_gpu.permute_pooled_embedding_modules import PermutePooledEmbeddings
from fbgemm_gpu.permute_pooled_embedding_modules_split import PermutePooledEmbeddingsSplit
from fbgemm_gpu.quantize_comm import QuantizedCommCodec
from fbgemm_gpu.quantize_utils import RoundingMode
from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType
from fbgemm_gpu.tbe.config import BoundsCheckMode, EmbeddingLocation, PoolingMode
from fbgemm_gpu.tbe.ssd import BackendType

from tests.torch.fbgemm_gpu_api.operator_calls import offsets_of

ROWS, FEATURES = (11, 5, 7), [0, 0, 1, 2]
HOST, CPU = EmbeddingLocation.HOST, training.ComputeDevice.CPU
VARIABLE = [[2, 1], [0, 3], [4, 2], [1, 1]]


def shapes(pooling=PoolingMode.SUM):
    return list(zip(ROWS, (8, 8, 8) if pooling == PoolingMode.NONE else (8, 16, 24), strict=True))


def bags(sizes=(3, 3, 3, 3)):
    lengths = [torch.randint(4, (size,)) for size in sizes]
    ids = [
        torch.randint(ROWS[table], (int(each.sum()),))
        for table, each in zip(FEATURES, lengths, strict=True)
    ]
    return torch.cat(ids), offsets_of(torch.cat(lengths).tolist())


def fused_tables(pooling_mode=PoolingMode.SUM, **options):
    specs = [(*shape, HOST, CPU) for shape in shapes(pooling_mode)]
    tables = training.SplitTableBatchedEmbeddingBagsCodegen(
        specs, FEATURES, pooling_mode=pooling_mode, **options
    )
    tables.init_embedding_weights_uniform(-1, 1)
    return tables


def train_fused(is_weighted=False, sizes=None, **options):
    tables, seen = fused_tables(**options), []
    for step in range(3):
        ids, offsets = bags(*[list(map(sum, sizes))] if sizes else [])
        weights = torch.rand(len(ids), requires_grad=True) if is_weighted else None
        out = tables(ids, offsets, weights, batch_size_per_feature_per_rank=sizes)
        out.backward(torch.randn_like(out))
        seen += [out, weights.grad if is_weighted else None, tables.get_learning_rate()]
        tables.set_learning_rate(0.3) if step else tables.update_hyper_parameters({"eps": 0.5})
    states = tables.get_optimizer_state(), tables.split_optimizer_states()
    return seen, tables.split_embedding_weights(), states


def repair_bad_ids():
    tables = fused_tables()
    out = tables(torch.tensor([3, 99, 2, 7]), torch.arange(5))
    return out, tables.bounds_check_warning


def checkpoint(optimizer):
    """But for the entries of FBGEMM's cache."""
    tables = fused_tables(optimizer=optimizer)
    entries = {name: each for name, each in tables.state_dict().items() if "cache" not in name}
    return entries, dict(tables.named_parameters())


def dense_tables(pooling_mode=PoolingMode.SUM):
    return training.DenseTableBatchedEmbeddingBagsCodegen(
        shapes(), FEATURES, pooling_mode=pooling_mode, use_cpu=True
    )


def train_dense(pooling):
    tables = dense_tables(pooling)
    out = tables(*bags())
    out.backward(torch.randn_like(out))
    parts = tables.split_embedding_weights(), tables.weights_physical_offsets
    return out, tables.weights.grad, parts, tables.state_dict()


def quantized_tables(kinds, pooling_mode=PoolingMode.SUM, **options):
    specs = [
        (f"t{rows}", rows, width, SparseType(kind), HOST)
        for (rows, width), kind in zip(shapes(pooling_mode), kinds, strict=True)
    ]
    weights = []
    for _, rows, width, kind, _ in specs:
        codes = torch.randint(60, (rows, width * kind.bit_rate() // 8), dtype=torch.uint8)
        header = None if kind.is_float() else torch.rand(rows, 2).half().view(torch.uint8)
        weights.append((codes, header))
    options |= {"pooling_mode": pooling_mode, "output_dtype": SparseType.FP32}
    return inference.IntNBitTableBatchedEmbeddingBagsCodegen(
        specs, FEATURES, device="cpu", weight_lists=weights, **options
    )


def infer(*kinds, **options):
    tables = quantized_tables(kinds, **options)
    views = [tables.split_embedding_weights_with_scale_bias(mode) for mode in range(3)]
    return tables(*[each.int() for each in bags()]), views, tables.weights_host


def permute_blocks(kind):
    matrix = torch.randn(2, 9, requires_grad=True)
    out = kind([2, 3, 4], [2, 0, 1])(matrix)
    return out, torch.autograd.grad(out, matrix, torch.randn(2, 9))


def exchange(kind, **options):
    codec, numbers = QuantizedCommCodec(SparseType(kind), **options), torch.randn(2, 64)
    numbers[1, 40] = 1e9
    context = codec.create_context()
    coded = codec.encode(numbers, context)
    sizes = codec.calc_quantized_size(128, context), codec.padded_size(numbers, [64], 0, context)
    return coded, codec.decode(coded, context), sizes, codec.quantized_dtype == coded.dtype


def exchange_mx4(mode):
    """Rows need padding, and have ties, zeros and numbers of all sizes."""
    codec = QuantizedCommCodec(SparseType.MX4, row_dim=16, rounding_mode=mode)
    numbers = torch.cat([torch.randn(40, 24), torch.randint(-32, 33, (40, 24)), torch.zeros(1, 24)])
    exponents, context = torch.randint(-90, 90, (81, 1)), codec.create_context()
    coded = codec.encode(numbers * 2.0**exponents, context)
    sizes = codec.calc_quantized_size(64, context), codec.padded_size(numbers, [8, 24], 1, context)
    back = codec.decode(coded, context).view(81, 32) / 2.0**exponents
    return coded, back, sizes, context.padded_dim_sum_per_rank


def settings():
    """A pickle names the class's module, and the member's value."""
    kinds = EmbOptimType, SparseType, BoundsCheckMode, EmbeddingLocation, PoolingMode
    kinds += training.ComputeDevice, training.WeightDecayMode, common.CacheAlgorithm
    described = [(each.name, str(each), pickle.dumps(each)) for kind in kinds for each in kind]
    described += [(each.name, each.value) for each in (*BackendType, *RoundingMode)]
    for kind in SparseType:
        described += [kind.as_int(), kind.bit_rate(), kind.align_size(), kind.is_float()]
        described += [kind.as_dtype(), SparseType.from_dtype(kind.as_dtype())]
    for kind in ("fp32", "fp16", "fp8", "int8", "int4", "int2"):
        described.append(inference.rounded_row_size_in_bytes(20, SparseType(kind), 4))
    return list(repr(described).encode())


_use = functools.partial
ROWWISE = EmbOptimType.EXACT_ROWWISE_ADAGRAD
PROGRAMS = {
    "sgd": train_fused,
    "weighted": _use(train_fused, is_weighted=True, learning_rate=0.2),
    "clipped": _use(train_fused, gradient_clipping=True, max_gradient=0.3),
    "adagrad": _use(
        train_fused, optimizer=EmbOptimType.EXACT_ADAGRAD, pooling_mode=PoolingMode.MEAN
    ),
    "rowwise": _use(train_fused, optimizer=ROWWISE, cache_load_factor=0.5),
    "sequences": _use(train_fused, optimizer=ROWWISE, pooling_mode=PoolingMode.NONE),
    "variable batches": _use(train_fused, sizes=VARIABLE),
    "bad ids": repair_bad_ids,
    "sgd checkpoint": _use(checkpoint, EmbOptimType.EXACT_SGD),
    "rowwise checkpoint": _use(checkpoint, ROWWISE),
    "dense": _use(train_dense, PoolingMode.SUM),
    "dense mean": _use(train_dense, PoolingMode.MEAN),
    "coded tables": _use(infer, "int8", "int4", "int2", row_alignment=16),
    "float tables": _use(infer, "fp32", "fp16", "fp8", pooling_mode=PoolingMode.MEAN),
    "other fp8": _use(infer, "fp8", "fp8", "int8", fp8_exponent_bits=5, fp8_exponent_bias=3),
    "coded sequences": _use(infer, *["int8"] * 3, pooling_mode=PoolingMode.NONE),
    "packed tables": _use(infer, *["int4"] * 3, cacheline_alignment=False),
    "permute": _use(permute_blocks, PermutePooledEmbeddings),
    "permute split": _use(permute_blocks, PermutePooledEmbeddingsSplit),
    **{f"{kind} codec": _use(exchange, kind) for kind in ("fp32", "fp16", "bf16", "fp8", "int8")},
    **{f"mx4, {mode.name}": _use(exchange_mx4, mode) for mode in RoundingMode},
    "loss scale": _use(exchange, "fp16", loss_scale=128.0),
    "settings": settings,
}


def outcome(name):
    torch.manual_seed(0)
    return PROGRAMS[name]()
