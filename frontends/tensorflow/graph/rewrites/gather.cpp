// A variable that is read only to gather rows is not read whole. Once a variable has had a sparse
// update, TensorFlow copies all of it on every read.
#include <algorithm>

#include "graph/rewrites/rewrites.h"

namespace sparsel::graph {
namespace {

bool attempt(Pass& pass, Port read) {
  std::vector<Port> gathers = downstream(read, {"GatherV2"}, 4);
  Matcher matcher(pass.graph());
  std::erase_if(gathers, [&](Port one) {
    return !one.is({"GatherV2"}) || matcher.source(one.input(0)) != read;
  });
  if (gathers.empty()) return false;

  const DataType type = read->attrs.type("dtype");
  const DataType id_type = id_type_of(gathers[0]);
  const std::set supported{DataType::kFloat,    DataType::kDouble, DataType::kHalf,
                           DataType::kBFloat16, DataType::kInt32,  DataType::kInt64};
  // The device keeps int32 variables in host memory.
  expect(supported.contains(type) && (type != DataType::kInt32 || !pass.is_for_device()),
         "sparsel has no kernel for its dtype");
  const auto table = matcher.dims(read);
  expect(table && !table->empty(), "its rank is unknown");

  // One node serves all the gathers, so that they still see one state of the variable.
  Fusion fusion = pass.fusion(read, "_SparselGather", {read.input(0)});
  for (int at = 0; at < std::ssize(gathers); ++at) {
    const Port one = gathers[at];
    expect(matcher.matches(one, gather(any(), any())), one->name + " does not gather whole rows");
    expect(id_type_of(one) == id_type, "its ids have several dtypes");
    pass.expect_rank_in_reach(one);
    fusion.add_input(one.input(1));
    fusion.replace(one, at, type);
  }
  fusion.attrs()
      .set_type("dtype", type)
      .set_type("Tidx", id_type)
      .set_integer("N", std::ssize(gathers))
      .set_integers("row_shape", without_symbols({table->begin() + 1, table->end()}));
  fusion.absorb(read);
  fusion.commit();
  return true;
}

}  // namespace

void fuse_gathers(Pass& pass) { pass.for_each({"ReadVariableOp"}, attempt); }

}  // namespace sparsel::graph
