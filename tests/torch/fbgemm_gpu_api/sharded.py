"""Each rank trains a sharded collection, and beside it the whole one on both ranks' batches."""

import contextlib
import copy
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torchrec
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from torchrec import KeyedJaggedTensor
from torchrec.distributed import DistributedModelParallel, ShardingEnv
from torchrec.distributed import sharding_plan as plans
from torchrec.distributed.embedding import EmbeddingCollectionSharder
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.fbgemm_qcomm_codec import (
    CommType,
    QCommsConfig,
    get_qcomm_codecs_registry,
)
from torchrec.distributed.fused_params import FUSED_PARAM_QUANT_STATE_DICT_SPLIT_SCALE_BIAS
from torchrec.distributed.global_settings import set_propogate_device
from torchrec.distributed.mc_embedding import ManagedCollisionEmbeddingCollectionSharder
from torchrec.distributed.mc_modules import ManagedCollisionCollectionSharder
from torchrec.distributed.planner import ParameterConstraints
from torchrec.distributed.quant_embeddingbag import QuantEmbeddingBagCollectionSharder
from torchrec.distributed.types import ShardingPlan
from torchrec.inference.modules import quantize_embeddings, shard_quant_model
from torchrec.modules import mc_modules
from torchrec.modules.hash_mc_evictions import HashZchEvictionConfig, HashZchEvictionPolicyName
from torchrec.modules.hash_mc_modules import HashZchManagedCollisionModule
from torchrec.modules.mc_embedding_modules import ManagedCollisionEmbeddingCollection
from torchrec.quant.embedding_modules import quant_prep_enable_quant_state_dict_split_scale_bias

CPU, RANKS, RATE, BATCH, WIDTH = torch.device("cpu"), 2, 0.4, 4, 16
TABLES = {"first": (24, ["a", "b"]), "second": (40, ["c"])}
KEYS = ["a", "b", "c"]
SHARDINGS = {
    "table_wise": lambda at: plans.table_wise(at),
    "row_wise": lambda _: plans.row_wise(),
    "column_wise": lambda at: plans.column_wise([at, 1 - at]),
    "data_parallel": lambda _: plans.data_parallel(),
    "table_row_wise": lambda _: plans.table_row_wise(0),
    "table_column_wise": lambda _: on_one_host(plans.column_wise([0, 1])),
    "grid_shard": lambda _: plans.grid_shard([0]),
}


def on_one_host(column_wise):
    def place(*arguments):
        sharding = column_wise(*arguments)
        sharding.sharding_type = "table_column_wise"
        return sharding

    return place


def configs(kind):
    return [kind(rows, WIDTH, name, feature_names=keys) for name, (rows, keys) in TABLES.items()]


def shard(module, sharder, sharding, kernel="fused", group=None):
    placements = {name: SHARDINGS[sharding](at) for at, name in enumerate(TABLES)}
    plan = plans.construct_module_sharding_plan(module, placements, sharder, RANKS, RANKS, "cpu")
    assert {each.sharding_type for each in plan.values()} == {sharding}
    for each in plan.values():
        each.compute_kernel = "dense" if sharding == "data_parallel" else kernel
    holder, env = (
        torch.nn.Sequential(module),
        ShardingEnv.from_process_group(group or dist.group.WORLD),
    )
    return DistributedModelParallel(holder, env, CPU, ShardingPlan({"0": plan}), [sharder])


def whole_tables(model):
    tables = {}
    for key, value in model.state_dict().items():
        if key.endswith(".weight"):
            whole = torch.zeros(value.size())
            if hasattr(value, "local_shards"):
                for part in value.local_shards():
                    (top, left), (rows, width) = part.metadata.shard_offsets, part.tensor.shape
                    whole[top : top + rows, left : left + width] = part.tensor
                dist.all_reduce(whole)
            else:
                whole.copy_(value)
            tables[key.removeprefix("0.")] = whole
    return tables


