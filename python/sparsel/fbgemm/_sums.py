"""Running sums, and sums of segments."""

from sparsel._ops.jagged import sums

from ._serving import Support, serve

for _form, _kernel in (
    ("complete", sums.complete_cumsum),
    ("inclusive", sums.inclusive_cumsum),
    ("exclusive", sums.exclusive_cumsum),
):
    serve(
        f"asynchronous_{_form}_cumsum(Tensor t_in) -> Tensor", _kernel, support=Support("numbers")
    )

serve(
    "segment_sum_csr(SymInt batch_size, Tensor csr_seg, Tensor values) -> Tensor",
    sums.segment_sum_csr,
    support=Support("numbers"),
)
