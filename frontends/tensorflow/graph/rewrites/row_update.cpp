// Keras's SGD and Adagrad on a sparse gradient, which need only the rows of the batch.
#include "graph/rewrites/keras_update.h"
#include "graph/rewrites/rewrites.h"

namespace sparsel::graph {
namespace {

bool attempt_sgd(Pass& pass, Port scatter) {
  KerasUpdate sgd(pass, scatter);
  const Pattern step =
      op("ResourceScatterSub", {any(sgd.table), sgd.slice_ids(), sgd.scaled_slices()});
  if (!sgd.matcher.matches(scatter, step)) return false;
  sgd.fuse("sgd", scatter, {}, {});
  return true;
}

bool attempt_adagrad(Pass& pass, Port scatter) {
  KerasUpdate adagrad(pass, scatter);
  Port total;
  Port accumulator;
  expect(adagrad.divides_by_root(total, accumulator),
         "it is neither Keras's SGD nor its Adagrad on a 2-D table");
  const Port addition = adagrad.write_before(
      total, op("ResourceScatterAdd",
                {any(accumulator), adagrad.slice_ids(), op("Square", {adagrad.slices()})}));
  expect(bool{addition}, "its divisor is not Adagrad's accumulator");
  adagrad.fuse("adagrad", addition, {accumulator}, {addition, total});
  return true;
}

}  // namespace

void fuse_row_updates(Pass& pass) {
  pass.for_each({"ResourceScatterSub"}, [](Pass& running, Port scatter) {
    return attempt_sgd(running, scatter) || attempt_adagrad(running, scatter);
  });
}

}  // namespace sparsel::graph
