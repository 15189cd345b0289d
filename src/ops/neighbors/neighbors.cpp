#include "sparsel/neighbors.h"

#include "ops/backend.h"
#include "ops/checks.h"

namespace sparsel {
namespace {

void check_clouds(std::string_view name, std::string_view ptr_name, const Clouds& clouds) {
  check_dtype(name, clouds.points, kWideFloatDTypes);
  check_rank(name, clouds.points, 2);
  require(clouds.points.shape()[1] > 0, Argument{name}, " must have a coordinate for each point");
  check_count("points", clouds.points.shape()[0]);
  if (clouds.ptr) check_pointer_vector(ptr_name, *clouds.ptr);
}

}  // namespace

Array find_neighbors(Context& context, const Clouds& x, const Clouds& y, const Search& search) {
  return run_operator<find_neighbors>(context, [&](auto kernel) {
    check_clouds("x", "ptr_x", x);
    check_clouds("y", "ptr_y", y);
    check_dtype("y", y.points, std::array{x.points.dtype()});
    check_shape("y", y.points, {y.points.shape()[0], x.points.shape()[1]});
    check_size("k", search.k);
    require(search.radius >= 0, Argument{"radius"}, " must be a number that is not negative");
    Search bounded = search;
    bounded.k = std::min(search.k, x.points.shape()[0]);
    return kernel(context, x, y, bounded);
  });
}

Array farthest_points(Context& context, const Clouds& x, const View& counts, const View& starts) {
  return run_operator<farthest_points>(context, [&](auto kernel) {
    check_clouds("x", "ptr_x", x);
    check_vector("counts", counts);
    check_vector("starts", starts);
    check_shape("counts", counts, {x.count()});
    check_shape("starts", starts, {x.count()});
    return kernel(context, x, counts, starts);
  });
}

}  // namespace sparsel
