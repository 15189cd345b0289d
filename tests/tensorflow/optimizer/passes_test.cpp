// The structure that the device's passes give a graph. tests/tensorflow/device checks values.
#include <gtest/gtest.h>

#include <algorithm>

#include "listing.h"
#include "samples.h"

namespace sparsel::graph::test {
namespace {

DevicePasses layout() { return {.layout = true}; }

DevicePasses mixed(NameSet allow = {}, NameSet deny = {}) {
  return {.fusion = false, .precision = {DataType::kBFloat16, std::move(allow), std::move(deny)}};
}

/// A graph on the device after its passes, which must find nothing to do a second time.
class Optimized {
 public:
  explicit Optimized(const std::string& text, const DevicePasses& passes = {})
      : listing_(text, kDevice), result_(listing_, passes) {
    const std::string written = result_.graph.serialize();
    EXPECT_FALSE(Rewritten(written, listing_.facts(), passes).graph.has_changed());
  }

  size_t count(std::string_view op) { return result_.graph.nodes_of({op}).size(); }
  bool says(std::string_view why) const { return result_.why_not.find(why) != std::string::npos; }

  Port operator[](std::string_view name) {
    const std::vector<Node*> nodes = result_.graph.nodes();
    const auto found = std::ranges::find(nodes, name, &Node::name);
    if (found == nodes.end()) throw std::out_of_range("no node is named " + std::string(name));
    return {*found};
  }

  NameSet in_half_types() {
    NameSet names;
    for (const Node* node : result_.graph.nodes()) {
      if (is_half_type(node->attrs.type("T"))) names.insert(node->name);
    }
    return names;
  }

