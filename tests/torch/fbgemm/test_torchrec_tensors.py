"""TorchRec's jagged and keyed tensors give the same with and without sparsel."""

import pytest
import torch
from torchrec.distributed.embedding_sharding import bucketize_kjt_before_all2all
from torchrec.sparse.jagged_tensor import (
    JaggedTensor,
    KeyedJaggedTensor,
    KeyedTensor,
    _fbgemm_permute_pooled_embs,
)

from sparsel.fbgemm._serving import originals
from tests.torch.fbgemm.calls import assert_equal

KEYS = ["a", "b", "c"]


def features(strides):
    lengths = torch.randint(5, [12 * len(KEYS) if strides is None else sum(map(sum, strides))])
    values = torch.randint(100, [int(lengths.sum())])
    weights = torch.rand(len(values))
    return KeyedJaggedTensor(KEYS, values, weights, lengths.int(), stride_per_key_per_rank=strides)


def parts(tensor):
    return tensor.values(), tensor.weights(), tensor.lengths(), tensor.offsets()


def assert_same_without_us(program):
    torch.manual_seed(0)
    with originals():
        expected = program()
    torch.manual_seed(0)
    assert_equal(program(), expected)


USES = {
    "permute": lambda kjt: parts(kjt.permute([2, 0, 1])),
    "repeat and omit": lambda kjt: parts(kjt.permute([1, 1, 2, 1])),
    "split": lambda kjt: [parts(piece) for piece in kjt.split([1, 0, 2])],
    "length per key": lambda kjt: kjt.length_per_key(),
    "pad": lambda kjt: [kjt[key].to_padded_dense(3, -1) for key in KEYS],
    "pad weights": lambda kjt: [each.to_padded_dense_weights() for each in kjt.to_dict().values()],
    "bucketize": lambda kjt: parts(bucketize_kjt_before_all2all(kjt, 4, torch.tensor([25] * 3))[0]),
}


@pytest.mark.parametrize("strides", [None, [[3], [1], [9]]], ids=["equal", "variable"])
@pytest.mark.parametrize("use", USES)
def test_keyed_jagged_tensor(use, strides):
    assert_same_without_us(lambda: USES[use](features(strides)))


def test_dimensions_of_one_in_values_and_weights():
    def program():
        ids, lengths = torch.tensor([1, 7, 12]), torch.tensor([2, 1], dtype=torch.int32)
        padded = JaggedTensor(torch.rand(3, 1, 2), lengths=lengths).to_padded_dense(2)
        weighted = KeyedJaggedTensor(["a"], ids, torch.rand(3, 1), lengths)
        return padded, parts(bucketize_kjt_before_all2all(weighted, 2, torch.tensor([5]))[0])

    assert_same_without_us(program)


@pytest.mark.parametrize("regroup", [KeyedTensor.regroup, _fbgemm_permute_pooled_embs])
def test_regroup_and_its_gradient(regroup):
    def program():
        leaves = torch.rand(5, 7, requires_grad=True), torch.rand(5, 4, requires_grad=True)
        tensors = [KeyedTensor(["a", "b"], [3, 4], leaves[0]), KeyedTensor(["c"], [4], leaves[1])]
        groups = regroup(tensors, [["c", "a"], ["b"]])
        return groups, torch.autograd.grad(groups, leaves, [torch.rand_like(g) for g in groups])

    assert_same_without_us(program)