def batch(is_weighted=False, is_variable=False):
    sizes = torch.randint(1, 5, (len(KEYS),)).tolist() if is_variable else [BATCH] * len(KEYS)
    lengths = torch.randint(4, (sum(sizes),))
    ids, options = torch.randint(24, (int(lengths.sum()),)), {}
    if is_variable:
        repeats = torch.stack([torch.randint(size, (BATCH,)) for size in sizes])
        options["stride_per_key_per_rank"] = [[size] for size in sizes]
        options["inverse_indices"] = KEYS, repeats
    weights = torch.rand(len(ids)) if is_weighted else None
    return KeyedJaggedTensor(KEYS, ids, weights, lengths, **options)


def flat(result):
    result = result.wait() if hasattr(result, "wait") else result
    parts = [result[key] for key in KEYS]
    return torch.cat([each if torch.is_tensor(each) else each.values() for each in parts])


def compare(
    rank, whole, sharder, sharding, optimizer=torch.optim.SGD, within=1e-5, group=None, **batches
):
    model = shard(copy.deepcopy(whole), sharder, sharding, group=group)
    whole.load_state_dict(start := whole_tables(model))
    optimizers = [optimizer(whole.parameters(), RATE)]
    if sharding == "data_parallel":
        optimizers.append(optimizer(model.parameters(), RATE))
    for step in range(3):
        torch.manual_seed(step)
        inputs = [batch(**batches) for _ in range(RANKS)]
        expected, actual = [flat(whole(each)) for each in inputs], flat(model(inputs[rank]))
        torch.testing.assert_close(actual, expected[rank], atol=within, rtol=0)
        (actual - 1).square().sum().div(8).backward()
        (torch.cat(expected) - 1).square().sum().div(8 * RANKS).backward()
        for each in optimizers:
            each.step()
            each.zero_grad()
    trained = whole_tables(model)
    torch.testing.assert_close(trained, dict(whole.state_dict()), atol=within, rtol=0)
    assert all((trained[name] - start[name]).abs().max() > max(0.05, 3 * within) for name in start)


def check_bags(rank, sharding, fused=None, codecs=None, **options):
    tables = configs(torchrec.EmbeddingBagConfig)
    whole = torchrec.EmbeddingBagCollection(tables, options.get("is_weighted", False))
    fused = {"learning_rate": RATE, **(fused or {})}
    sharder = EmbeddingBagCollectionSharder(fused, qcomm_codecs_registry=codecs)
    compare(rank, whole, sharder, sharding, **options)


def check_sequences(rank, sharding, **options):
    whole = torchrec.EmbeddingCollection(configs(torchrec.EmbeddingConfig))
    compare(rank, whole, EmbeddingCollectionSharder({"learning_rate": RATE}, **options), sharding)


def check_exchange(rank, kind, within, **options):
    codecs = get_qcomm_codecs_registry(QCommsConfig(kind, kind, **options), device=CPU)
    check_bags(rank, "table_wise", codecs=codecs, within=within)


def sorted_collisions(rows):
    return mc_modules.MCHManagedCollisionModule(
        rows, CPU, mc_modules.LRU_EvictionPolicy(), 1, 2**40
    )


def hashed_collisions(rows):
    return HashZchManagedCollisionModule(
        zch_size=rows,
        device=CPU,
        total_num_buckets=4,
        eviction_policy_name=HashZchEvictionPolicyName.LRU_EVICTION,
        eviction_config=HashZchEvictionConfig(features=[], single_ttl=1),
    )


