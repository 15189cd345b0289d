// embedding_lookup_sparse finds the distinct ids, copies their rows, and reduces the copies. With
// weights it copies them twice more, and so does its gradient. Each becomes one gather-and-reduce.
#include "graph/rewrites/rewrites.h"

namespace sparsel::graph {
namespace {

/// Entries that read `rows`, which are those of `table` at the distinct `ids`.
struct Entries {
  Pattern distinct() { return named(unique, op("Unique", {any(ids)})); }
  Pattern places() { return output(1, distinct()); }

  Pattern copied_rows() {
    const Pattern from_variable = [whole = op("ResourceGather", {any(table), distinct()})](
                                      Matcher& matcher, Port port) {
      return whole(matcher, port) && port->attrs.integer("batch_dims") == 0;
    };
    return named(rows, either(from_variable, gather(any(table), distinct())));
  }

  /// The graph must show that the weights are a column, as a row of as many would pass the kernels.
  /// It cannot show that there is a weight and a segment for each id, so they broadcast.
  bool assume_one_each(Matcher& matcher) const {
    const auto count = matcher.dims(ids);
    return count && count->size() == 1 && matcher.assume(segments, *count) &&
           matcher.has_rank(weights, 2) && matcher.dims(weights)->back() == 1 &&
           matcher.assume(weights, {count->front(), 1});
  }

  Port table;
  Port ids;
  Port unique;
  Port rows;
  Port segments;
  Port weights;
};

/// The gradient of a weighted lookup: sums of weights * grad[segments], for each distinct id.
bool attempt_gradient(Pass& pass, Port sums) {
  Entries entries;
  Port grad;
  Port spread;
  Matcher guess(pass.graph());
  const Pattern terms =
      op("Mul", {named(spread, gather(any(grad), any(entries.segments))), any(entries.weights)});
  if (!guess.matches(sums.input(1), entries.places()) ||
      !guess.matches(before_reshaping(sums.input(0)), terms)) {
    return false;
  }
  Matcher matcher(pass.graph());
  expect(matcher.has_rank(entries.segments, 1) && entries.assume_one_each(matcher) &&
             matcher.has_rank(grad, 2) && matcher.matches(sums.input(0), terms) &&
             matcher.values(sums.input(2)) == matcher.dims(entries.unique),
         "its shapes are not known to be those of a lookup's gradient");
  expect_float32(sums);
  Fusion fusion = pass.fusion(
      sums, "_SparselLookupGrad",
      {grad, Port{entries.unique.node, 1}, entries.segments, entries.weights, sums.input(2)});
  fusion.attrs()
      .set_type("Tidx", id_type_of(sums))
      .set_type("Tsegmentids", id_type_of(spread))
      .set_type("Tnumsegments", id_type_of(sums, "Tnumsegments"));
  fusion.replace(sums, 0, DataType::kFloat);
  fusion.absorb(spread);
  fusion.commit();
  return true;
}

/// A gradient asks the copied rows only how many they are, which the distinct ids can tell too.
void count_ids_instead(Pass& pass, Matcher& matcher, const Entries& entries) {
  for (const Port count : downstream(entries.rows, {"Shape", "StridedSlice"}, 3)) {
    if (!count.is({"StridedSlice"}) || count->is_removed || !matcher.has_rank(count, 0) ||
        !matcher.matches(count.input(0), op("Shape", {any()})) || !matcher.values(count) ||
        matcher.values(count) != matcher.dims(entries.unique)) {
      continue;
    }
    const DataType type = count->attrs.type("T");
    Fusion fusion = pass.fusion(count, "Size", {entries.unique});
    fusion.attrs().set_type("T", entries.unique->attrs.type("T")).set_type("out_type", type);
    fusion.replace(count, 0, type);
    fusion.commit();
  }
}

std::string_view combiner_of(Port reduction) {
  if (reduction.is({"SparseSegmentMean"})) return "mean";
  return reduction.is({"SparseSegmentSqrtN"}) ? "sqrtn" : "sum";
}

bool find_weighted(Pass& pass, Port reduction, Entries& entries) {
  const Pattern terms =
      op("Mul", {gather(entries.copied_rows(), entries.places()), any(entries.weights)});
  Matcher matcher(pass.graph());
  if (!matcher.matches(reduction, op("SegmentSum", {terms, any(entries.segments)}))) return false;
  expect(matcher.has_rank(entries.rows, 2) && entries.assume_one_each(matcher),
         "its table is not 2-D, or its weights are not one for each id");
  return true;
}

bool find_unweighted(Matcher& matcher, Port reduction, Entries& entries) {
  const auto reduces = [&](Pattern rows, Pattern places) {
    return matcher.matches(
        reduction, op(reduction->op, {std::move(rows), std::move(places), any(entries.segments)}));
  };
  return reduces(entries.copied_rows(), entries.places()) ||
         reduces(named(entries.table, op("ReadVariableOp", {any()})), any(entries.ids));
}

bool attempt(Pass& pass, Port reduction) {
  Entries entries;
  Matcher matcher(pass.graph());
  const bool is_weighted = reduction.is({"SegmentSum"});
  if (!(is_weighted ? find_weighted(pass, reduction, entries)
                    : find_unweighted(matcher, reduction, entries))) {
    return false;
  }
  expect_float32(reduction);
  const auto result = matcher.dims(reduction);
  expect(result && !result->empty(), "its rank is unknown");
  const DataType id_type =
      entries.unique ? id_type_of(entries.unique, "T") : id_type_of(reduction, "Tidx");
  const DataType segment_type = id_type_of(reduction, is_weighted ? "Tindices" : "Tsegmentids");

  // A read that serves nothing else is done in place.
  const bool takes_read =
      entries.table.is({"ReadVariableOp"}) && (!entries.rows || entries.table->users.size() == 1);
  const bool is_variable = takes_read || entries.rows.is({"ResourceGather"});
  Fusion fusion = pass.fusion(
      reduction, is_variable ? "_SparselVariableLookup" : "_SparselLookup",
      {takes_read ? entries.table.input(0) : entries.table, entries.ids, entries.segments});
  if (is_weighted) fusion.add_input(entries.weights);
  fusion.attrs()
      .set_text("combiner", combiner_of(reduction))
      .set_type("Tidx", id_type)
      .set_type("Tsegmentids", segment_type)
      .set_integer("W", is_weighted ? 1 : 0)
      .set_integers("row_shape", without_symbols({result->begin() + 1, result->end()}));
  fusion.replace(reduction, 0, DataType::kFloat);
  if (takes_read) fusion.absorb(entries.table);
  if (entries.rows) {
    fusion.absorb(entries.rows);
    count_ids_instead(pass, matcher, entries);
  }
  fusion.commit();
  return true;
}

}  // namespace

void fuse_lookups(Pass& pass) {
  pass.for_each({"UnsortedSegmentSum"}, attempt_gradient);
  pass.for_each({"SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN", "SegmentSum"},
                attempt);
}

}  // namespace sparsel::graph
