"""FBGEMM's own modules, with our operators under them and with its own."""

import pytest
import torch
from torch.testing import assert_close

from sparsel.fbgemm import _tables
from sparsel.fbgemm._serving import originals
from tests.torch.tables import calls

training = pytest.importorskip("fbgemm_gpu.split_table_batched_embeddings_ops_training")
inference = pytest.importorskip("fbgemm_gpu.split_table_batched_embeddings_ops_inference")
Optimizer, Pooling, Type = training.OptimType, training.PoolingMode, training.SparseType
HOST = training.EmbeddingLocation.HOST
SIZES = [(50, 8), (5, 36), (300, 128)]
SAME_WIDTH = [(50, 16), (5, 16)]
OPTIMIZERS = [Optimizer.EXACT_SGD, Optimizer.EXACT_ADAGRAD, Optimizer.EXACT_ROWWISE_ADAGRAD]


def fused_module(sizes=SIZES, **options):
    torch.manual_seed(0)
    specs = [(*size, HOST, training.ComputeDevice.CPU) for size in sizes]
    options = {"learning_rate": 0.1, "eps": 0.01, "stochastic_rounding": False} | options
    return training.SplitTableBatchedEmbeddingBagsCodegen(specs, **options)


def random_batch(rows, bags, dtype=torch.int64):
    lengths = [torch.randint(0, 6, (count,)) for count in bags]
    ids = [torch.randint(n, (int(each.sum()),)) for n, each in zip(rows, lengths, strict=True)]
    return torch.cat(ids).to(dtype), torch.cat([torch.tensor([0]), *lengths]).cumsum(0).to(dtype)


def train(module, rows, is_weighted=False, ranks=None, dtype=torch.int64, **options):
    torch.manual_seed(1)
    results = []
    for _ in range(3):
        ids, offsets = random_batch(rows, map(sum, ranks) if ranks else [7] * len(rows), dtype)
        weights = torch.randn(len(ids), requires_grad=True) if is_weighted else None
        out = module(ids, offsets, weights, batch_size_per_feature_per_rank=ranks, **options)
        out.backward(torch.randn_like(out))
        results += [out, weights.grad] if is_weighted else [out]
    return results, module.state_dict(), [each.grad for each in module.parameters() if each.numel()]