def check_managed_collision(rank, collisions):
    """Huge ids get rows of their own, which learn a target for each id. New ids then evict them."""
    tables = configs(torchrec.EmbeddingConfig)
    modules = {table.name: collisions(table.num_embeddings) for table in tables}
    collection = ManagedCollisionEmbeddingCollection(
        torchrec.EmbeddingCollection(tables, device=torch.device("meta")),
        mc_modules.ManagedCollisionCollection(modules, tables),
    )
    fused = {"learning_rate": 0.3, "optimizer": EmbOptimType.EXACT_ROWWISE_ADAGRAD}
    sharder = ManagedCollisionEmbeddingCollectionSharder(
        EmbeddingCollectionSharder(fused), ManagedCollisionCollectionSharder()
    )
    model = shard(collection, sharder, "row_wise")

    def loss_of(names):
        ids = (names * 0x9E3779B97F % 2**40).repeat(len(KEYS))
        rows, _ = model(KeyedJaggedTensor(KEYS, ids, lengths=torch.ones_like(ids)))
        return (flat(rows) - (names % 5 / 2 - 1).repeat(len(KEYS))[:, None]).square().mean()

    def states():
        [lookup] = model.module[0]._embedding_module._lookups
        return torch.cat([each.emb_module.momentum1_host.detach() for each in lookup._emb_modules])

    losses = []
    for _ in range(25):
        losses.append(loss_of(torch.arange(4) + 4 * rank + 1))
        losses[-1].backward()
    assert losses[-1] < losses[0] / 100, losses
    assert (used := states() > 0).any()

    with mock.patch("time.time", return_value=2**32):  # Hashed ids age by the hour.
        for first in range(100, 700, 200):
            loss_of(torch.arange(100) + first + 100 * rank)
    assert (states()[used] == 0).any()


def check_inference(sharding):
    """One process holds both shards of the quantized tables."""
    bags = torchrec.EmbeddingBagCollection(configs(torchrec.EmbeddingBagConfig))
    inputs = batch()
    expected = flat(bags(inputs)).detach()
    quant_prep_enable_quant_state_dict_split_scale_bias(bags)
    whole = quantize_embeddings(torch.nn.Sequential(bags), torch.qint8, inplace=False)
    limits = {name: ParameterConstraints([sharding], min_partition=WIDTH // 2) for name in TABLES}
    fused = {FUSED_PARAM_QUANT_STATE_DICT_SPLIT_SCALE_BIAS: True}
    sharders = [QuantEmbeddingBagCollectionSharder(fused)]
    model, plan = shard_quant_model(
        copy.deepcopy(whole), RANKS, "cpu", "cpu", sharders=sharders, constraints=limits
    )
    assert {each.sharding_type for each in plan.plan["0"].values()} == {sharding}
    model.load_state_dict(whole.state_dict())
    torch.testing.assert_close(flat(model(inputs)), flat(whole(inputs)))
    torch.testing.assert_close(flat(model(inputs)), expected, atol=5e-3, rtol=0)


def check_key_value_tables():
    bags = torchrec.EmbeddingBagCollection(configs(torchrec.EmbeddingBagConfig))
    with pytest.raises(NotImplementedError, match="does not implement SSD and key-value tables"):
        shard(bags, EmbeddingBagCollectionSharder(), "table_wise", "key_value")


@contextlib.contextmanager
def case(*name):
    try:
        yield
    except BaseException as error:
        raise AssertionError(name) from error


def check_all(rank):
    for sharding in SHARDINGS:
        with case("bags", sharding):
            check_bags(rank, sharding, is_weighted=True)
    for sharding in ("table_wise", "row_wise", "column_wise", "data_parallel"):
        with case("sequences", sharding):
            check_sequences(rank, sharding)
        with case("variable batches", sharding):
            # Gloo cannot gather parts of different sizes, which row-wise gradients then are.
            group = dist.new_group(backend="sparsel") if sharding == "row_wise" else None
            check_bags(rank, sharding, is_variable=True, group=group)
    with case("distinct ids"):
        check_sequences(rank, "row_wise", use_index_dedup=True)
    with case("Adagrad"):
        fused = {"optimizer": EmbOptimType.EXACT_ADAGRAD, "eps": 1e-10}
        check_bags(rank, "row_wise", fused, optimizer=torch.optim.Adagrad)
    for kind, within in ((CommType.FP16, 2e-3), (CommType.INT8, 1e-2)):
        with case(kind):
            check_exchange(rank, kind, within)
    with case("fp8"):
        check_exchange(rank, CommType.FP8, 0.06, fp8_quantize_dim=WIDTH, fp8_bwd_uses_143=True)
    for collisions in (sorted_collisions, hashed_collisions):
        with case(collisions.__name__):
            check_managed_collision(rank, collisions)
    check_key_value_tables()
    set_propogate_device(True)  # Or else TorchRec gathers the results on a GPU.
    for sharding in ("table_wise", "row_wise", "column_wise"):
        with case("inference", sharding):
            check_inference(sharding)
