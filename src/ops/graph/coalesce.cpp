#include "sparsel/coalesce.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {
namespace {

void check_entries(const Coo& entries, const Carry& carry, int64_t m, int64_t n) {
  check_coo(entries);
  check_carry(carry, entries.col.size());
  check_size("m", m);
  check_size("n", n);
}

}  // namespace

CooArrays sort_coo(Context& context, const Coo& entries, const Carry& carry, int64_t m, int64_t n) {
  return run_operator<sort_coo>(context, [&](auto kernel) {
    check_entries(entries, carry, m, n);
    return kernel(context, entries, carry, m, n);
  });
}

Groups group_coo(Context& context, const Coo& entries, const Carry& carry, int64_t m, int64_t n) {
  return run_operator<group_coo>(context, [&](auto kernel) {
    check_entries(entries, carry, m, n);
    return kernel(context, entries, carry, m, n);
  });
}

CooArrays coalesce(Context& context, const Coo& entries, const View& value, int64_t m, int64_t n,
                   Reduce reduce) {
  return run_operator("coalesce", [&]() -> CooArrays {
    check_entries(entries, {value}, m, n);
    Groups groups = kernel_of<group_coo>(context)(context, entries, {value}, m, n);
    const View members(groups.carried.data(), value.dtype(), {value.size(), 1});
    Array reduced = spmm(context, {groups.ptr}, members, reduce);
    void* elements = reduced.mutable_data();
    Array flat(elements, value.dtype(), groups.row.shape(), std::move(reduced).release());
    return {std::move(groups.row), std::move(groups.col), std::move(flat)};
  });
}

}  // namespace sparsel
