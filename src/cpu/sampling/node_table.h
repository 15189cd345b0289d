// The relabelling table: numbers a sample's nodes in the order in which they turn up.
#pragma once

#include <optional>

#include "cpu/sampling/id_list.h"

namespace sparsel::cpu {

/// Its slots hold labels. While the ids are small beside the work at hand, an id is its own slot;
/// otherwise it is hashed. Either way the table's size follows the sample's, not the graph's.
class NodeTable {
 public:
  static constexpr int32_t kAbsent = -1;

  /// Which copy of a repeated seed the table finds.
  enum class Repeat : uint8_t { kFirst, kLast };

  explicit NodeTable(Context& context, Repeat repeat = Repeat::kFirst)
      : context_(&context), nodes_(context), repeat_(repeat) {}

  int64_t size() const { return nodes_.size(); }
  const IdList& nodes() const { return nodes_; }
  int64_t highest() const { return highest_; }

  /// Starts again with these nodes, repeats included. No id may be negative, here or below.
  void reset(Ids seeds);

  /// Replaces each id by its label, and adds those that are new.
  void label(int64_t* ids, int64_t count);

  /// Replaces each id by its label, or by kAbsent. Returns whether all are present.
  bool find(int64_t* ids, int64_t count) const;

  Array finish() && { return std::move(nodes_).finish(); }

 private:
  bool is_direct() const { return shift_ == 0; }

  int64_t home(int64_t id) const {
    return static_cast<int64_t>(static_cast<uint64_t>(id) * 0x9E3779B97F4A7C15 >> shift_);
  }

  /// The hashed slot that holds this id, or that it would take.
  int64_t probe(int64_t id) const {
    const int64_t* nodes = nodes_.all().data();
    int64_t slot = home(id);
    while (slots_[slot] != kAbsent && nodes[slots_[slot]] != id) slot = (slot + 1) & (span_ - 1);
    return slot;
  }

  void make_room(int64_t lookups);

  Context* context_;
  IdList nodes_;
  Repeat repeat_;
  std::optional<Array> memory_;
  int32_t* slots_ = nullptr;
  int64_t span_ = 0;  // The slots in use.
  int shift_ = 0;
  int64_t highest_ = -1;
};

/// Removes the edges from `first` on whose neighbour is NodeTable::kAbsent.
void drop_absent(EdgeList& edges, int64_t first);

}  // namespace sparsel::cpu
