"""What the portable operators share: offsets, their checks, and the positions of segments."""

import torch
from torch import Tensor

from ..checks import INDEX_DTYPES, check_ascending, check_dtype, check_ids, check_vector, first_true
from ..errors import bad_argument
from ..graph.convert import rows_of


def offsets_of(lengths: Tensor) -> Tensor:
    sums = lengths.flatten().cumsum(0)
    return torch.cat([sums.new_zeros(1), sums])


def positions(starts: Tensor, offsets: Tensor) -> Tensor:
    """Counts up from starts[i] between offsets[i] and offsets[i + 1]."""
    segment = rows_of(offsets, int(offsets[-1]))
    shifts = starts.long() - offsets[:-1]
    return torch.arange(segment.numel(), device=segment.device) + shifts[segment]


def check_not_negative(name: str, numbers: Tensor) -> None:
    at = first_true(numbers.flatten() < 0)
    if at is not None:
        raise bad_argument(name, f"[{at}] must be >= 0, but is {int(numbers.flatten()[at])}")


def checked_offsets_of(name: str, lengths: Tensor) -> Tensor:
    check_dtype(name, lengths, INDEX_DTYPES)
    check_not_negative(name, lengths)
    offsets = offsets_of(lengths)
    if bool((offsets < 0).any()):
        raise ValueError(f"the sum of {name} overflows")
    return offsets


def check_offsets(name: str, offsets: Tensor, limit: int | None = None) -> None:
    """Offsets may start after 0 and end before `limit`."""
    check_vector(name, offsets, INDEX_DTYPES)
    if offsets.numel() == 0:
        raise bad_argument(name, " must not be empty")
    check_not_negative(name, offsets[:1])
    check_ascending(name, offsets)
    if limit is not None and (last := int(offsets[-1])) > limit:
        raise bad_argument(name, f"[{offsets.numel() - 1}] is {last}, past the end at {limit}")


def check_permutation(name: str, permute: Tensor) -> None:
    check_ids(name, permute, permute.numel(), INDEX_DTYPES)
    ordered, order = permute.sort(stable=True)
    repeats = order[1:][ordered[1:] == ordered[:-1]]
    if repeats.numel() > 0:
        at = int(repeats.min())
        raise bad_argument(
            name, f" must be a permutation, but {name}[{at}] repeats {int(permute[at])}"
        )


def check_vector_or_matrix(name: str, tensor: Tensor) -> None:
    if tensor.dim() not in (1, 2):
        raise bad_argument(name, f" must be 1-D or 2-D, but has shape {list(tensor.shape)}")


def check_countable(name: str, tensor: Tensor, count: int) -> None:
    if tensor.dtype != torch.int64 and count > 2**31:
        raise bad_argument(name, f" must have dtype int64 to count to {count}")


def equal_shares(name: str, bags: int, owner: str, features: Tensor) -> Tensor:
    """The first bag of each feature, and the end of the last."""
    count = features.numel()
    if bags % count if count else bags:
        raise bad_argument(
            name, f" has {bags} bags, no multiple of the {count} features of {owner}"
        )
    return torch.arange(count + 1, device=features.device) * (bags // max(count, 1))
