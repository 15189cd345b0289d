// Another thread may write to an argument during a call. So a kernel checks each id as it uses it,
// or checks and uses a snapshot. It never trusts a second read.
#pragma once

#include <optional>

#include "sparsel/context.h"
#include "sparsel/sparse.h"

namespace sparsel::cpu {

/// A copy that only the caller sees.
Array snapshot(Context& context, const View& view);

/// Snapshots that are needed only as views, for as long as this object lives.
class Snapshots {
 public:
  explicit Snapshots(Context& context) : context_(&context) { copies_.reserve(8); }

  View operator()(const View& view) { return copies_.emplace_back(snapshot(*context_, view)); }
  Csr operator()(const Csr& matrix) { return {(*this)(matrix.rowptr), (*this)(matrix.col)}; }

  std::optional<View> operator()(const std::optional<View>& view) {
    return view ? std::optional((*this)(*view)) : std::nullopt;
  }

 private:
  Context* context_;
  std::vector<Array> copies_;
};

/// For a second read that contradicts the first.
[[noreturn, gnu::cold]] void fail_changed();

}  // namespace sparsel::cpu
