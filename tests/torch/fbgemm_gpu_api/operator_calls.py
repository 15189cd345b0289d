"""Random valid calls of the operators that sparsel supplies, where FBGEMM's CPU build has them."""

import random
from itertools import accumulate

import torch

from tests.torch.fbgemm.calls import CALLS as JAGGED_CALLS
from tests.torch.fbgemm.calls import Draw

ops, CPU = torch.ops.fbgemm, torch.device("cpu")


def keyed(rng):
    keys = [
        [f"{at}.{each}" for each in range(rng.randint(1, 3))] for at in range(rng.randint(1, 3))
    ]
    lengths = [[rng.randint(1, 9) for _ in names] for names in keys]
    names = [name for each in keys for name in each]
    names = rng.sample(names, len(names)) + rng.choices(names, k=rng.randint(0, 5))
    cut, rows = rng.randint(1, len(names)), rng.randint(1, 5)
    matrices = [torch.randn(rows, sum(widths), requires_grad=True) for widths in lengths]
    return matrices, keys, lengths, [group for group in (names[:cut], names[cut:]) if group]


def regroup_arguments(rng):
    matrices, *names = keyed(rng)
    return matrices[0].detach(), *names


def permute_multi(rng):
    matrices, *names = keyed(rng)
    return matrices, *ops.kt_regroup_arguments(matrices[0].detach(), *names)


def permute_back(rng):
    matrices, permutes, in_shapes, out_shapes, widths = permute_multi(rng)
    grads = [torch.randn(len(matrices[0]), width) for width in widths]
    return grads, permutes, out_shapes, in_shapes, in_shapes.tolist(), True


def group_select(rng):
    shapes = [(rng.randint(1, 6), rng.randint(1, 5)) for _ in range(rng.randint(1, 4))]
    count = rng.randint(0, 7)
    matrices = [torch.randn(shape, requires_grad=True) for shape in shapes]
    return matrices, [torch.randint(len(each), (count,)) for each in matrices]


def batch_select(rng):
    matrices, _ = group_select(rng)
    side_by_side = rng.random() < 0.5
    counts = [3 if side_by_side else rng.randint(1, 7) for _ in matrices]
    ids = [torch.randint(len(each), (n,)) for each, n in zip(matrices, counts, strict=True)]
    flat = torch.cat([each.detach().flatten() for each in matrices]).requires_grad_()
    rows, columns = ([each.size(dim) for each in matrices] for dim in (0, 1))
    return flat, torch.cat(ids), counts, rows, columns, side_by_side


def jagged_select(rng):
    lengths = torch.randint(4, (rng.randint(1, 6),))
    ids = torch.randint(len(lengths), (rng.randint(1, 8),))
    values, new_ends = torch.randn(int(lengths.sum()), rng.randint(1, 3)), lengths[ids].cumsum(0)
    return values, ids, lengths.cumsum(0), new_ends, rng.choice([None, int(new_ends[-1])])


def bucketize(rng):
    return JAGGED_CALLS["block_bucketize_sparse_features"](Draw(rng, for_fbgemm=True))


def bucketize_for_inference(rng):
    """Without `sequence`, FBGEMM leaves the buckets unwritten."""
    call = bucketize(rng)
    return *call[:10], call[3] and rng.random() < 0.7, *call[10:]


def bucketize_rows(rng):
    lengths, ids, *call = bucketize(rng)
    return lengths, ids.flatten(), *call[:4], torch.randn(len(ids), 3), 3, *call[5:]


def hash_lookup(rng):
    """Some ids lie at random in the table, so that they are found after any number of probes."""
    slots, count = 3 * rng.randint(4, 20), rng.randint(0, 40)
    ids = torch.randint(-(2**62), 2**62, (count,)) >> rng.choice([0, 55])
    identities = torch.cat([ids[::2], torch.full((slots,), -1)])[:slots][torch.randperm(slots)]
    if rng.random() < 0.5:
        identities = identities.fmod(2**31 - 1).int()
    shards = (torch.full_like(ids, slots // 3), torch.randint(3, (count,)) * (slots // 3))
    opt_in = rng.choice([(-1, -1), (50, 2)])
    return (
        *(ids, identities[:, None], rng.choice([1, 5, 128]), True, -1, True),
        *rng.choice([(None, None), shards]),
        *(None, False, rng.random() < 0.5, False, None, -1, 0, *opt_in),
    )


def shards(rng):
    return [torch.randn(3, 4) for _ in range(rng.randint(1, 3))]


def numbers(rng):
    """Of every size that the formats tell apart, and with ties."""
    shape = rng.randint(1, 5), rng.choice([1, 7, 32])
    exact = torch.randint(-64, 64, shape) * 2.0 ** torch.randint(-26, 2, shape)
    return rng.choice([exact, torch.randn(shape), torch.zeros(shape), -torch.zeros(shape)])


def fp8_format(rng):
    return rng.choice([(4, 15, 0.9375), (5, 31, 0.875), (4, 7, 240.0), (2, 1, 3.5)])


def coded_rows(rng):
    codes, trailer = torch.randint(256, (3, 32), dtype=torch.uint8), torch.rand(3, 2)
    return (torch.cat([codes, trailer.view(torch.uint8)], 1),)


CALLS = {
    "kt_regroup_arguments": regroup_arguments,
    "permute_multi_embedding": permute_multi,
    "permute_multi_embedding_function": permute_back,
    "regroup_keyed_tensor": keyed,
    "group_index_select_dim0": group_select,
    "batch_index_select_dim0": batch_select,
    "jagged_index_select_2d_forward_v2": jagged_select,
    "block_bucketize_sparse_features_inference": bucketize_for_inference,
    "block_bucketize_sparse_features_2d_weights": bucketize_rows,
    "create_zch_buffer": lambda rng: (3, rng.random() < 0.5, CPU, rng.random() < 0.5),
    "zero_collision_hash": hash_lookup,
    "all_to_one_device": lambda rng: (shards(rng), CPU),
    "sum_reduce_to_one": lambda rng: (shards(rng), CPU),
    "merge_pooled_embeddings": lambda rng: (shards(rng), 3, CPU, rng.randint(0, 1)),
    "new_unified_tensor": lambda rng: (torch.ones(2, dtype=torch.int32), [2, 3], False),
    "is_uvm_tensor": lambda rng: (torch.ones(2),),
    "FloatToFused8BitRowwiseQuantized": lambda rng: (numbers(rng),),
    "Fused8BitRowwiseQuantizedToFloat": coded_rows,
    "FloatToHFP8Quantized": lambda rng: (numbers(rng), *fp8_format(rng)),
    "HFP8QuantizedToFloat": lambda rng: (
        torch.arange(256).to(torch.uint8).view(2, -1),
        *fp8_format(rng)[:2],
    ),
}


def call_of(name, seed):
    torch.manual_seed(seed)
    return CALLS[name](random.Random(seed))


def outcomes(name):
    """The results of 30 calls, each with its gradients."""
    found = []
    for seed in range(30):
        arguments = call_of(name, seed)
        result = getattr(ops, name)(*arguments)
        found.append([result])
        if inputs := _with_gradient(arguments):
            outputs = _with_gradient(result)
            grads = [torch.randn_like(each) for each in outputs]
            found[-1].append(torch.autograd.grad(outputs, inputs, grads))
    return found


def _with_gradient(tree):
    leaves = torch.utils._pytree.tree_leaves(tree)
    return [leaf for leaf in leaves if getattr(leaf, "requires_grad", False)]


def offsets_of(lengths):
    return torch.tensor(list(accumulate(lengths, initial=0)))
