"""Random valid calls of each operator on tables, to go with those of calls.py."""

import functools

import torch

import sparsel.fbgemm  # noqa: F401
from tests.torch.fbgemm.calls import CALLS, INDICES, offsets_of

WIDTH, HOST = 8, 3
DENSE = "dense_embedding_codegen_lookup_function"
QUANTIZED = "int_nbit_split_embedding_codegen_lookup_function"
QUANTIZE = "FloatOrHalfToFusedNBitRowwiseQuantizedSBHalf"
INNER_FORWARD = "split_embedding_codegen_forward_unweighted_cuda"
INNER_BACKWARD = "split_embedding_backward_codegen_adagrad_unweighted_exact_cuda"
FUSED = "split_embedding_codegen_lookup_{}_function_pt2"


class Lookup:
    """Tables, a batch, and the arguments that all lookups have for them."""

    def __init__(self, draw):
        tables, dtype = draw.either(1, 2, 3), draw.either(*INDICES)
        self.first_rows = offsets_of(draw.integers(4, tables, dtype=torch.int64) + 3)
        self.rows, self.batch = int(self.first_rows[-1]), draw.few(2)
        self.weights = draw.integers(9, self.rows * WIDTH, dtype=torch.float32)
        self.starts = self.first_rows[:-1] * WIDTH
        self.places = torch.full([tables], HOST, dtype=torch.int32)
        self.columns, self.total = (
            torch.arange(tables + 1, dtype=torch.int32) * WIDTH,
            tables * WIDTH,
        )
        offsets = offsets_of(draw.integers(3, tables * self.batch, dtype=dtype) + draw.few() % 2)
        ids = draw.integers(3, int(offsets[-1]), dtype=dtype)
        pooling = draw.either(0, 0, 1)
        self.bags = ids, offsets, pooling
        # FBGEMM's gradients of a weighted mean are wrong.
        self.sample_weights = None if pooling else draw.integers(5, len(ids), dtype=torch.float32)
        self.flags = None if pooling else draw.maybe(draw.integers(2, tables, dtype=torch.int32))

    def common(self):
        layout = self.columns, self.total, WIDTH, self.first_rows, self.rows.bit_length()
        return *layout, *self.bags, self.sample_weights, self.flags

    def state(self, width):
        return [torch.ones(self.rows * width), self.places.clone(), self.first_rows[:-1] * width]


def dense(draw):
    given = Lookup(draw)
    return given.weights, given.starts, *given.common()


def fused(optimizer, draw):
    given, rate = Lookup(draw), torch.tensor(0.5)
    settings = {
        "sgd": [rate],
        "adagrad": [given.state(WIDTH), rate, [0.1]],
        "rowwise_adagrad": [given.state(1), rate, [0], [0.1, 0.0, 0.0]],
        "adam": [
            given.state(WIDTH),
            given.state(WIDTH),
            rate,
            [None] * 5,
            [0.1, 0.9, 0.9, 0.0],
            [False],
        ],
    }[optimizer]
    aux_tensor = [None, None, None, torch.empty(0, dtype=torch.int32), None, None, None]
    aux = aux_tensor, [1, 26, 2**26 - 1], [0.0, 1.0], [False] * 6 + [True]
    weights = [given.weights, given.places, given.starts]
    return torch.zeros(0), weights, *given.common(), 0, *aux, *settings


def quantized(draw):
    given = Lookup(draw)
    headers = draw.integers(3, given.rows, 2, dtype=torch.float16).view(torch.uint8)
    stored = torch.cat([headers, draw.integers(256, given.rows, WIDTH, dtype=torch.uint8)], 1)
    starts = given.first_rows[:-1] * stored.size(1)
    formats = torch.full_like(given.places, 2, dtype=torch.uint8)
    tables = stored.flatten(), stored.new_empty(0), given.places, starts, formats, given.columns
    return *tables, given.total, 0, 0, WIDTH, 0, 0, *given.bags, given.sample_weights, 0


def quantize(draw):
    return draw.values(draw.few(1), 16, dtypes=[torch.float32, torch.float16]), draw.either(2, 4, 8)


def _inner_tables(given):
    return given.weights, torch.empty(0), torch.empty(0), given.places, given.starts, given.columns


def inner_forward(draw):
    given, unused = Lookup(draw), torch.empty(0, dtype=torch.int32)
    return *_inner_tables(given), given.total, WIDTH, *given.bags, unused, unused.clone(), 0, False


def inner_backward(draw):
    given = Lookup(draw)
    grad = draw.integers(5, given.batch, given.total, dtype=torch.float32)
    sums, places, starts = given.state(WIDTH)
    return (
        *(grad, *_inner_tables(given), WIDTH, False, given.first_rows, 5, *given.bags),
        *(torch.empty(0, dtype=torch.int32), 0, 32, False, 26, 2**26 - 1, False, False),
        *(sums, torch.empty(0), places, starts, torch.tensor(0.5), 0.1),
    )


OPTIMIZERS = ["sgd", "adagrad", "rowwise_adagrad", "adam"]
TABLE_CALLS = {
    DENSE: dense,
    **{FUSED.format(each): functools.partial(fused, each) for each in OPTIMIZERS},
    QUANTIZED: quantized,
    QUANTIZE: quantize,
    INNER_FORWARD: inner_forward,
    INNER_BACKWARD: inner_backward,
}
ALL_CALLS = CALLS | TABLE_CALLS
NOT_IN_FBGEMM_CPU = [
    "keyed_jagged_index_select_dim1",
    "init_address_lookup",
    FUSED.format("adam"),
    INNER_FORWARD,
    INNER_BACKWARD,
]


def parameters(name):
    return [each.name for each in getattr(torch.ops.fbgemm, name).default._schema.arguments]


def position(name, parameter):
    return parameters(name).index(parameter)


def with_backward(name):
    """The operator. If it is a trained lookup, then also its backward pass and its gradients."""
    operator = getattr(torch.ops.fbgemm, name)
    if name != DENSE and not name.endswith("_pt2"):
        return operator

    def run(*arguments):
        arguments, leaves = list(arguments), []
        for at in (0, position(name, "indice_weights")):
            if arguments[at] is not None:
                arguments[at] = arguments[at].detach().requires_grad_()
                leaves.append(arguments[at])
        out = operator(*arguments)
        out.backward(out.detach() / 8)
        return out.detach(), [each.grad for each in leaves if each.numel()]

    return run


def tensors_of(arguments):
    """Each tensor that has elements, and a function that puts another in its place."""
    leaves, spec = torch.utils._pytree.tree_flatten_with_path(tuple(arguments))
    values = [value for _, value in leaves]

    def replaced(at, other):
        return spec.unflatten([*values[:at], other, *values[at + 1 :]])

    for at, (path, value) in enumerate(leaves):
        if torch.is_tensor(value) and value.numel() > 0:
            yield path[0].idx, value, functools.partial(replaced, at)
