// Reads a graph's rows and ids, and checks just those.
#pragma once

#include <string_view>

#include "cpu/indices.h"
#include "cpu/sampling/id_list.h"
#include "ops/errors.h"

namespace sparsel::cpu {

// A step waits for two reads in turn. This many walks step together, so that their waits overlap.
inline constexpr int64_t kWalksAbreast = 64;

/// The bound of ids that index nothing.
inline constexpr int64_t kAnyId = INT64_MAX;

struct Row {
  int64_t begin;
  int64_t length;
};

class Adjacency {
 public:
  /// What errors call the two arrays.
  struct Names {
    std::string_view pointers;
    std::string_view ids;
  };
  static constexpr Names kCsr{"rowptr", "col"};
  static constexpr Names kCsc{"colptr", "row"};

  Adjacency(const Csr& graph, int64_t id_bound, const Names& names = kCsr)
      : ptr_(graph.rowptr),
        ids_(graph.col),
        rows_(graph.rows()),
        entries_(graph.col.size()),
        id_bound_(id_bound),
        names_(&names) {
    if (ptr_[0] < 0 || ptr_[rows_] < 0 || ptr_[rows_] > entries_) {
      fail_span(names.pointers, ptr_[0], ptr_[rows_], entries_);
    }
  }

  Row row(int64_t node) const {
    if (!is_valid_id(node, rows_)) fail_node(*names_, node, rows_);
    const int64_t begin = ptr_[node];
    const int64_t end = ptr_[node + 1];
    if (begin < 0 || begin > end || end > entries_) fail_row(*names_, node, begin, end, entries_);
    return {begin, end - begin};
  }

  int64_t neighbor(int64_t edge) const {
    const int64_t id = ids_[edge];
    if (!is_valid_id(id, id_bound_)) fail_neighbor(*names_, edge, id, id_bound_);
    return id;
  }

  void read_neighbors(const int64_t* edges, int64_t count, int64_t* out) const {
    const Adjacency in_registers = *this;
    for (int64_t at = 0; at < count; ++at) out[at] = in_registers.neighbor(edges[at]);
  }

  void prefetch_row(int64_t node) const {
    __builtin_prefetch(ptr_.address(is_valid_id(node, rows_) ? node : 0));
  }

  void prefetch_neighbor(int64_t edge) const { __builtin_prefetch(ids_.address(edge)); }

  /// For comparing them, and nothing else.
  Indices unchecked_ids() const { return ids_; }

 private:
  // These take values, not `this`, so that a loop's own copy of the object stays in registers.
  [[noreturn, gnu::cold, gnu::noinline]] static void fail_node(const Names& names, int64_t node,
                                                               int64_t rows) {
    fail<std::out_of_range>("node ", node, " is outside the ", rows, " nodes of ", names.pointers);
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void fail_row(const Names& names, int64_t node,
                                                              int64_t begin, int64_t end,
                                                              int64_t entries) {
    if (begin > end) fail_decrease(names.pointers, node + 1, end, begin);
    fail(names.pointers, " must stay within the ", entries, " entries, but node ", node, " has ",
         begin, " to ", end);
  }

  [[noreturn, gnu::cold, gnu::noinline]] static void fail_neighbor(const Names& names, int64_t edge,
                                                                   int64_t id, int64_t bound) {
    fail_id(names.ids, edge, id, bound);
  }

  Indices ptr_;
  Indices ids_;
  int64_t rows_;
  int64_t entries_;
  int64_t id_bound_;
  const Names* names_;
};

}  // namespace sparsel::cpu
