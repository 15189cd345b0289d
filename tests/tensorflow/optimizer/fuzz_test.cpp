// Damaged graphs must be refused or come out whole. The sanitizers watch the rest.
#include <gtest/gtest.h>

#include <random>

#include "listing.h"
#include "samples.h"

namespace sparsel::graph::test {
namespace {

std::deque<Listing> samples() {
  std::deque<Listing> listings;
  for (const std::string& text :
       {kGather, kSgd, kAdagrad, kRmsprop, kAdam, kLookup, kLayerNormGradient, kInteraction}) {
    listings.emplace_back(text);
  }
  for (const std::string& text : {kTraining, kImages, kDenseAdam, kDenseRmsprop}) {
    listings.emplace_back(text, kDevice);
  }
  return listings;
}

/// SPARSEL_FUZZ_ROUNDS asks for a longer run.
int rounds() {
  const char* given = std::getenv("SPARSEL_FUZZ_ROUNDS");
  return given == nullptr ? 60 : std::stoi(given);
}

/// Returns whether anything was rewritten.
bool check(const std::string& graph_def, const Facts& facts) {
  std::optional<Rewritten> result;
  try {
    result.emplace(graph_def, facts, DevicePasses{.layout = true, .precision = {DataType::kHalf}});
  } catch (const Malformed&) {
    return false;
  }
  const std::string written = result->graph.serialize();
  EXPECT_EQ(Graph(written, facts).serialize(), written);
  return result->graph.has_changed();
}

TEST(Fuzz, DamagedBytes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int rewritten = 0;
  for (const Listing& listing : samples()) {
    for (int round = 0; round < rounds(); ++round) {
      std::string bytes = listing.graph_def();
      for (int damage = 0; damage <= round % 3; ++damage) {
        bytes[random() % bytes.size()] = static_cast<char>(random());
      }
      if (round % 8 == 0) bytes.erase(random() % bytes.size(), random() % 100);
      rewritten += check(bytes, listing.facts()) ? 1 : 0;
    }
  }
  EXPECT_GT(rewritten, 0);
}

/// Such graphs parse, but have cycles, missing inputs, and operands of the wrong kind.
TEST(Fuzz, DamagedStructure) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  const auto any_of = [&](const auto& items) { return items[random() % items.size()]; };
  int rewritten = 0;
  for (const Listing& listing : samples()) {
    for (int round = 0; round < rounds(); ++round) {
      Graph graph(listing.graph_def(), listing.facts());
      const std::vector<Node*> nodes = graph.nodes();
      Facts facts = listing.facts();
      for (int damage = 0; damage <= round % 3; ++damage) {
        Node& node = *any_of(nodes);
        std::vector<Port> inputs = node.inputs;
        std::vector<Node*> controls = node.controls;
        const auto kind = random() % 6;
        if (kind <= 1 && !inputs.empty()) inputs.erase(inputs.begin() + random() % inputs.size());
        if (kind == 1) {
          const Port input{any_of(nodes), static_cast<int>(random() % 3)};
          inputs.insert(inputs.begin() + random() % (inputs.size() + 1), input);
        }
        if (kind == 2) controls.push_back(any_of(nodes));
        if (kind == 3) node.op = any_of(nodes)->op;
        if (kind == 4) node.attrs = any_of(nodes)->attrs;
        if (kind == 5) {
          const Integers sizes(random() % 5, any_of(Integers{-2, -1, 0, 1, 4, INT64_MAX}));
          facts.shape = [sizes, name = node.name, usual = facts.shape](const std::string& of,
                                                                       int at) {
            return of == name ? sizes : usual(of, at);
          };
        }
        graph.connect(node, inputs, controls);
      }
      rewritten += check(graph.serialize(), facts) ? 1 : 0;
    }
  }
  EXPECT_GT(rewritten, 0);
}

}  // namespace
}  // namespace sparsel::graph::test
