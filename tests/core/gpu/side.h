#pragma once

#include <optional>
#include <vector>

#include "data.h"

namespace sparsel::test {

enum class Refill : uint8_t { kReversed, kLowest, kHighest, kFar };

/// How a side alters the inputs that it is given.
struct Treatment {
  /// Each starts one element after an aligned address.
  bool misaligned = false;

  /// Which of the int32 and int64 inputs gets `junk`, if any, and where: 0 is first and 1 is last.
  int spoiled = -1;
  double place = 0;
  double junk = 0;

  /// If set, that input is instead refilled in the middle of a call, as another thread might do:
  /// when the back end turns to the context for this time, which it does between its passes.
  std::optional<int> refill_at = std::nullopt;
  Refill refill = Refill::kReversed;
};

/// The CPU or the GPU back end, with the inputs and the results of one case.
class Side : public Context {
 public:
  explicit Side(bool on_gpu, const Treatment& treatment = {});

  Array allocate(DType dtype, const Shape& shape) override;
  int threads() const override;
  void* stream() const override;

  /// A copy in this side's memory.
  MutableView operator()(const Data& data);
  Csr operator()(const Pattern& pattern, DType dtype = DType::kInt64);
  bool is_gpu() const { return on_gpu_; }
  int index_inputs() const { return index_inputs_; }
  bool has_refilled() const { return turns_ > treatment_.refill_at; }

  void keep(const View& result);
  void keep(const std::optional<Array>& result);
  void keep(const Array& result) { keep(static_cast<const View&>(result)); }
  void keep(const CsrArrays& result) { keep(result.rowptr, result.col, result.carried); }
  void keep(const CooArrays& result) { keep(result.row, result.col, result.carried); }
  void keep(const JaggedArrays& result) { keep(result.lengths, result.values, result.weights); }
  void keep(const auto& first, const auto& second, const auto&... others) {
    keep(first);
    keep(second, others...);
  }

  /// Waits for an array on the GPU.
  static Data read(const View& view);

  /// The results that were kept, then every input as it is now.
  std::vector<Data> finish();

 private:
  void count_turn() const;

  bool on_gpu_;
  Treatment treatment_;
  HostContext host_{1};
  int index_inputs_ = 0;
  mutable int turns_ = 0;
  std::optional<MutableView> refilled_;
  std::vector<Array> memory_;
  std::vector<View> inputs_;
  std::vector<Data> results_;
};

}  // namespace sparsel::test
