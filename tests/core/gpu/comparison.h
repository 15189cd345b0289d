// Runs a case on both back ends. They must agree in their results, in their errors, and in what
// they leave in the inputs.
#pragma once

#include <string>

#include "ops/errors.h"
#include "side.h"

namespace sparsel::test {

enum class Match : uint8_t {
  kExact,
  /// Floats may differ from the CPU's in their last bits, but not from one GPU run to the next.
  kRounded,
  /// Exact, but an error need only be of the same type.
  kInOtherWords,
};

class Comparison {
 public:
  using Case = FunctionRef<void(Side&)>;

  /// Runs only the cases whose name holds `filter`.
  Comparison(std::string filter, bool large) : filter_(std::move(filter)), large_(large) {}

  /// Row lengths of every awkward kind. The first is ordinary(), which is small.
  std::vector<Pattern> patterns() const;
  static Pattern ordinary() { return {{0, 1, 2, 0, 0, 17, 3, 40, 0, 5, 1, 0}, 12}; }
  bool is_large() const { return large_; }
  bool wants(const std::string& name) const { return name.find(filter_) != std::string::npos; }

  /// For a case that the CPU accepts.
  void run(const std::string& name, Case body, Match match = Match::kExact);

  /// The same, again with misaligned inputs, and then with junk in each array of indices in turn.
  /// Also calls refill_during.
  void run_and_abuse(const std::string& name, Case body, Match match = Match::kExact);

  /// Runs a case on the CPU while each array of indices in turn is refilled, at every point where
  /// that can be arranged. It may be refused. The sanitizers see if it leaves an array.
  void refill_during(const std::string& name, Case body);

  /// Abuses a case only if its pattern is the ordinary one.
  void run(const std::string& name, const Pattern& pattern, Case body, Match match = Match::kExact);

  /// A case of another kind, which fails if it throws.
  void check(const std::string& name, FunctionRef<void()> body);

  void expect_same(const std::string& name, const std::vector<Data>& actual,
                   const std::vector<Data>& expected, Match match);

  /// Prints the counts. Returns whether there were cases, and all passed.
  bool report() const;

 private:
  int compare(const std::string& name, Case body, Match match, const Treatment& treatment);
  void fail(const std::string& name, const std::string& why);

  std::string filter_;
  bool large_;
  int64_t cases_ = 0;
  int64_t refused_ = 0;
  int64_t failures_ = 0;
};

void compare_graph_operators(Comparison& comparison);
void refill_samplers(Comparison& comparison);
void compare_jagged_operators(Comparison& comparison);
void compare_table_operators(Comparison& comparison);
void compare_segment_operators(Comparison& comparison);
void compare_neighbor_operators(Comparison& comparison);
void compare_layer_operators(Comparison& comparison);
void compare_dense_operators(Comparison& comparison);
void check_runtimes(Comparison& comparison);

}  // namespace sparsel::test
