"""One call of an operator: its launches, and the record in which they leave a bad index.

As on our GPUs, a kernel skips what is bad, updates stop, and a later call raises.
"""

import contextlib
import functools
import inspect
import os
import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor
from torch.utils._pytree import tree_leaves

from sparsel._ops.checks import INDEX_DTYPES
from sparsel._ops.errors import Refusal
from sparsel._ops.faults import watch

from . import last_call
from .targets import target_of

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
VALUE_BITS = 48
"""A record is one word, so that it is never torn: a check's number, and then the bad value."""


class Declined(Exception):
    """The portable path serves the call, or words its error."""


class _Check(NamedTuple):
    operator: str
    argument: str
    kind: type[Exception]


_checks: list[_Check | None] = [None]
_numbers: dict[_Check, int] = {}
_refused_by_triton: set[tuple[Any, ...]] = set()


class _Record:
    """A fault, and the notice of a repair. The host has a copy, which may lag."""

    def __init__(self, device: torch.device) -> None:
        with torch.inference_mode(False):
            self.words = torch.zeros(2, dtype=torch.int64, device=device)
            self._copy = torch.zeros(2, dtype=torch.int64, device="cpu")
            with contextlib.suppress(RuntimeError):  # Without it, each copy waits.
                self._copy = self._copy if device.type == "cpu" else self._copy.pin_memory()

    def send(self, waits: bool) -> None:
        self._copy.copy_(self.words, non_blocking=not waits)

    def take(self) -> Refusal | None:
        """Prints any notice, and empties the record if the copy holds anything."""
        if not any(self._copy.tolist()):
            return None
        torch.get_device_module(self.words.device).synchronize(self.words.device)
        fault, notice = map(_refusal, self.words.tolist())
        self.words.zero_()
        self._copy.zero_()
        if notice is not None:
            print(f"{notice.error()}, and was repaired", file=sys.stderr)
        return fault


def _refusal(word: int) -> Refusal | None:
    if (check := _checks[word >> VALUE_BITS]) is None:
        return None
    half = 1 << VALUE_BITS - 1
    value = (word + half) % (2 * half) - half
    problem = f" has {'an id out of range' if check.kind is IndexError else 'a bad value'}, {value}"
    return Refusal(check.kind, check.argument, problem, check.operator)


class Call:
    def __init__(self, operator: str, device: torch.device) -> None:
        self.operator, self.target = operator, target_of(device)
        self.waits = os.environ.get("SPARSEL_SYNC_CHECKS") == "1"
        self.record = _record_of(device)
        self.faults, self.has_launched = self.record.words, False

    def check(self, argument: str, kind: type[Exception] = ValueError) -> int:
        """The number under which a kernel reports a fault in this argument."""
        check = _Check(self.operator, argument, kind)
        if check not in _numbers:
            _checks.append(check)
            _numbers[check] = _checks.index(check)
        return _numbers[check]

    def launch(self, kernel: Any, steps: int, *args: Any, least: int = 1, **constants: Any) -> None:
        """A kernel's first parameters are the record, and the steps of each program."""
        share = self.target.share(steps, least)
        given = [self.faults, share, *(int(x) if isinstance(x, bool) else x for x in args)]
        dtypes = (each.dtype for each in args if isinstance(each, Tensor))
        configuration = kernel.fn.__name__, *dtypes, *constants.values()
        require(configuration not in _refused_by_triton)
        self.has_launched = True
        try:
            run(kernel, max(-(-steps // share), 1), given, constants, self.target.options())
        except Exception as error:
            if isinstance(error, Declined) or os.environ.get("SPARSEL_BACKEND"):
                raise
            # `sparsel check` has tried only some. Only an operator's last launch changes a tensor.
            _refused_by_triton.add(configuration)
            warnings.warn(f"{self.operator} takes the portable path: {error}", stacklevel=1)
            raise Declined from error


def run(kernel: Any, programs: int, args: Any, constants: Any, options: Any) -> None:
    kernel[(programs,)](*args, **constants, **options)


current: ContextVar[Call] = ContextVar("call")


def serving(name: str, function: Callable[..., Any], portable: Callable[..., Any]) -> Any:
    def serve(*args: Any) -> Any:
        device = next(leaf.device for leaf in tree_leaves(args) if isinstance(leaf, Tensor))
        call = Call(name, device)
        _raise_earlier(call.record)
        token = current.set(call)
        try:
            with _selected(device):
                result = function(*args)
        except Declined:
            result = Declined
        finally:
            current.reset(token)
        # The portable path waits, and finds this call's faults again.
        waits = call.waits or (result is Declined and call.has_launched)
        call.record.send(waits)
        fault = call.record.take() if waits else None
        if fault is not None and fault.operator != name:
            raise _late(fault)
        is_served = result is not Declined
        if not is_served or fault is not None:
            result = portable(*args)  # Which also finds where the fault is.
            if fault is not None:
                raise fault.error()
        last_call.was_served = is_served
        return result

    return serve


def _raise_earlier(record: _Record) -> None:
    if (fault := record.take()) is not None:
        raise _late(fault)


def _late(fault: Refusal) -> Exception:
    where = f"an earlier call of {fault.operator} (SPARSEL_SYNC_CHECKS=1 shows which)"
    return fault._replace(operator="", scope=f"found on the device in {where}").error()


@functools.cache
def _record_of(device: torch.device) -> _Record:
    record = _Record(device)
    watch(functools.partial(_raise_earlier, record), device.type)
    return record


def _selected(device: torch.device) -> Any:
    """Triton launches on the current device."""
    is_current = device.type == "cpu" or device.index == torch.accelerator.current_device_index()
    return contextlib.nullcontext() if is_current else torch.accelerator.device_index(device.index)


def kernel(function: Callable[..., Any]) -> Any:
    """`triton.jit`, compiled once for any numbers, so that what was checked is what is launched."""
    parameters = inspect.signature(function).parameters
    return triton.jit(do_not_specialize=[n for n in parameters if not n.isupper()])(function)


def require(condition: Any) -> None:
    if not condition:
        raise Declined


def vector(
    tensor: Tensor, dtypes: tuple[torch.dtype, ...] = INDEX_DTYPES, length: int | None = None
) -> Tensor:
    """Kernels take nothing empty, so that element 0 can always be read, and count in int32."""
    require(tensor.dim() == 1 and tensor.dtype in dtypes and 0 < len(tensor) < 2**30)
    require(length in (None, len(tensor)))
    return tensor.contiguous()


def pointers(tensor: Tensor) -> Tensor:
    """Of at least one row. One dtype for them halves the configurations."""
    require(tensor.numel() > 1)
    return vector(tensor).long()


def dense(tensor: Tensor, dtypes: tuple[torch.dtype, ...] = FLOATS) -> Tensor:
    """As [batches, rows, width]."""
    require(tensor.dim() >= 2 and tensor.dtype in dtypes and tensor.numel() > 0)
    batches = tensor.contiguous().view(-1, *tensor.shape[-2:])
    require(max(batches.shape) < 2**30)
    return batches


def halves(size: int) -> tuple[int, int]:
    """For a size that may pass 2^31, as an integer's type in a kernel depends on its value."""
    return divmod(size, 2**30)


def as_bits(tensor: Tensor) -> Tensor:
    """For a copy, which then needs one kernel for each size of element."""
    dtype = {2: torch.int16, 4: torch.int32, 8: torch.int64}.get(tensor.element_size())
    require(dtype is not None and not tensor.is_complex() and 0 < tensor.numel() < 2**30)
    return tensor.contiguous().view(dtype)  # type: ignore[arg-type]
