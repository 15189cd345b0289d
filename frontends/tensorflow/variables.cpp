#include "variables.h"

#include "dtypes.h"

namespace sparsel::tf {

Variables::Variables(Call& call, const std::vector<int>& inputs, Access access,
                     std::optional<DType> dtype)
    : locks_(call.handle(), inputs, access), access_(access) {
  for (int place = 0; dtype && place < std::ssize(inputs); ++place) {
    const DType held = from_tensorflow(locks_.type(place));
    require(held == *dtype, "the variable of input ", inputs[place], " must hold ", *dtype,
            ", but holds ", held);
  }
}

View Variables::view(int place) const {
  return {locks_.data(place), from_tensorflow(locks_.type(place)), Shape(locks_.sizes(place))};
}

MutableView Variables::mutable_view(int place) const {
  if (access_ != Access::kWrite) fail<std::logic_error>("the variables are locked for reading");
  return {locks_.data(place), from_tensorflow(locks_.type(place)), Shape(locks_.sizes(place))};
}

}  // namespace sparsel::tf
