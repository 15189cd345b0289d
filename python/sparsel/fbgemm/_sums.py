"""Running sums, and sums of segments."""

from torch import Tensor

from sparsel._ops.jagged import sums as portable

from ._serving import Support, serve_natively


def _complete_shape(t_in: Tensor) -> Tensor:
    return t_in.new_empty([*t_in.shape[:-1], t_in.size(-1) + 1])


def _same_shape(t_in: Tensor) -> Tensor:
    return t_in.new_empty(t_in.shape)


for _form, _portable, _fake in (
    ("complete", portable.complete_cumsum, _complete_shape),
    ("inclusive", portable.inclusive_cumsum, _same_shape),
    ("exclusive", portable.exclusive_cumsum, _same_shape),
):
    serve_natively(
        f"asynchronous_{_form}_cumsum(Tensor t_in) -> Tensor",
        _portable,
        fake=_fake,
        support=Support("numbers"),
    )

serve_natively(
    "segment_sum_csr(SymInt batch_size, Tensor csr_seg, Tensor values) -> Tensor",
    portable.segment_sum_csr,
    fake=lambda batch_size, csr_seg, values: values.new_empty(csr_seg.numel() - 1),
    support=Support("numbers"),
)