 private:
  Listing listing_;
  Rewritten result_;
};

TEST(DevicePasses, EachOptimizerKeepsToItsOwnNodes) {
  const Listing on_cpu(kTraining + kImages);
  const Rewritten result(on_cpu, {.layout = true, .precision = {DataType::kHalf}});
  EXPECT_FALSE(result.graph.has_changed());
  EXPECT_EQ(result.why_not, "");
  Optimized on_device(kAdagrad + "places Where bad_in:1 ^pivot @/job:localhost/device:CPU:0");
  EXPECT_EQ(on_device.count("_SparselApplySlices"), 1);
  EXPECT_FALSE(on_device.says("not placed"));
  EXPECT_EQ(Optimized(kDense + "x _Arg [-2,4] @", mixed()).count("Cast"), 0);
}

TEST(Matmul, TakesItsBiasAndActivation) {
  for (const char* change : {"", "sum AddV2 b product", "shape Shape product\nsize Size sum"}) {
    Optimized graph(kTraining + change);
    EXPECT_TRUE(graph["y"].input(0).is({"_FusedMatMul"})) << change;
    EXPECT_EQ(graph.count("Relu") + graph.count("BiasAdd") + graph.count("AddV2"), 0) << change;
  }
}

TEST(Matmul, LeavesOutAnActivationWhoseInputIsNeeded) {
  Optimized graph(kDense + "kept _Retval sum");
  EXPECT_TRUE(graph["sum"].input(0).is({"_FusedMatMul"}));
  EXPECT_EQ(graph["y"]->op, "Relu");
}

TEST(Matmul, HoldsBack) {
  for (const char* change :
       {"kept _Retval product", "sum AddV2 product x", "sum AddV2 product b\nb _Arg [-3]",
        "sum AddV2 product b\nb _Arg [1]", "sum BiasAdd b product", "product MatMul x w T=double",
        "shape Shape product\nb Fill shape 1.0 [8]",
        "shape Shape product\nbranch Switch b x\nsum BiasAdd product branch:1"}) {
    EXPECT_EQ(Optimized(kDense + change).count("_FusedMatMul"), 0) << change;
  }
}

TEST(DenseUpdate, IsOneNode) {
  for (const std::string& text :
       {kDenseAdam, kDenseRmsprop,
        kDenseRmsprop + "scale Sqrt padded\nchange RealDiv scaled scale"}) {
    Optimized graph(text);
    ASSERT_EQ(graph["step"]->controls.size(), 1);
    const Node& fused = *graph["step"]->controls.front();
    EXPECT_EQ(fused.op, "_SparselApplyGradient");
    EXPECT_EQ(fused.inputs.end()[-2], graph["g"]);
    EXPECT_EQ(graph.count("Mul"), 0);
  }
}

TEST(DenseUpdate, HoldsBack) {
  for (const char* change :
       {"g _Arg [1,8]", "rate _Arg [8]", "seen _Retval after",
        "other _Arg [4,8]\nsquares Square other", "step AssignSubVariableOp v change",
        "rate ReadVariableOp rate_handle ^write []"}) {
    EXPECT_EQ(Optimized(kDenseRmsprop + change).count("_SparselApplyGradient"), 0) << change;
  }
}

TEST(ScalarReads, BecomeOneThatAllWaitFor) {
  Optimized graph(kDenseRmsprop + "set AssignVariableOp rate_handle 0.5 ^rate_again");
  EXPECT_EQ(graph.count("ReadVariableOp"), 1);
  EXPECT_EQ(graph["shown"].input(0), graph["rate"]);
  EXPECT_EQ(graph["set"]->controls, std::vector{graph["rate"].node});
}

TEST(ScalarReads, StayApartIfTheyMayDiffer) {
  for (const char* change :
       {"rate_again ReadVariableOp rate_handle ^step []",
        "other _Arg []\nrate_again ReadVariableOp other []",
        "rate_again ReadVariableOp rate_handle [] @/job:localhost/device:CPU:0"}) {
    EXPECT_EQ(Optimized(kDenseRmsprop + change).count("ReadVariableOp"), 2) << change;
  }
}

TEST(Layout, TransposesOnlyAtTheBorder) {
  Optimized graph(kImages, layout());
  EXPECT_EQ(graph.count("Transpose"), 2);
  EXPECT_EQ(graph["biased"].input(0), graph["skip"].input(1));
  EXPECT_TRUE(graph["last"].input(0).is({"Transpose"}));
  EXPECT_TRUE(graph["scaled"].input(1).is({"Const"}));
  EXPECT_EQ(graph["mean"].input(0).node, graph["normal"].node);
  for (const char* name : {"biased", "normal"}) {
    EXPECT_EQ(graph[name]->attrs.text("data_format"), "NCHW");
  }
}

TEST(Layout, CancelsTheGraphsOwnTransposes) {
  const std::string text = kImages + R"(
    given _Arg [2,3,5,6]
    x Transpose given {0,2,3,1} [2,5,6,3]
    moved Transpose last {0,3,1,2}
    out _Retval moved
  )";
  EXPECT_EQ(Optimized(text, layout()).count("Transpose"), 0);
  Optimized waiting(text + "moved Transpose last {0,3,1,2} ^c", layout());
  EXPECT_EQ(waiting.count("Transpose"), 0);
  EXPECT_EQ(waiting["moved"]->controls, std::vector{waiting["c"].node});
}

TEST(Layout, StopsWhereTheLayoutMatters) {
  for (const char* change : {"scaled Mul active c [2,5,6,3]", "active Softmax biased [2,5,6,3]",
                             "active Relu biased [2,5,6,3] @/job:localhost/device:CPU:0"}) {
    Optimized graph(kImages + change, layout());
    EXPECT_EQ(graph.count("Transpose"), 4) << change;
    EXPECT_TRUE(graph["active"].input(0).is({"Transpose"})) << change;
  }
  EXPECT_TRUE(Optimized(kImages + "x _Arg", layout()).says("rank is unknown"));
}

TEST(MixedPrecision, LeavesLossesSumsAndUpdatesInFloat32) {
  Optimized graph(kTraining, mixed());
  EXPECT_EQ(graph.in_half_types(), (NameSet{"product", "sum", "y", "guess", "dy", "d_sum", "dw"}));
  // Down: x, w, b, v and d_guess. Up: guess, d_sum and dw.
  EXPECT_EQ(graph.count("Cast"), 8);
  EXPECT_EQ(graph["product"].input(0), graph["dw"].input(0));
  EXPECT_EQ(graph["next_w"].input(0), graph["w"]);
}

TEST(MixedPrecision, AnUpdateStaysInFloat32EvenIfAProductReadsIt) {
  Optimized graph(kTraining + "flat Reshape next_w {4,8}\nagain MatMul x flat\n" +
                      "write AssignVariableOp w_handle flat",
                  mixed());
  for (const char* name : {"change", "next_w", "flat"}) {
    EXPECT_FALSE(graph.in_half_types().contains(name)) << name;
  }
}

TEST(MixedPrecision, FollowsTheUsersLists) {
  EXPECT_EQ(Optimized(kDense, mixed({}, {"MatMul"})).count("Cast"), 0);
  EXPECT_TRUE(Optimized(kTraining, mixed({"Square"})).in_half_types().contains("squares"));
  Optimized refused(kDense + "y Erf sum\nz Merge y y", mixed({"Erf", "Merge"}));
  EXPECT_EQ(refused.in_half_types(), NameSet{"product"});
  EXPECT_TRUE(refused.says("no kernel"));
}

TEST(MixedPrecision, KeepsConstantsThatFloat16CannotHold) {
  const DevicePasses half{.fusion = false, .precision = {DataType::kHalf}};
  const auto converts = [&](const std::string& factor) {
    const std::string text = kDense + "sum Mul product " + factor + "\nout MatMul y w";
    return Optimized(text, half).in_half_types().contains("sum");
  };
  EXPECT_TRUE(converts("0.5"));
  EXPECT_FALSE(converts("-1.0e9"));
  EXPECT_FALSE(converts("1.0e-8"));
}

TEST(MixedPrecision, CastsNothingBackAndForth) {
  Optimized graph(R"(
    given _Arg T=bfloat16
    x Cast given SrcT=bfloat16 DstT=float
    product MatMul x x
    result Cast product SrcT=float DstT=bfloat16
    out _Retval result
  )",
                  mixed());
  EXPECT_EQ(graph.count("Cast"), 0);
  EXPECT_EQ(graph["out"].input(0), graph["product"]);
}

TEST(MixedPrecision, ConvertsNoFetchedNode) {
  Optimized graph("x Placeholder\nfirst MatMul x x\nsecond MatMul first x !", mixed());
  EXPECT_EQ(graph.in_half_types(), NameSet{"first"});
  EXPECT_TRUE(graph.says("fetched"));
}

TEST(MixedPrecision, FusesNoStepThatMustStayInFloat32) {
  DevicePasses passes = mixed();
  passes.fusion = true;
  EXPECT_EQ(Optimized(kDense, passes).count("Relu"), 0);
  Optimized graph(kDense + "y Sigmoid sum", passes);
  EXPECT_EQ(graph.in_half_types(), NameSet{"product/sparsel"});
  EXPECT_EQ(graph["y"]->op, "Sigmoid");
}

}  // namespace
}  // namespace sparsel::graph::test
