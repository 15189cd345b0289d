"""A refused call as data, so that each front end can word it in the names that its users know."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

REFUSALS = (IndexError, ValueError)


class Refusal(NamedTuple):
    """As in include/sparsel/refusal.h."""

    kind: type[Exception]
    argument: str
    problem: str
    operator: str = ""
    scope: str = ""
    item: int | str | None = None

    @property
    def is_late(self) -> bool:
        """Whether a device has found it in an earlier call, whose results must be discarded."""
        return self.scope.startswith("found on the ")

    def error(self) -> Exception:
        place = self.scope if self.item is None else f"{self.scope} {self.item!r}"
        parts = (self.operator, place, self.argument + self.problem)
        error = self.kind(": ".join(part for part in parts if part))
        error.refusal = self  # type: ignore[attr-defined]
        return error


def bad_argument(argument: str, problem: str) -> Exception:
    """A ValueError that reads `argument + problem`."""
    return Refusal(ValueError, argument, problem).error()


def refusal_in(error: Exception) -> Refusal:
    return getattr(error, "refusal", None) or Refusal(type(error), "", str(error))


def reported_as(name: str, function: Function, **arguments: str) -> Function:
    """`function`, with errors that start with `name`. `arguments` maps its names to the user's."""

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        try:
            return function(*args)
        except REFUSALS as error:
            refusal = refusal_in(error)
            argument = arguments.get(refusal.argument, refusal.argument)
            problem = refusal.problem.replace(f" {refusal.argument}[", f" {argument}[")
            renamed = refusal._replace(operator=name, argument=argument, problem=problem)
            raise renamed.error() from None

    return cast(Function, call)
