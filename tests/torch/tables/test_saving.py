import copy
import io

import pytest
import torch
from torch import tensor
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict
from torch.testing import assert_close

from sparsel import nn

SIZES = [(20, 5), (7, 16)]
OPTIMIZERS = [nn.SGD, nn.Adagrad, nn.RowwiseAdagrad, nn.Adam]


def through_a_file(value, **options):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, **options)


def train(tables, batches):
    for ids in batches:
        tables(ids).float().sin().sum().backward()
        tables.optimizer.step()
        tables.optimizer.param_groups[0]["lr"] *= 0.9
    return tables.state_dict()


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("way", ["state_dict", "assigned", "pickle"])
@pytest.mark.parametrize("in_backward", [False, True])
def test_resumed_training_matches_an_unbroken_run(optimizer, dtype, way, in_backward):
    batches = torch.randint(7, (10, 6, 2, 3))
    tables = nn.FusedEmbeddingBags(
        SIZES, optimizer(0.05), dtype=dtype, update_in_backward=in_backward
    )
    saved = through_a_file(train(tables, batches[:5]))
    torch.manual_seed(123)
    if way == "pickle":
        resumed = through_a_file(tables, weights_only=False)
    else:
        device = "meta" if way == "assigned" else "cpu"
        resumed = nn.FusedEmbeddingBags(SIZES, optimizer(), dtype=dtype, device=device)
        resumed.load_state_dict(saved, assign=way == "assigned")
    assert_close(train(resumed, batches[5:]), train(tables, batches[5:]), rtol=0, atol=0)


def test_format_1_of_trained_tables_loads():
    saved = {
        "version": tensor(1),
        "sizes": tensor([[2, 2], [1, 1]]),
        "weight": tensor([1.0, 2, 3, 4, 5]),
        "row_sum": tensor([0.0, 3, 8]),
        "step": tensor(9),
        "seed": tensor(4),
        "lr": tensor(0.75, dtype=torch.float64),
    }
    tables = nn.FusedEmbeddingBags([(2, 2), (1, 1)], nn.RowwiseAdagrad())
    tables.load_state_dict(saved)
    assert_close(tables.state_dict(), saved)
    tables(tensor([[1, 0]])).sum().backward()
    tables.optimizer.step()
    assert tables.weight.tolist() == [1, 2, 2.625, 3.625, 4.75]


def test_the_state_of_an_optimizer_that_held_no_parameter_loads():
    group = {"lr": 0.25, "max_gradient": None, "initial_lr": 0.5, "params": []}
    tables = nn.FusedEmbeddingBags(SIZES, nn.SGD())
    tables.optimizer.load_state_dict({"state": {}, "param_groups": [group]})
    assert tables.optimizer.param_groups == [group | {"params": [tables.weight]}]


def test_format_1_of_quantized_tables_loads():
    saved = {
        "version": tensor(1),
        "sizes": tensor([[1, 3], [1, 1]]),
        "formats": tensor([3, 1]),
        # Scale 2, bias -1, codes 1, 15 and 4; then 0.5 as float16.
        "weight": tensor([0x00, 0x40, 0x00, 0xBC, 0xF1, 0x04, 0x00, 0x38], dtype=torch.uint8),
    }
    tables = nn.QuantizedEmbeddingBags([(1, 3), (1, 1)], ["int4", "float16"])
    tables.load_state_dict(saved)
    assert_close(tables.state_dict(), saved)
    for each in (tables, through_a_file(tables, weights_only=False)):
        assert each(tensor([[0, 0]])).tolist() == [[1, 29, 7, 0.5]]


@pytest.mark.parametrize("convert", [lambda tables: tables, nn.QuantizedEmbeddingBags.from_float])
def test_the_helpers_of_distributed_checkpoints(convert):
    source, target = (
        torch.nn.Sequential(convert(nn.FusedEmbeddingBags(SIZES, nn.Adam(lr)))) for lr in (1, 2)
    )
    set_model_state_dict(target, get_model_state_dict(source))
    assert_close(target.state_dict(), source.state_dict(), rtol=0, atol=0)


def state_of(sizes=SIZES, optimizer=nn.Adagrad, **changes):
    return nn.FusedEmbeddingBags(sizes, optimizer(0.5)).state_dict() | changes


MISFITS = {
    "saved in format 2, but this sparsel reads format 1": lambda: state_of(
        version=tensor(2), new=tensor(0)
    ),
    r"the saved sizes are \[\[5, 20\], \[7, 16\]\]": lambda: state_of([(5, 20), (7, 16)]),
    "the optimizer that were saved": lambda: state_of(optimizer=nn.Adam),
    "build it with the class": lambda: nn.QuantizedEmbeddingBags(SIZES).state_dict(),
    r"the saved sum is torch.float32 of shape \[3\]": lambda: state_of(sum=torch.zeros(3)),
    "the saved sum is on the meta device": lambda: state_of(sum=torch.zeros(212, device="meta")),
    "the saved lr is a str": lambda: state_of(lr="fast"),
}


@pytest.mark.parametrize("message", MISFITS)
def test_a_state_that_does_not_fit_changes_nothing(message):
    model = torch.nn.ModuleDict({"tables": nn.FusedEmbeddingBags(SIZES, nn.Adagrad())})
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(RuntimeError, match=f"tables: .*{message}"):
        model.load_state_dict({f"tables.{key}": value for key, value in MISFITS[message]().items()})
    assert_close(model.state_dict(), before, rtol=0, atol=0)
