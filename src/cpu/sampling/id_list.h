// A list of ids that grows in a context's memory, and ends as a result.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "ops/shapes.h"

namespace sparsel::cpu {

using Ids = std::span<const int64_t>;

inline Ids ids_of(const View& view) {
  return {view.data<int64_t>(), static_cast<size_t>(view.size())};
}

class IdList {
 public:
  explicit IdList(Context& context) : context_(&context) {}

  int64_t size() const { return size_; }
  int64_t* data() { return data_; }
  Ids from(int64_t first) const { return {data_ + first, data_ + size_}; }
  Ids all() const { return from(0); }

  /// Room for `count` more, uninitialised and not yet counted. Invalidates earlier pointers.
  int64_t* room(int64_t count) {
    // A step that doubles the list, as most hops do, fits exactly and so saves `finish` a copy.
    if (count > capacity_ - size_) move_to(size_ + std::max(count, size_));
    return data_ + size_;
  }

  void resize(int64_t size) { size_ = size; }

  int64_t* extend(int64_t count) {
    int64_t* added = room(count);
    size_ += count;
    return added;
  }

  void append(Ids ids) { std::copy(ids.begin(), ids.end(), extend(std::ssize(ids))); }

  Array finish() && {
    if (!array_ || size_ != capacity_) move_to(size_);
    return std::move(*array_);
  }

 private:
  void move_to(int64_t capacity) {
    Array larger = allocate<int64_t>(*context_, capacity);
    std::copy_n(data_, size_, larger.mutable_data<int64_t>());
    data_ = array_.emplace(std::move(larger)).mutable_data<int64_t>();
    capacity_ = capacity;
  }

  Context* context_;
  std::optional<Array> array_;
  int64_t* data_ = nullptr;
  int64_t size_ = 0;
  int64_t capacity_ = 0;
};

/// Edges of a sample, one element of each list for each.
struct EdgeList {
  explicit EdgeList(Context& context) : owner(context), neighbor(context), edge(context) {}

  int64_t size() const { return edge.size(); }

  void resize(int64_t size) {
    for (IdList* list : {&owner, &neighbor, &edge}) list->resize(size);
  }

  IdList owner;     // The label of the node whose row has the edge.
  IdList neighbor;  // The other end: its id, until a NodeTable replaces that by its label.
  IdList edge;      // The position in the graph.
};

}  // namespace sparsel::cpu
