#include "sparsel/convert.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {

Array ind2ptr(Context& context, const View& ind, int64_t size) {
  return run_operator<ind2ptr>(context, [&](auto kernel) {
    check_vector("ind", ind);
    check_pointer_count("size", size);
    return kernel(context, ind, size);
  });
}

Array ptr2ind(Context& context, const View& ptr, int64_t entries) {
  return run_operator<ptr2ind>(context, [&](auto kernel) {
    check_pointer_vector("ptr", ptr);
    check_size("entries", entries);
    return kernel(context, ptr, entries);
  });
}

Array survey(Context& context, const std::optional<View>& row, const View& col) {
  return run_operator<survey>(context, [&](auto kernel) {
    check_vector("col", col);
    if (row) check_coo({*row, col});
    return kernel(context, row, col);
  });
}

uint64_t fingerprint(Context& context, const View& indices) {
  return run_operator<fingerprint>(context, [&](auto kernel) {
    check_vector("indices", indices, kIndexDTypes);
    return kernel(context, indices);
  });
}

}  // namespace sparsel
