"""A TorchRec program that knows nothing of sparsel: trains a sharded DLRM, then quantizes one.

Usage: dlrm.py FOLDER RANK RANKS. Rank 0 prints the losses and the scores as JSON.
"""

import json
import sys

import torch
import torch.distributed as dist
import torchrec
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.planner import EmbeddingShardingPlanner, ParameterConstraints, Topology
from torchrec.inference.modules import quantize_inference_model
from torchrec.models.dlrm import DLRM

ROWS = {"users": 300, "films": 50, "tags": 8, "places": 20}
SHARDING = {
    "users": "table_wise",
    "films": "table_wise",
    "tags": "data_parallel",
    "places": "table_wise",
}
BATCH = 32


def build(device):
    torch.manual_seed(0)
    tables = [
        torchrec.EmbeddingBagConfig(
            name=name, num_embeddings=rows, embedding_dim=16, feature_names=[name]
        )
        for name, rows in ROWS.items()
    ]
    return DLRM(
        torchrec.EmbeddingBagCollection(tables, device=torch.device(device)), 4, [16], [16, 1]
    )


def random_batch(seed):
    torch.manual_seed(seed)
    lengths = torch.randint(1, 4, (len(ROWS), BATCH))
    ids = [
        torch.randint(rows, (int(n.sum()),)) for rows, n in zip(ROWS.values(), lengths, strict=True)
    ]
    features = torchrec.KeyedJaggedTensor(list(ROWS), torch.cat(ids), lengths=lengths.flatten())
    labels = (ids[1][lengths[1].cumsum(0) - 1] % 2).float()
    return torch.randn(BATCH, 4), features, labels


def losses(rank, ranks):
    sharders = [
        EmbeddingBagCollectionSharder(
            {"optimizer": EmbOptimType.EXACT_ROWWISE_ADAGRAD, "learning_rate": 0.1, "eps": 1e-3}
        )
    ]
    constraints = {name: ParameterConstraints([kind]) for name, kind in SHARDING.items()}
    planner = EmbeddingShardingPlanner(Topology(ranks, "cpu"), constraints=constraints)
    model = build("meta")
    plan = planner.collective_plan(model, sharders, dist.group.WORLD)
    model = torchrec.distributed.DistributedModelParallel(
        model, device=torch.device("cpu"), plan=plan, sharders=sharders
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.2)
    for step in range(60):
        dense, features, labels = random_batch(step * ranks + rank)
        optimizer.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            model(dense, features).squeeze(1), labels
        )
        loss.backward()
        optimizer.step()
        yield loss.item()


def scores(dtype):
    model = quantize_inference_model(build("cpu"), quantization_dtype=dtype)
    return model(*random_batch(0)[:2]).flatten().tolist()


def main(folder, rank, ranks):
    dist.init_process_group(
        "gloo", init_method=f"file://{folder}/store", rank=rank, world_size=ranks
    )
    results = {
        "losses": list(losses(rank, ranks)),
        "scores": scores(torch.int8) + scores(torch.quint4x2),
    }
    dist.destroy_process_group()
    if rank == 0:
        print(json.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
