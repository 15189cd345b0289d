"""A table-sized gradient that stays a list of parts until something asks for its elements."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from ..autograd import uncompiled

aten = torch.ops.aten
Rules = Mapping[Any, Callable[..., Any]]


class Gradient:
    """The sum of `parts`, or `dense` once there is one. Aliases of a tensor share it."""

    # What ATen's operators do with it. A rule may return NotImplemented.
    rules: ClassVar[Rules]

    def __init__(self, like: "Tensor | Gradient", parts: list[Any]) -> None:
        self.shape: torch.Size = like.shape
        self.dtype: torch.dtype = like.dtype
        self.device: torch.device = like.device
        self.parts = parts
        self.dense: Tensor | None = None

    def another(self, parts: list[Any]) -> "Gradient":
        """A gradient of the same table."""
        raise NotImplementedError

    def add_parts_to(self, dense: Tensor) -> None:
        raise NotImplementedError

    def written(self) -> Tensor:
        dense = torch.zeros(self.shape, dtype=self.dtype, device=self.device)
        self.add_parts_to(dense)
        return dense

    def elements(self) -> Tensor:
        if self.dense is None:
            with _outside_inference_mode():
                self.dense = self.written()
        return self.dense

    def add_to(self, dense: Tensor) -> Tensor:
        if self.dense is not None:
            return dense.add_(self.dense)
        self.add_parts_to(dense)
        return dense

    def absorb(self, other: "Gradient | Tensor") -> None:
        if isinstance(other, Tensor):
            self.elements().add_(other)
            return
        if self.dense is not None or other.dense is not None:
            other.add_to(self.elements())
        self.parts = self.parts + other.parts


class Described(Tensor):
    gradient: Any  # A Gradient, of the kind whose rules apply.
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def of(gradient: Gradient) -> "Described":
        with _outside_inference_mode():
            tensor = Tensor._make_wrapper_subclass(
                Described, gradient.shape, dtype=gradient.dtype, device=gradient.device
            )
        torch._C._set_throw_on_mutable_data_ptr(tensor)
        tensor.gradient = gradient
        return tensor

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return uncompiled(_dispatch, func, args, kwargs or {})

    @property
    def data(self) -> Tensor:
        return self.detach()

    @data.setter
    def data(self, other: Tensor) -> None:
        if (other.shape, other.dtype, other.device) != (self.shape, self.dtype, self.device):
            raise RuntimeError("a table's gradient must keep its shape, dtype and device")
        self.gradient.dense = _elements(other).detach()

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self.gradient.elements())


def _on_elements(name: str) -> Callable[..., Any]:
    def method(self: Described, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.gradient.elements(), name)(*args, **kwargs)

    return method


# These reach for the memory without the dispatcher.
for _name in (
    *("data_ptr", "numpy", "tolist", "untyped_storage", "_typed_storage", "share_memory_"),
    *("__array__", "__deepcopy__", "__dlpack__", "__reduce_ex__"),
):
    setattr(Described, _name, _on_elements(_name))


def _elements(tensor: Tensor) -> Tensor:
    return tensor.gradient.elements() if isinstance(tensor, Described) else tensor


def _dispatch(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    first = args[0] if args and type(args[0]) is Described else None
    first = first if first is not None else _first_described((args, kwargs))
    rule = first.gradient.rules.get(func)
    if rule is not None and (result := rule(*args, **kwargs)) is not NotImplemented:
        return result
    if args and args[0] is first:  # As most calls are, and a walk over them all takes longer.
        args = (first.gradient.elements(), *args[1:])
        if len(args) == 1 and not kwargs:
            return func(*args)
    args, kwargs = tree_map_only(Described, _elements, (args, kwargs))
    return func(*args, **kwargs)


def _first_described(given: Any) -> Described:
    return next(leaf for leaf in tree_leaves(given) if type(leaf) is Described)


@contextlib.contextmanager
def _outside_inference_mode() -> Iterator[None]:
    """What is made here outlasts the mode."""
    with torch.inference_mode(False) if torch.is_inference_mode_enabled() else _NOTHING:
        yield


_NOTHING = contextlib.nullcontext()


def are_summable(left: Any, right: Any, alpha: Any) -> bool:
    if not (isinstance(right, Tensor) and alpha == 1):
        return False
    kinds = {type(each.gradient) for each in (left, right) if type(each) is Described}
    forms = {(each.shape, each.dtype, each.device, each.layout) for each in (left, right)}
    return len(kinds) == len(forms) == 1 and {type(left), type(right)} <= {Described, Tensor}


def _term(tensor: Tensor) -> Gradient | Tensor:
    return tensor.gradient if isinstance(tensor, Described) else tensor


def add(left: Any, right: Any, alpha: Any = 1) -> Any:
    if not are_summable(left, right, alpha):
        return NotImplemented
    if type(left) is not Described:
        left, right = right, left
    total = left.gradient.another([])
    if type(right) is not Described:
        total.dense = right.clone(memory_format=torch.contiguous_format)
    else:
        total.absorb(right.gradient)
    total.absorb(left.gradient)
    return Described.of(total)


def add_in_place(left: Any, right: Any, alpha: Any = 1) -> Any:
    if not are_summable(left, right, alpha):
        return NotImplemented
    if type(left) is Described:
        left.gradient.absorb(_term(right))
    else:
        right.gradient.add_to(left)
    return left
