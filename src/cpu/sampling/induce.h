// Finds the edges between a sample's nodes.
#pragma once

#include <vector>

#include "cpu/sampling/adjacency.h"
#include "cpu/sampling/node_table.h"

namespace sparsel::cpu {

/// Keeps its working memory from call to call.
class Inducer {
 public:
  explicit Inducer(Context& context) : context_(&context) {}

  /// Appends the entries in the rows of `owners` whose ids are in `members`, in order. Their owners
  /// are positions in `owners`, and their neighbours are labels.
  void induce(const Adjacency& graph, Ids owners, const NodeTable& members, EdgeList& out);

 private:
  /// The entries of some rows that pass the filter, and where each row's start.
  struct Candidates {
    std::vector<int64_t> pointers;
    std::vector<int64_t> edges;
  };

  void fill_filter(const NodeTable& members);
  void scan(const Adjacency& graph, std::span<const Row> rows, Candidates& out) const;

  Context* context_;
  std::vector<uint8_t> filter_;  // Indexed by an id's low bits; zero if no member has them.
  std::vector<Row> rows_;
  std::vector<int64_t> entries_before_;
  std::vector<Candidates> candidates_;
};

}  // namespace sparsel::cpu
