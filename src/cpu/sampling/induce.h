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
  struct Found {
    int64_t owner;
    int64_t label;
    int64_t edge;
  };

  void scan(const Adjacency& graph, const NodeTable& members, int64_t first, int64_t last,
            std::vector<Found>& found) const;

  Context* context_;
  std::vector<uint8_t> filter_;  // Indexed by an id's low bits; zero if no member has them.
  std::vector<Row> rows_;
  std::vector<int64_t> work_;  // How many entries lie before each row.
  std::vector<std::vector<Found>> found_;
};

}  // namespace sparsel::cpu
