// Graphs as text, so that the rewrites can be tested without TensorFlow. A line is
//
//   name Op input input:1 ^control attr=value [sizes] @device !
//
// where all but the first two are optional and `!` marks a preserved node. An input such as 0.5 or
// {0,2,1} is a constant of its own. Dtypes are float32 and ids int32 unless an attribute says so.
// The device lacks half types for Erf alone.
#pragma once

#include "graph/rewrites/rewrites.h"

namespace sparsel::graph::test {

class Listing {
 public:
  /// Of two lines with one name, the later counts.
  explicit Listing(const std::string& text, std::string_view device_type = kCpu);
  Listing(const Listing&) = delete;

  const std::string& graph_def() const { return graph_def_; }
  const Facts& facts() const { return facts_; }

 private:
  void add_node(const std::string& line);
  std::string add_constant(const std::string& literal);

  std::string device_;
  std::string graph_def_;
  Facts facts_;
  std::map<std::string, Integers> shapes_;
};

/// A graph after the CPU's rewrites, and then the device's.
struct Rewritten {
  Rewritten(std::string_view graph_def, const Facts& facts, const DevicePasses& passes = {});
  explicit Rewritten(const Listing& listing, const DevicePasses& passes = {})
      : Rewritten(listing.graph_def(), listing.facts(), passes) {}

  Graph graph;
  /// The reasons for holding back, one on each line.
  std::string why_not;
};

}  // namespace sparsel::graph::test
