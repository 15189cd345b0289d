"""The methods of SparseTensor that only Python sees.

Most are functions of other modules, which need the finished class. TorchScript calls those as
functions instead.
"""

import operator
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, cast

import torch

from sparsel import _imports

from ._arithmetic import combine
from ._indexing import getitem
from .add import add, add_, add_nnz, add_nnz_
from .bandwidth import reverse_cuthill_mckee
from .diag import fill_diag, get_diag, remove_diag, set_diag
from .index_select import index_select, index_select_nnz
from .masked_select import masked_select, masked_select_nnz
from .matmul import _product_at_once, matmul, spmm, spspmm
from .metis import partition
from .mul import mul, mul_, mul_nnz, mul_nnz_
from .narrow import __narrow_diag__, narrow
from .permute import permute
from .reduce import max as reduce_max
from .reduce import mean as reduce_mean
from .reduce import min as reduce_min
from .reduce import sum as reduce_sum
from .rw import random_walk
from .saint import saint_subgraph
from .sample import sample, sample_adj
from .select import select
from .storage import SparseStorage
from .tensor import SparseTensor, from_scipy, to_scipy
from .transpose import t


def to(src: SparseTensor, *args: Any, **kwargs: Any) -> SparseTensor:
    """Changes the dtype of the values, the device or both, with the arguments of `Tensor.to`."""
    if len(args) == 1 and not kwargs and isinstance(args[0], torch.dtype):
        return src.type(args[0])
    target = torch.empty(0, dtype=src.dtype(), device=src.device()).to(*args, **kwargs)
    flags = dict(zip(["non_blocking", "copy"], [x for x in args if isinstance(x, bool)]), **kwargs)
    non_blocking = flags.get("non_blocking", False)
    out = src.type(target.dtype, non_blocking).to_device(target.device, non_blocking)
    return out.clone() if flags.get("copy", False) else out


def cuda(
    src: SparseTensor, device: torch.device | int | str | None = None, non_blocking: bool = False
) -> SparseTensor:
    return to(src, "cuda" if device is None else device, non_blocking=non_blocking)


def share_memory_(src: SparseTensor) -> SparseTensor:
    src.storage.share_memory_()
    return src


def is_shared(src: SparseTensor) -> bool:
    return src.storage.is_shared()


def _matmul(src: SparseTensor, other: Any, reduce: str = "sum") -> Any:
    """`spmm` for a dense `other`, `spspmm` for a sparse one."""
    out = _product_at_once(src, other, reduce)
    return matmul(src, other, reduce) if out is None else out


def _negate(src: SparseTensor) -> SparseTensor:
    return src._with_value(-src._value_or_ones())


def _describe(src: SparseTensor) -> str:
    row, col, value = src._coo()
    margin = "\n" + " " * len("SparseTensor(")
    lines = [
        f"{name}={tensor!r}".replace("\n", margin + " " * len(f"{name}="))
        for name, tensor in (("row", row), ("col", col), ("val", value))
        if tensor is not None
    ]
    lines.append(f"size={tuple(src.sizes())}, nnz={src.nnz()}, density={src.density():.2%}")
    return f"SparseTensor({f',{margin}'.join(lines)})"


def _operator(operation: str, in_place: bool = False) -> Callable[..., SparseTensor]:
    def apply(src: SparseTensor, other: Any) -> SparseTensor:
        return combine(src, other, operation, in_place)

    return apply


def _traced_operator(function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
    """torch.compile turns `matrix @ dense` into a method of `dense` and asks us what it means.

    It rewrites `*` and `*=` alike, so other operators cannot be told apart and break the graph.
    """
    if function is torch.Tensor.__rmatmul__:
        return matmul(args[1], args[0])
    is_ours = function is operator.matmul and isinstance(args[0], SparseTensor)
    return matmul(args[0], args[1]) if is_ours else NotImplemented


def _tell_operands_apart(builtins: ModuleType) -> None:
    """Dynamo swaps the operands of `@`, yet names the same method as for `dense @ matrix`."""
    reflected = getattr(builtins, "BUILTIN_TO_TENSOR_RFN_MAP", {})
    reflected.setdefault(operator.matmul, torch.Tensor.__rmatmul__)


def _pickled(storage: SparseStorage, protocol: int) -> Any:
    return object.__reduce_ex__(storage._settled(), protocol)


def _torch_function(src: SparseTensor) -> Callable[..., Any]:
    """Exists only while tracing. Otherwise gradcheck and scripts would take us for a tensor."""
    if torch.compiler.is_compiling() or torch._guards.CompileContext.try_get() is not None:
        return _traced_operator
    raise AttributeError("__torch_function__")


def _hidden_from_scripts(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """TorchScript compiles all of a class or nothing, so the mark goes on a copy."""
    function = cast(FunctionType, function)
    method = FunctionType(
        function.__code__, function.__globals__, name, function.__defaults__, function.__closure__
    )
    method.__doc__, method.__annotations__ = function.__doc__, function.__annotations__
    method.__qualname__ = f"SparseTensor.{name}"
    return torch._jit_internal._drop(method)


def attach() -> None:
    same_name: list[Callable[..., Any]] = [
        *(t, narrow, __narrow_diag__, select, permute, reverse_cuthill_mckee),
        *(index_select, index_select_nnz, masked_select, masked_select_nnz),
        *(remove_diag, set_diag, fill_diag, get_diag),
        *(add, add_, add_nnz, add_nnz_, mul, mul_, mul_nnz, mul_nnz_),
        *(reduce_sum, reduce_mean, reduce_min, reduce_max, spmm, spspmm),
        *(random_walk, saint_subgraph, sample, sample_adj, partition),
        *(to, cuda, share_memory_, is_shared, to_scipy),
    ]
    methods: dict[str, Callable[..., Any]] = {
        **{function.__name__: function for function in same_name},
        "__getitem__": getitem,
        "__repr__": _describe,
        "matmul": _matmul,
        "__matmul__": _matmul,
        "__neg__": _negate,
        "__radd__": _operator("add"),
        "__rsub__": _operator("rsub"),
        "__rmul__": _operator("mul"),
    }
    for name, operation in {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}.items():
        methods[f"__{name}__"] = _operator(operation)
        methods[f"__i{name}__"] = _operator(operation, in_place=True)
    for name, function in methods.items():
        setattr(SparseTensor, name, _hidden_from_scripts(name, function))
    converter = staticmethod(_hidden_from_scripts("from_scipy", from_scipy))
    SparseTensor.from_scipy = converter  # type: ignore[attr-defined]
    SparseStorage.__reduce_ex__ = _hidden_from_scripts("__reduce_ex__", _pickled)  # type: ignore[method-assign]
    _imports.when_imported("torch._dynamo.variables.builtin", _tell_operands_apart)
    SparseTensor.__torch_function__ = property(  # type: ignore[attr-defined]
        _hidden_from_scripts("__torch_function__", _torch_function)
    )
