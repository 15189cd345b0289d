// A sample in which each seed grows a tree of its own, perhaps from the past alone.
#pragma once

#include <vector>

#include "cpu/sampling/draw.h"
#include "cpu/sampling/typed.h"

namespace sparsel::cpu {

/// The tables hold copies of nodes: the id, with the number of the tree in the low bits.
class Forest {
 public:
  /// Adds the seeds.
  Forest(const TypedGraph& graph, InTime in_time, TypedBuilder& sample);

  /// As Drawer::draw, from copies and to copies.
  void draw(Drawer& drawer, const EdgeType& type, const Adjacency& graph, Ids copies,
            int64_t first_owner, Rule rule, Random random, EdgeList& out);

  /// The ids, or `with_trees` a row for each copy: its tree, and its id.
  Array ids_of_copies(Context& context, Array copies, bool with_trees) const;

 private:
  int64_t copy_of(int64_t node, int64_t tree) const;
  int64_t tree_of(int64_t copy) const { return copy & ((int64_t{1} << tree_bits_) - 1); }

  template <class Times>
  void draw_by_scanning(const Times& time_of, const Adjacency& graph, Ids copies,
                        int64_t first_owner, Rule rule, Random random, EdgeList& out);

  template <class Times>
  void draw_from_past(Drawer& drawer, const Times& time_of, const Adjacency& graph, Ids copies,
                      int64_t first_owner, Rule rule, Random random, EdgeList& out);

  const TypedGraph* graph_;
  InTime in_time_;
  std::vector<int64_t> tree_times_;
  int tree_bits_;
  std::vector<int64_t> nodes_;
};

}  // namespace sparsel::cpu
