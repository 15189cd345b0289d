"""sparsel's classes, where FBGEMM's CPU build is no oracle."""

import copy
import io
import pickle

import pytest
import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_training as training
from fbgemm_gpu.quantize_comm import QuantizedCommCodec
from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType
from fbgemm_gpu.tbe import ssd
from fbgemm_gpu.tbe.cache.kv_embedding_ops_inference import KVEmbeddingInference
from fbgemm_gpu.tbe.config import BoundsCheckMode, EmbeddingLocation, PoolingMode

from tests.torch.fbgemm_gpu_api import programs
from tests.torch.fbgemm_gpu_api.programs import ROWWISE, bags, fused_tables, quantized_tables

t = torch.tensor
pytestmark = pytest.mark.filterwarnings("error:sparsel applies")


def one_table(location=EmbeddingLocation.HOST, **options):
    specs = [(4, 3, location, training.ComputeDevice.CPU)]
    tables = training.SplitTableBatchedEmbeddingBagsCodegen(specs, **options)
    tables.init_embedding_weights_uniform(-1, 1)
    return tables


def test_adam_is_adamw_when_every_row_is_read_and_resumes_from_a_checkpoint():
    options = {"learning_rate": 0.1, "beta1": 0.8, "beta2": 0.9, "weight_decay": 0.2, "eps": 0.01}
    tables = one_table(optimizer=EmbOptimType.ADAM, **options)
    weight = tables.split_embedding_weights()[0].clone().requires_grad_()
    adam = torch.optim.AdamW([weight], 0.1, (0.8, 0.9), 0.01, 0.2)
    for _ in range(3):
        weight.grad = torch.randn(4, 3)
        tables(torch.arange(4), torch.arange(5)).backward(weight.grad)
        adam.step()
        saved, tables = tables.state_dict(), one_table(optimizer=EmbOptimType.ADAM, **options)
        tables.load_state_dict(saved)
    torch.testing.assert_close(tables.split_embedding_weights(), [weight])
    expected = {name: adam.state[weight][name] for name in ("exp_avg", "exp_avg_sq")}
    torch.testing.assert_close(tables.get_optimizer_state(), [expected])


@pytest.mark.parametrize(("mode", "factor"), [("NONE", 1), ("DECOUPLE", 0.95)])
def test_row_wise_decay_and_max_norm_reach_the_operator(mode, factor):
    options = {"learning_rate": 0.1, "weight_decay": 0.5, "max_norm": 2.0}
    tables = one_table(
        optimizer=ROWWISE, weight_decay_mode=training.WeightDecayMode[mode], **options
    )
    [weight] = tables.split_embedding_weights()
    weight[:2] = t([[1.0, 0, 0], [0, 9, 0]])
    tables(torch.arange(2), torch.arange(3)).backward(torch.zeros(2, 3))
    torch.testing.assert_close(weight[:2], t([[factor, 0, 0], [0, 2.0, 0]]))


def test_half_tables_round_as_asked():
    def moved(**options):
        tables = one_table(weights_precision=SparseType.FP16, learning_rate=1e-4, **options)
        tables.split_embedding_weights()[0].fill_(1)
        for _ in range(30):
            tables(torch.arange(4), torch.arange(5)).sum().backward()
        return (tables.weights_host != 1).any()

    assert moved()
    assert not moved(stochastic_rounding=False)


def test_evicted_rows_lose_their_weights_and_state():
    """The first table has two features, so the second is read by feature 2."""
    tables = fused_tables(optimizer=ROWWISE)
    tables.momentum1_host.detach().fill_(1)
    before = copy.deepcopy(tables)
    with pytest.raises(RuntimeError, match=r"pruned_indices\[0\] is 5, outside \[0, 5\)"):
        tables.reset_embedding_weight_momentum(t([1, 5]), t([0, 1, 2]), t([0, 1]), t([0, 1]))
    tables.reset_embedding_weight_momentum(t([9, 4, 0]), t([0, 1, 3]), t([1]), t([1]))
    before.split_embedding_weights()[1][[0, 4]] = 0
    before.split_optimizer_states()[1][0][[0, 4]] = 0
    torch.testing.assert_close(tables.state_dict(), before.state_dict())