def assert_agree(run, tolerance=1e-4):
    with originals():
        expected = run()
    assert_close(run(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(
    ("options", "call"),
    [
        ({}, {}),
        ({}, {"dtype": torch.int32}),
        ({"pooling_mode": Pooling.MEAN}, {}),
        ({"pooling_mode": Pooling.NONE, "sizes": SAME_WIDTH}, {}),
        ({"gradient_clipping": True, "max_gradient": 0.3}, {"is_weighted": True}),
        ({}, {"is_weighted": True, "feature_requires_grad": torch.tensor([1, 0, 1]).int()}),
        ({"feature_table_map": [0, 1, 1, 2]}, {}),
        ({}, {"ranks": [[2, 3], [1, 4], [5, 1]]}),
        ({"weights_precision": Type.FP16}, {}),
    ],
    ids=["sum", "int32", "mean", "none", "clipped", "weighted", "shared", "variable", "fp16"],
)
def test_fused_training(optimizer, options, call):
    if "ranks" in call and optimizer == Optimizer.EXACT_ADAGRAD:  # Its class refuses the pair.
        call = {}
    sizes = options.get("sizes", SIZES)
    rows = [sizes[table][0] for table in options.get("feature_table_map", range(len(sizes)))]
    tolerance = 5e-3 if "weights_precision" in options else 1e-4
    assert_agree(
        lambda: train(fused_module(optimizer=optimizer, **options), rows, **call), tolerance
    )


def test_variable_batches_do_not_depend_on_the_index_type():
    ranks, rows = [[2, 3], [1, 4], [5, 1]], [rows for rows, _ in SIZES]
    results = [
        train(fused_module(), rows, ranks=ranks, dtype=t) for t in (torch.int32, torch.int64)
    ]
    assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize(("pooling", "is_weighted"), [(Pooling.SUM, True), (Pooling.MEAN, False)])
def test_dense_tables(pooling, is_weighted):
    def run():
        torch.manual_seed(0)
        module = training.DenseTableBatchedEmbeddingBagsCodegen(
            SIZES, pooling_mode=pooling, use_cpu=True
        )
        return train(module, [rows for rows, _ in SIZES], is_weighted)

    assert_agree(run)


def serving_module(pooling=Pooling.SUM, **options):
    types = [Type.FP32, Type.FP16, Type.FP8, Type.INT8, Type.INT4, Type.INT2]
    specs = [
        ("", 20, 32 if pooling == Pooling.NONE else 16 * (at + 1), t, HOST)
        for at, t in enumerate(types)
    ]
    module = inference.IntNBitTableBatchedEmbeddingBagsCodegen(
        specs, pooling_mode=pooling, device="cpu", **options
    )
    module.fill_random_weights()
    for (codes, header), kind in zip(module.split_embedding_weights(), types, strict=True):
        floats = header if header is not None else codes
        if kind != Type.FP8:
            dtype = torch.float32 if kind == Type.FP32 else torch.float16
            floats.copy_(
                torch.randn(20, floats.size(1) // dtype.itemsize).to(dtype).view(torch.uint8)
            )
    return module


@pytest.mark.parametrize("output", [Type.FP32, Type.FP16, Type.BF16])
@pytest.mark.parametrize(
    ("pooling", "is_weighted"), [(Pooling.SUM, True), (Pooling.MEAN, False), (Pooling.NONE, False)]
)
@pytest.mark.parametrize("alignment", [1, 16])
def test_serving_mixed_tables(output, pooling, is_weighted, alignment):
    module = serving_module(pooling, output_dtype=output, row_alignment=alignment)
    ids, offsets = random_batch([20] * 6, [9] * 6, torch.int32)
    weights = torch.randn(len(ids)) if is_weighted else None
    tolerance = max(2e-4, torch.finfo(output.as_dtype()).eps)
    assert_agree(lambda: module(ids, offsets, weights), tolerance)


def test_serving_pruned_rows():
    remapping = torch.tensor([-1, 3, -1, 0, 19], dtype=torch.int32)
    module = serving_module(index_remapping=[remapping] * 6, output_dtype=Type.FP32)
    ids, offsets = random_batch([5] * 6, [9] * 6, torch.int32)
    kept = remapping[ids] >= 0
    kept_offsets = torch.cat([offsets[:1], kept.cumsum(0).int()])[offsets]
    with originals():  # It gets only the ids that are left, since its FP8 kernel stops at a -1.
        expected = module(ids[kept], kept_offsets)
    assert_close(module(ids, offsets), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("bits", [8, 4, 2])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_quantized_bytes_are_the_same(bits, dtype):
    rows = torch.randn(2000, 40) * torch.logspace(-9, 3, 2000).unsqueeze(1)
    rows[0], rows[1] = 0, 0.1
    quantize = calls.fbgemm.FloatOrHalfToFusedNBitRowwiseQuantizedSBHalf
    assert_agree(lambda: quantize(rows.to(dtype), bits), tolerance=0)


@pytest.mark.parametrize("bits", [8, 4, 2])
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf, 1e9, -1e9])
def test_rows_that_are_not_finite_are_quantized_alike(bits, value):
    def codes_and_values(rows):
        stored = calls.fbgemm.FloatOrHalfToFusedNBitRowwiseQuantizedSBHalf(rows, bits)
        return stored[:, :-4], calls.fbgemm.FusedNBitRowwiseQuantizedSBHalfToFloat(stored, bits)

    rows = torch.randn(8, 40)
    # Elsewhere, a NaN makes one or another of FBGEMM's kernels lose other elements of the row.
    rows.diagonal(1)[:7], rows[7] = value, value
    with originals():
        expected = codes_and_values(rows)
    assert_close(codes_and_values(rows), expected, rtol=0, atol=0, equal_nan=True)


def test_nan_spoils_only_its_own_element():
    rows = torch.tensor([[0, torch.nan, 5, 15]])
    stored = calls.fbgemm.FloatOrHalfToFusedNBitRowwiseQuantizedSBHalf(rows, 4)
    assert calls.fbgemm.FusedNBitRowwiseQuantizedSBHalfToFloat(stored, 4).tolist() == [
        [0, 0, 5, 15]
    ]


def test_what_we_lack_goes_to_the_original():
    specs = [("", 20, 16, Type.INT8, HOST)]
    module = inference.IntNBitTableBatchedEmbeddingBagsCodegen(
        specs, pooling_mode=Pooling.NONE, device="cpu", output_dtype=Type.INT8
    )
    module.fill_random_weights()
    ids, offsets = random_batch([20], [4], torch.int32)
    assert_agree(lambda: module(ids, offsets), tolerance=0)


def test_an_option_that_the_original_ignores_warns_once():
    _tables._warn_once.cache_clear()
    module = fused_module(optimizer=Optimizer.EXACT_ROWWISE_ADAGRAD, max_norm=0.5)
    with pytest.warns(UserWarning, match="sparsel applies max_norm") as caught:
        train(module, [rows for rows, _ in SIZES])
    assert len([each for each in caught if "sparsel" in str(each.message)]) == 1


@pytest.mark.parametrize("precision", [Type.FP32, Type.FP16])
def test_a_compiled_module_trains_alike(precision):
    options = {"optimizer": Optimizer.EXACT_ROWWISE_ADAGRAD, "weights_precision": precision}
    eager, compiled = (fused_module(stochastic_rounding=True, **options) for _ in range(2))
    compiled.compile(backend="aot_eager")
    rows = [rows for rows, _ in SIZES]
    assert_close(train(compiled, rows, True), train(eager, rows, True), rtol=0, atol=0)
