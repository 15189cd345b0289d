"""Notices writes to the index tensors that a matrix shares with the program.

Only those that the program passed in or asked for can change. So most matrices pay for no check.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import torch
from torch import Tensor

from sparsel._ops.autograd import has_values
from sparsel._ops.fingerprint import can_fingerprint, fingerprint, view_of


@dataclass
class _Loan:
    view: Hashable
    version: int | None
    fingerprint: int | None
    """None for as long as nothing has been derived from the contents."""
    has_changed: bool = False


# A loan is an attribute of the memory, so it dies with that and is neither copied nor saved.
_LOAN = "_sparsel_loan"


def lent(ids: Tensor, has_derived: bool = True) -> Tensor:
    """Marks `ids` as a tensor that the program may write to."""
    if not torch.jit.is_scripting():
        if has_values(ids) and not hasattr(ids.untyped_storage(), _LOAN):
            hashed = fingerprint(ids) if has_derived and can_fingerprint(ids) else None
            setattr(ids.untyped_storage(), _LOAN, _Loan(view_of(ids), _version(ids), hashed))
    return ids


def is_lent(ids: Tensor) -> bool:
    return hasattr(ids.untyped_storage(), _LOAN)


def may_have_changed(ids: Tensor, reads_all: bool = True) -> bool:
    """Whether what was derived from `ids` may be stale. Call it before deriving, too.

    Unless the caller `reads_all` entries anyway, torch's version counter answers where it can.
    """
    if not torch.jit.is_scripting():
        if has_values(ids):
            loan = getattr(ids.untyped_storage(), _LOAN, None)
            return loan is not None and _differs(loan, ids, reads_all)
    return reads_all


def _version(ids: Tensor) -> int | None:
    return None if ids.is_inference() else ids._version


def _differs(loan: _Loan, ids: Tensor, reads_all: bool) -> bool:
    if loan.has_changed:
        return True
    # `numpy()` fixes the storage's size for good, and NumPy's writes are not counted.
    reads_all = reads_all or not ids.untyped_storage().resizable() or loan.version is None
    if loan.view != view_of(ids):
        return reads_all
    if can_fingerprint(ids) and (reads_all or loan.version != _version(ids)):
        hashed = fingerprint(ids)
        loan.has_changed = loan.fingerprint not in (None, hashed)
        loan.version, loan.fingerprint = _version(ids), hashed
        return loan.has_changed
    # Reading a device's memory would stall its queue, so there we trust the version counter.
    return loan.version != _version(ids) or (reads_all and (ids.is_cpu or loan.version is None))
