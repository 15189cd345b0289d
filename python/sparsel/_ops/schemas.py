"""Reads an operator's schema from the annotations of a function."""

import inspect
import string
from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, get_args, get_origin

from torch import Tensor

Size = Annotated[int, "SymInt"]
"""An integer that may vary between the calls of one compiled graph."""

_SIMPLE = {Tensor: "Tensor", Size: "SymInt", int: "int", float: "float", bool: "bool"}


def _spelled(annotation: Any) -> str:
    if annotation in _SIMPLE:
        return _SIMPLE[annotation]
    parts = [_spelled(part) for part in get_args(annotation) if part is not type(None)]
    if annotation is None or get_origin(annotation) is tuple:
        return f"({', '.join(parts)})"
    if len(parts) != 1:
        raise TypeError(f"a schema has no type for {annotation}")
    return parts[0] + ("[]" if get_origin(annotation) in (list, Sequence) else "?")


class Signature:
    """A parameter that is a NamedTuple stands for its fields, in their order."""

    def __init__(self, function: Callable[..., Any]) -> None:
        signature = inspect.signature(function)
        self._result = signature.return_annotation
        self._places: dict[str, tuple[Any, int]] = {}
        self.arguments: dict[str, Any] = {}
        for name, parameter in signature.parameters.items():
            kind = parameter.annotation
            is_group = isinstance(kind, type) and hasattr(kind, "_fields")
            self._places[name] = kind if is_group else None, len(self.arguments)
            self.arguments |= kind.__annotations__ if is_group else {name: kind}
        self.has_groups = any(group for group, _ in self._places.values())

    def schema(self, name: str, writes: Collection[str]) -> str:
        aliases = iter(string.ascii_lowercase)

        def spelled(argument: str) -> str:
            kind = _spelled(self.arguments[argument])
            if argument in writes:
                kind = kind.replace("Tensor", f"Tensor({next(aliases)}!)")
            return f"{kind} {argument}"

        return f"{name}({', '.join(map(spelled, self.arguments))}) -> {_spelled(self._result)}"

    def taking_arguments(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Calls `function`, which names some of the parameters, with the schema's arguments."""
        names = list(inspect.signature(function).parameters)
        if names == list(self.arguments):
            return function
        places = [self._places[name] for name in names]
        return lambda *args: function(
            *(
                group(*args[at : at + len(group._fields)]) if group else args[at]
                for group, at in places
            )
        )


def flattened(args: Sequence[Any]) -> list[Any]:
    """The schema's arguments for a call that has groups."""
    flat: list[Any] = []
    for arg in args:
        if isinstance(arg, tuple):
            flat.extend(arg)
        else:
            flat.append(arg)
    return flat
