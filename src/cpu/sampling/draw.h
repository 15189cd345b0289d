// The sampling core: one hop from a list of nodes.
#pragma once

#include <vector>

#include "cpu/sampling/chooser.h"

namespace sparsel::cpu {

/// Keeps its working memory from hop to hop.
class Drawer {
 public:
  explicit Drawer(Context& context);

  /// Appends the draws of each node to `out`, in order, and their owners from `first_owner` on.
  /// nodes[i] uses random.fork(i), whichever thread serves it. More than `limit` are refused.
  void draw(const Adjacency& graph, Ids nodes, int64_t first_owner, Rule rule, Random random,
            EdgeList& out, int64_t limit = int64_t{1} << 58);

  /// Where each node's draws start among the last call's, and where they all end.
  Ids pointers() const { return pointers_.all(); }

 private:
  struct Draws {
    int64_t* owners;
    int64_t* neighbors;
    int64_t* edges;
    int64_t first_owner;
  };

  void find_rows(const Adjacency& graph, Ids nodes, Rule rule, int64_t limit);
  void draw_batch(const Adjacency& graph, int64_t first, int64_t last, Rule rule, Random random,
                  Chooser& chooser, const Draws& out) const;

  Context* context_;
  std::vector<Row> rows_;
  IdList pointers_;
  std::vector<Chooser> choosers_;
};

}  // namespace sparsel::cpu
