"""What a torch function makes of messages that are only described. None asks for their values."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.nn import functional

from sparsel._ops.graph.formulas import Formula, Operation, parts_of, scaled, shifted, step, times
from sparsel._ops.graph.messages import FIRST_ROW, OWN_ROW
from sparsel._ops.graph.passing import Messages, Operand, combined
from sparsel._ops.segments.ids import AnyIds

from ..pyg_calls import FLOATS, why_not_for

# Longer formulas have derivatives that take more time than writing the rows would.
_MOST_OPERANDS, _MOST_STEPS = 6, 14
_NUMPYS = {"axis": "dim", "keepdims": "keepdim"}


@dataclass(frozen=True, eq=False, slots=True)
class Described:
    """A tensor of [edges, *row], of which `messages` gives each row flattened."""

    messages: Messages
    row: tuple[int, ...]
    dtype: torch.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.messages.entries, *self.row


class Elementwise(NamedTuple):
    """`formula` takes the inputs for its tables. `plain` are those that the call brought."""

    result: Described
    formula: Formula
    inputs: Sequence[Described]
    plain: Sequence[Operand]


class Viewed(NamedTuple):
    """The call gives a view, of these edges or of all."""

    edges: slice | None = None


class Selected(NamedTuple):
    """The call copies the edges of a mask or of a vector of positions."""

    chosen: Tensor


class Summed(NamedTuple):
    row: tuple[int, ...]
    divisor: int


class Same(NamedTuple):
    """The call gives its argument back."""


Outcome = Elementwise | Viewed | Selected | Summed | Same | None


def outcome_of(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Outcome:
    rule = RULES.get(function)
    if rule is None or not args or not (rule in _BINARY or isinstance(args[0], Described)):
        return None
    try:
        return rule(*args, **{_NUMPYS.get(name, name): each for name, each in kwargs.items()})
    except TypeError:  # Arguments that the rule does not know, which torch may.
        return None


def describe_gather(source: Tensor, ids: AnyIds, entries: int) -> Described:
    row = tuple(map(int, source.shape[1:]))
    table = source if source.dim() == 2 else source.reshape(source.size(0), math.prod(row))
    messages = Messages(0, (Operand(table, ids, True),), entries, math.prod(row))
    return Described(messages, row, source.dtype)


def is_same_size(a: Any, b: Any) -> bool:
    same = a == b
    if isinstance(same, bool):
        return same
    return bool(torch.fx.experimental.symbolic_shapes.statically_known_true(same))


def _is_plain(value: Any) -> bool:
    """Also what stands for a plain tensor while a compiled graph is traced."""
    if type(value) in (FakeTensor, FunctionalTensor):
        return bool(value.layout is torch.strided)
    return why_not_for(value) is None


def _is_number(value: Any) -> bool:
    return type(value) is not bool and isinstance(value, Real) and abs(float(value)) < 1e30


def _spreads(row: Sequence[int], over: Sequence[int]) -> bool:
    """Whether each of its elements stands for neighbours: its last sizes alone are 1."""
    first = next((at for at, (a, b) in enumerate(zip(row, over, strict=True)) if a != b), len(row))
    return math.prod(row[first:]) == 1


def _apply(formula: Formula, *values: Any, is_factor: bool = False) -> Elementwise | None:
    first = next(value for value in values if isinstance(value, Described))
    entries, rank, dtype, row = first.messages.entries, len(first.shape), first.dtype, first.row
    for value in values:
        if not isinstance(value, Described) and (not _is_plain(value) or value.dim() > rank):
            return None
        shape = (1,) * (rank - len(value.shape)) + tuple(value.shape)
        if isinstance(value, Described):
            fits = len(value.shape) == rank and is_same_size(shape[0], entries)
        else:
            fits = is_same_size(shape[0], entries) or is_same_size(shape[0], 1)
            fits &= value.device == first.messages.operands[0].table.device
        pairs = list(zip(row, map(int, shape[1:]), strict=False))
        if not fits or any(b == 0 or (a != b and 1 not in (a, b)) for a, b in pairs):
            return None
        row = tuple(map(max, pairs))
        if len(value.shape) > 0 or value.dtype.is_complex:
            dtype = torch.promote_types(dtype, value.dtype)
    if dtype not in FLOATS:
        return None

    inputs, plain = [], []
    is_learned = any(operand.table.requires_grad for operand in first.messages.operands)
    for value in values:
        described = value if isinstance(value, Described) else _brought(value, row, entries, dtype)
        if described is None or not _spreads(described.row, row):
            return None
        inputs.append(described)
        if described is not value:
            plain.append(described.messages.operands[0])
            plain[-1].is_borrowed = not (is_factor and is_learned)  # Else torch saves it too.
    messages = combined(formula, [each.messages for each in inputs], entries, math.prod(row))
    if len(messages.operands) > _MOST_OPERANDS or len(parts_of(messages.formula)[1]) > _MOST_STEPS:
        return None
    return Elementwise(Described(messages, row, dtype), formula, inputs, plain)


def _brought(
    tensor: Tensor, row: tuple[int, ...], entries: int, dtype: torch.dtype
) -> Described | None:
    """A tensor with a row for each edge, or one for all."""
    if tensor.dim() <= len(row) or is_same_size(tensor.size(0), 1):
        table, read = tensor.expand(1, *row).reshape(1, -1), FIRST_ROW
    else:
        row, read = tuple(map(int, tensor.shape[1:])), OWN_ROW
        table = tensor if tensor.dim() == 2 else tensor.reshape(entries, math.prod(row))
        if math.prod(row) > 16 and (dtype.itemsize < 4 or tensor.dtype is not dtype):
            return None  # The kernels would need a wider copy of it.
    return Described(Messages(0, (Operand(table, read),), entries, math.prod(row)), row, dtype)


def _add(a: Any, other: Any, *, alpha: Any = 1) -> Outcome:
    return _sum_of(Operation.ADD, a, other) if _is_number(alpha) and alpha == 1 else None


def _subtract(a: Any, other: Any) -> Outcome:
    return _sum_of(Operation.SUBTRACT, a, other)


def _sum_of(operation: Operation, a: Any, b: Any) -> Outcome:
    sign = 1.0 if operation == Operation.ADD else -1.0
    if _is_number(b):
        return _apply(shifted(0, sign * float(b)), a)
    if _is_number(a):
        return _apply(shifted(scaled(0, sign), float(a)), b)
    return _apply(step(operation, 0, 1), a, b)


def _multiply(a: Any, other: Any) -> Outcome:
    if _is_number(a):
        a, other = other, a
    if _is_number(other):
        return _apply(scaled(0, float(other)), a)
    return _apply(times(0, 1), a, other, is_factor=True)


def _divide(a: Any, other: Any) -> Outcome:
    if _is_number(other):
        return _apply(scaled(0, 1 / float(other)), a) if abs(other) > 1e-30 else None
    if _is_number(a):
        return _apply(step(Operation.DIVIDE, scaled(_ONE, float(a)), 0), other)
    return _apply(step(Operation.DIVIDE, 0, 1), a, other, is_factor=True)


def _power(x: Described, exponent: Any) -> Outcome:
    return _apply(times(0, 0), x) if _is_number(exponent) and exponent == 2 else None


def _function(formula: Formula) -> Callable[..., Outcome]:
    return lambda x, inplace=False: None if inplace else _apply(formula, x)


_ONE = step(Operation.EQUAL, 0, 0)
_RELU = step(Operation.ABOVE, 0, 0)
_SIGMOID = step(Operation.SIGMOID, 0)


def _leaky_relu(x: Described, negative_slope: Any = 0.01, inplace: bool = False) -> Outcome:
    if inplace or not _is_number(negative_slope):
        return None
    return _apply(step(Operation.LEAK, 0, 0, float(negative_slope)), x)


def _elu(x: Described, alpha: Any = 1.0, inplace: bool = False) -> Outcome:
    if inplace or not _is_number(alpha):
        return None
    below = scaled(step(Operation.EXPM1, step(Operation.BELOW, 0, 0)), float(alpha))
    return _apply(step(Operation.ADD, _RELU, below), x)


def _gelu(x: Described, *, approximate: str = "none") -> Outcome:
    if approximate == "tanh":
        inner = times(0, shifted(scaled(times(0, 0), 0.044715), 1.0))
        sign = step(Operation.TANH, scaled(inner, math.sqrt(2 / math.pi)))
    else:
        sign = step(Operation.ERF, scaled(0, math.sqrt(0.5)))
    share = scaled(shifted(sign, 1.0), 0.5)
    return _apply(times(0, share), x) if approximate in ("none", "tanh") else None


def _softplus(x: Described, beta: Any = 1.0, threshold: Any = 20.0) -> Outcome:
    if not (_is_number(beta) and beta > 1e-30 and _is_number(threshold)):
        return None
    steep = 0 if beta == 1 else scaled(0, float(beta))
    soft, excess = step(Operation.SOFTPLUS, steep), shifted(steep, -float(threshold))
    soft = step(Operation.BELOW, excess, soft if beta == 1 else scaled(soft, 1 / float(beta)))
    return _apply(step(Operation.ADD, step(Operation.ABOVE, excess, 0), soft), x)


def _dropout(x: Described, p: Any = 0.5, training: bool = True, inplace: bool = False) -> Outcome:
    return Same() if _is_number(p) and (p == 0 or (0 < p <= 1 and not training)) else None


def _converted(x: Described, dtype: Any) -> Outcome:
    device = x.messages.operands[0].table.device
    if isinstance(dtype, torch.device | str):
        return Same() if dtype in (device, str(device)) else None
    if isinstance(dtype, Described) or (_is_plain(dtype) and dtype.device == device):
        dtype = dtype.dtype
    return Same() if dtype is x.dtype else None


def _reshaped(x: Described, *args: Any, **kwargs: Any) -> Outcome:
    is_shape = not any(isinstance(a, torch.dtype | Described) for a in (*args, *kwargs.values()))
    return Viewed() if is_shape else None


def _indexed(x: Described, index: Any) -> Outcome:
    first, *rest = index if type(index) is tuple and index else (index,)
    wholes = [each is ... or (type(each) is slice and each == slice(None)) for each in rest]
    if type(first) is Tensor:
        return _selected(x, 0, first) if all(wholes) and len(rest) < len(x.shape) else None
    if not all(is_whole or each is None for is_whole, each in zip(wholes, rest, strict=True)):
        return None
    if first is ... or (type(first) is slice and first == slice(None)):
        return Viewed()
    if type(first) is slice and first.step is None and isinstance(x.messages.entries, int):
        return Viewed(first) if {type(first.start), type(first.stop)} <= {int, type(None)} else None
    return None


def _selected(x: Described, dim: Any, index: Any) -> Outcome:
    is_vector = _is_plain(index) and index.dim() == 1
    return Selected(index) if is_vector and dim in (0, -len(x.shape)) else None


def _index_select(x: Described, dim: Any, index: Any) -> Outcome:
    return None if getattr(index, "dtype", None) is torch.bool else _selected(x, dim, index)


def _sum(x: Described, dim: Any = None, keepdim: bool = False, divides: bool = False) -> Outcome:
    rank = len(x.shape)
    dims = dim if type(dim) in (tuple, list) else [dim]
    if not 0 < len(dims) < rank or not all(type(d) is int and -rank <= d < rank for d in dims):
        return None
    if sorted(d % rank for d in dims) != list(range(rank - len(dims), rank)):
        return None
    row = x.row[: -len(dims)] + (1,) * (len(dims) if keepdim else 0)
    return Summed(row, math.prod(x.row[-len(dims) :]) if divides else 1)


_BINARY = {_add, _subtract, _multiply, _divide}
_BY_NAME: dict[str, Callable[..., Outcome]] = {
    "add __add__ __radd__": _add,
    "sub subtract __sub__": _subtract,
    "__rsub__": lambda x, other: _subtract(other, x),
    "mul multiply __mul__ __rmul__": _multiply,
    "div divide true_divide truediv __truediv__": _divide,
    "__rtruediv__": lambda x, other: _divide(other, x),
    "reciprocal": lambda x: _divide(1, x),
    "neg negative __neg__": lambda x: _apply(scaled(0, -1.0), x),
    "pow __pow__": _power,
    "square": lambda x: _power(x, 2),
    "clone": lambda x: _apply(0, x),
    "relu": _function(_RELU),
    "sigmoid": _function(_SIGMOID),
    "silu": _function(times(0, _SIGMOID)),
    "tanh": _function(step(Operation.TANH, 0)),
    "exp": _function(step(Operation.EXP, 0)),
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "gelu": _gelu,
    "softplus": _softplus,
    "contiguous": lambda x: Same(),
    "to type_as": _converted,
    "float": lambda x: _converted(x, torch.float32),
    "view view_as reshape reshape_as flatten unflatten squeeze unsqueeze": _reshaped,
    "getitem __getitem__": _indexed,
    "index_select": _index_select,
    "sum": lambda x, dim=None, keepdim=False: _sum(x, dim, keepdim),
    "mean": lambda x, dim=None, keepdim=False: _sum(x, dim, keepdim, divides=True),
}
NAMES = {name for names in _BY_NAME for name in names.split()}
RULES: dict[Any, Callable[..., Outcome]] = {functional.dropout: _dropout} | {
    getattr(owner, name): rule
    for names, rule in _BY_NAME.items()
    for name in names.split()
    for owner in (Tensor, torch, functional, operator)
    if callable(getattr(owner, name, None))
}
