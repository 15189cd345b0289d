import torch

from sparsel._ops import backend_name

_CARD = torch.accelerator.current_accelerator(check_available=True)
DEVICE = torch.device("cpu") if _CARD is None or backend_name("cpu") == "gpu-emulator" else _CARD


def skewed(rows=3000, n=2500, device=DEVICE):
    """(rowptr, col, value): sorted rows of very uneven length, and small whole values."""
    generator = torch.Generator().manual_seed(0)
    lengths = (torch.rand(rows, generator=generator) ** -0.9).long().clamp(max=n) - 1
    row = torch.repeat_interleave(lengths)
    col = (row * n + torch.randint(n, row.shape, generator=generator)).sort().values % n
    value = torch.randint(-3, 4, row.shape, generator=generator).float()
    rowptr = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
    return rowptr.to(device), col.to(device), value.to(device)


def whole_numbers(*shape):
    return torch.randint(-3, 4, shape, device=DEVICE).float()


def on_cpu(*arguments):
    return [each.cpu() if isinstance(each, torch.Tensor) else each for each in arguments]


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False)
