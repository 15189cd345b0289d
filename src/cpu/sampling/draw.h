// The sampling core: one hop from a list of nodes.
#pragma once

#include <vector>

#include "cpu/sampling/weighted.h"

namespace sparsel::cpu {

/// Keeps its working memory from hop to hop.
class Drawer {
 public:
  static constexpr int64_t kNodesInABatch = 128;

  /// Confines the draws to a part of each row. Both functions run on any thread.
  struct Window {
    /// Shortens a batch of rows, given the position of the first among the nodes.
    FunctionRef<void(int64_t, std::span<Row>)> narrow;
    /// Sees a number of draws: their owners and their edges.
    FunctionRef<void(int64_t, const int64_t*, const int64_t*)> check;
  };

  explicit Drawer(Context& context);

  /// Appends the draws of each node to `out`, in order, and their owners from `first_owner` on.
  /// nodes[i] uses random.fork(i), whichever thread serves it. More than `limit` are refused.
  void draw(const Adjacency& graph, Ids nodes, int64_t first_owner, Rule rule, Random random,
            EdgeList& out, const std::optional<Window>& window = std::nullopt,
            int64_t limit = int64_t{1} << 58);

  /// Where each node's draws start among the last call's, and where they all end.
  Ids pointers() const { return pointers_.all(); }

 private:
  struct Draws {
    int64_t* owners;
    int64_t* neighbors;
    int64_t* edges;
    int64_t first_owner;
  };

  struct alignas(64) Choosers {
    Chooser uniform;
    WeightedChooser weighted;
  };

  void find_rows(const Adjacency& graph, Ids nodes, const std::optional<Window>& window);
  void count_picks(Rule rule, int64_t limit);
  void draw_batch(const Adjacency& graph, int64_t first, int64_t last, Rule rule, Random random,
                  Choosers& choosers, const Draws& out) const;

  Context* context_;
  std::vector<Row> rows_;
  IdList pointers_;
  std::vector<Choosers> choosers_;
};

}  // namespace sparsel::cpu
