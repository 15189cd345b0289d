#include "variables.h"

#include "dtypes.h"

namespace sparsel::tf {

Variables::Variables(Call& call, const std::vector<int>& inputs, Access access, DType dtype)
    : locks_(call.handle(), inputs, access, to_tensorflow(dtype)), access_(access), dtype_(dtype) {}

View Variables::view(int place) const {
  return {locks_.data(place), dtype_, Shape(locks_.sizes(place))};
}

MutableView Variables::mutable_view(int place) const {
  if (access_ != Access::kWrite) fail<std::logic_error>("the variables are locked for reading");
  return {locks_.data(place), dtype_, Shape(locks_.sizes(place))};
}

}  // namespace sparsel::tf
