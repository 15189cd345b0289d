"""Makes a kernel's errors speak of the function that the user called."""

import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPERATOR = re.compile(r"^\w+: ")
_SUBJECT = re.compile(r"(?:^|(?<=, but ))\w+")


def reported_as(name: str, function: _Function, **arguments: str) -> _Function:
    """`function`, with errors that start with `name`. `arguments` maps its names to the user's."""

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        try:
            return function(*args)
        except (IndexError, ValueError) as error:
            cause = _OPERATOR.sub("", str(error))
            cause = _SUBJECT.sub(lambda word: arguments.get(word[0], word[0]), cause)
            raise type(error)(f"{name}: {cause}") from None

    return cast(_Function, call)
