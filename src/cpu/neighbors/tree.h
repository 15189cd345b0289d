// A k-d tree whose nodes have kFan children, so that one step measures them all.
#pragma once

#include <vector>

#include "cpu/neighbors/clouds.h"

namespace sparsel::cpu {

/// An order of a cloud's points. It keeps its memory from cloud to cloud, as PointTree does.
class PointOrder {
 public:
  void reset(int64_t size);

  /// Brings near points together, by halving along the widest side down to single leaves. With a
  /// context, on its threads.
  template <class Scalar>
  void arrange(Context* context, const Cloud<Scalar>& cloud);

  int32_t operator[](int64_t at) const { return static_cast<int32_t>(keys_[at]); }

 private:
  struct Range {
    int64_t begin;
    int64_t end;
  };

  template <class Scalar>
  int64_t split(const Cloud<Scalar>& cloud, Range range);

  template <class Scalar>
  void split_fully(const Cloud<Scalar>& cloud, Range range);

  std::vector<uint64_t> keys_;  // A coordinate above an id, so that no two are equal.
};

template <class Scalar>
class PointTree {
 public:
  void fill_leaves(Context* context, const Cloud<Scalar>& cloud, const PointOrder& order);
  void add_levels(Context* context);

  const TreeView<Scalar>& view() const { return view_; }
  std::span<const int32_t> ids() const { return ids_; }
  std::span<const int32_t> lowest_ids() const { return lowest_ids_; }

 private:
  void enclose(int level, int64_t child);

  std::vector<Scalar> points_;
  std::vector<int32_t> ids_;
  std::vector<Scalar> boxes_;
  std::vector<int32_t> lowest_ids_;
  TreeView<Scalar> view_{};
};

}  // namespace sparsel::cpu
