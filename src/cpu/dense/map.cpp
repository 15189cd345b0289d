// A map works on tiles of consecutive results. It reads an operand where it lies if the tile's
// share of it is consecutive scalars, or one. Any other is repeated or converted into a stage
// first, so that short rows share one call and functions need no kernel for each dtype.
#include "cpu/backend.h"
#include "cpu/dense/scalars.h"
#include "cpu/dense/tiles.h"
#include "ops/dense/planning.h"

namespace sparsel::cpu {
namespace {

using dense::Arithmetic;
using dense::Function;
using dense::MapPlan;

/// Float has the vector kernels, so it takes the integer maps that it gets exactly right.
Arithmetic quickest_arithmetic(const MapPlan& plan) {
  if (plan.arithmetic != Arithmetic::kInt64 || plan.arity == 0) return plan.arithmetic;
  const Function function = plan.formula.function;
  if (function == Function::kIdentity &&
      dense::arithmetic_of(plan.out.dtype) == Arithmetic::kFloat) {
    return Arithmetic::kFloat;
  }
  const bool is_logic =
      function == Function::kNot || function == Function::kAnd || function == Function::kOr;
  return is_logic ? Arithmetic::kFloat : plan.arithmetic;
}

/// Presents one operand's share of each tile as scalars.
class Reader {
 public:
  void open(const MapPlan& plan, int operand, const dense::Strides& extents) {
    source_ = plan.operands[operand];
    strides_ = &plan.strides[operand];
    rank_ = plan.nest.rank;
    bytes_ = size_of(source_.dtype);
    int64_t volume = 1;
    for (int dim = rank_ - 1; dim >= 0; volume *= extents[dim--]) {
      if (extents[dim] == 1) continue;
      repeats_ &= (*strides_)[dim] == 0;
      is_consecutive_ &= (*strides_)[dim] == volume;
    }
  }

  bool repeats() const { return repeats_; }

  const void* read(const Scalars& scalars, const Tile& tile, int64_t count, Stage& spare) {
    const void* elements = advanced(source_.data, tile.offset(*strides_) * bytes_);
    const bool converts = source_.dtype != scalars.dtype;
    const bool spreads = !repeats_ && !is_consecutive_;
    if (!converts && !spreads) return elements;
    if (repeats_) count = 1;
    // A bias is the same for every tile.
    if (elements == staged_from_ && count <= staged_count_) return stage_.data;
    staged_from_ = elements;
    staged_count_ = count;
    if (spreads) spread(tile, elements, converts ? spare.data : stage_.data);
    if (converts) scalars.load(source_.dtype, spreads ? spare.data : elements, count, stage_.data);
    return stage_.data;
  }

 private:
  void spread(const Tile& tile, const void* from, void* to) const {
    CopyBlock block{bytes_, {}, from, {}, to, {}};
    int64_t volume = 1;
    for (int at = kCopyRank - 1, dim = rank_ - 1; at >= 0; --at, --dim) {
      block.sizes[at] = tile.size(dim);
      block.from_strides[at] = dim < 0 ? 0 : (*strides_)[dim];
      block.to_strides[at] = volume;
      volume *= block.sizes[at];
    }
    kernels().arrays->copy(block);
  }

  dense::Source source_{};
  const dense::Strides* strides_ = nullptr;
  int rank_ = 0;
  int bytes_ = 0;
  bool repeats_ = true;
  bool is_consecutive_ = true;
  const void* staged_from_ = nullptr;
  int64_t staged_count_ = 0;
  Stage stage_;
};

int64_t elements_in_tile(const MapPlan& plan, const Scalars& scalars) {
  bool converts = plan.out.dtype != scalars.dtype;
  int widest = scalars.bytes;
  for (int at = 0; at < plan.arity; ++at) {
    if (plan.operands[at].dtype == scalars.dtype) continue;
    converts = true;
    widest = std::max(widest, size_of(plan.operands[at].dtype));
  }
  return plan.nest.rank == 1 && !converts ? kElementsInTask / 4 : Stage::kBytes / widest;
}

}  // namespace

void run_map(Context& context, const MapPlan& plan) {
  const Scalars scalars(quickest_arithmetic(plan));
  const dense::Nest& nest = plan.nest;
  const dense::Strides extents =
      row_major_extents(nest, elements_in_tile(plan, scalars), kCopyRank);
  const int out_bytes = size_of(plan.out.dtype);
  const bool rounds = plan.out.dtype != scalars.dtype;

  Tiling(context, nest, extents).for_each_run([&](Tile tile, int64_t tiles, int /*worker*/) {
    MapBlock block{plan.formula, plan.arity, 0, {}, {}, nullptr};
    Reader readers[dense::kMaxOperands];
    Stage spare;
    for (int at = 0; at < plan.arity; ++at) {
      readers[at].open(plan, at, extents);
      block.repeats[at] = readers[at].repeats();
    }
    int64_t first = 0;
    for (int dim = 0; dim < nest.rank; ++dim) first = first * nest.sizes[dim] + tile.first(dim);
    for (; tiles > 0; --tiles, tile.advance(), first += block.count) {
      block.count = 1;
      for (int back = 1; back <= kCopyRank; ++back) block.count *= tile.size(nest.rank - back);
      for (int at = 0; at < plan.arity; ++at) {
        block.operands[at] = readers[at].read(scalars, tile, block.count, spare);
      }
      void* out = advanced(plan.out.data, first * out_bytes);
      if (plan.formula.function == Function::kIdentity && !block.repeats[0] &&
          block.operands[0] != out) {
        scalars.store(plan.out.dtype, block.operands[0], block.count, out);
        continue;
      }
      block.out = rounds ? spare.data : out;
      scalars.apply(block);
      if (rounds) scalars.store(plan.out.dtype, spare.data, block.count, out);
    }
  });
}

const Provides<dense::run_map, run_map> kRunMap;

}  // namespace sparsel::cpu