def test_dense_tables_take_variable_batches():
    dense, fused = programs.dense_tables(), fused_tables()
    fused.weights_host.detach().copy_(dense.weights.detach())
    call = *bags(list(map(sum, programs.VARIABLE))), None, None, programs.VARIABLE
    torch.testing.assert_close(dense(*call), fused(*call))


@pytest.mark.parametrize(
    "mode", [BoundsCheckMode.FATAL, BoundsCheckMode.V2_FATAL, BoundsCheckMode.NONE]
)
def test_a_bad_id_raises_unless_it_is_repaired(mode):
    with pytest.raises(RuntimeError, match="is 4"):
        one_table(bounds_check_mode=mode)(t([4]), t([0, 1]))


def reloaded_script(tables):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(tables), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(reloaded_script, id="script"),
        pytest.param(lambda tables: pickle.loads(pickle.dumps(tables)), id="pickle"),
        pytest.param(
            lambda tables: torch.compile(tables, backend="aot_eager", fullgraph=True), id="compile"
        ),
    ],
)
@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: fused_tables(optimizer=ROWWISE), id="fused"),
        pytest.param(programs.dense_tables, id="dense"),
        pytest.param(lambda: quantized_tables(["int8", "int4", "fp16"]), id="quantized"),
    ],
)
def test_converted_tables_do_the_same(make, convert):
    tables, call = make(), bags()
    other = convert(copy.deepcopy(tables))
    for _ in range(2):
        results = other(*call), tables(*call)
        torch.testing.assert_close(*results)
        if results[1].requires_grad:
            sum(results).square().sum().backward()


def test_fp8_rows_travel_padded_when_asked(monkeypatch):
    codec, numbers = QuantizedCommCodec(SparseType.FP8, row_dim=16), torch.randn(2, 24)
    context = codec.create_context()
    coded = codec.encode(numbers, context)
    assert coded.numel() == codec.calc_quantized_size(48, context) == 72
    torch.testing.assert_close(
        codec.decode(coded, context), numbers.flatten(), rtol=0.07, atol=1e-4
    )
    assert codec.padded_size(numbers, [16, 24], 1, context) == (24, 0)
    monkeypatch.setenv("TORCHREC_ENABLE_FP8_ROWWISE_PADDING", "1")
    assert codec.padded_size(numbers, [16, 24], 1, context) == (32, 8)
    assert context.padded_dim_sum_per_rank == [16, 32]


LACKING = {
    "SSD and key-value tables .SSDTableBatched": lambda: ssd.SSDTableBatchedEmbeddingBags([]),
    "SSD and key-value tables .KVEmbeddingInference": lambda: KVEmbeddingInference([]),
    "EmbeddingLocation.MANAGED_CACHING on cpu": lambda: one_table(
        EmbeddingLocation.MANAGED_CACHING
    ),
    "optimizer=lamb": lambda: one_table(optimizer=EmbOptimType.LAMB),
    "weights_precision=int8": lambda: one_table(weights_precision=SparseType.INT8),
    "output_dtype=int8": lambda: one_table(output_dtype=SparseType.INT8),
    "weight_decay_mode=COUNTER": lambda: one_table(weight_decay_mode=training.WeightDecayMode(3)),
    "enable_raw_embedding_streaming=True": lambda: one_table(enable_raw_embedding_streaming=True),
    "a given vbe_output": lambda: one_table()(t([0]), t([0, 1]), vbe_output=torch.ones(3)),
    "the hyperparameter lower_bound": lambda: one_table().update_hyper_parameters(
        {"lower_bound": 1}
    ),
    "index_remapping=": lambda: quantized_tables(["int8"] * 3, index_remapping=[t([0])]),
    "reverse_qparam=True": lambda: quantized_tables(["int8"] * 3, reverse_qparam=True),
}


@pytest.mark.parametrize("what", LACKING)
def test_what_is_lacking_is_refused_by_name(what):
    with pytest.raises(NotImplementedError, match=f"does not implement {what}"):
        LACKING[what]()


def test_mistakes_are_refused():
    with pytest.raises(TypeError, match="'learning_rat'"):
        one_table(learning_rat=0.1)
    with pytest.raises(ValueError, match="must name each of the 1 tables"):
        one_table(feature_table_map=[1])
    with pytest.raises(ValueError, match="needs a pooling_mode"):
        one_table(pooling_mode=PoolingMode.NONE)(t([0]), t([0, 1]), None, None, [[1]])
