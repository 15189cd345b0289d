// What a rewrite must leave alone, and the order that it must keep. tests/tensorflow/cpu checks
// values.
#include <gtest/gtest.h>

#include "listing.h"
#include "samples.h"

namespace sparsel::graph::test {
namespace {

using Ops = std::multiset<std::string>;

Ops fused_ops(Graph& graph) {
  Ops ops;
  for (const Node* node : graph.nodes_of(
           {"_SparselGather", "_SparselLookup", "_SparselVariableLookup", "_SparselLookupGrad",
            "_SparselApplySlices", "SparselLayerNorm", "_SparselLayerNormGrad",
            "SparselInteraction", "SparselInteractionPairs", "_SparselInteractionGrad"})) {
    ops.insert(node->op);
  }
  return ops;
}

/// `gone` are operators of which no node may be left. A second pass must find nothing to do.
void expect_fused(const std::string& text, const Ops& expected, Names gone) {
  const Listing listing(text);
  Rewritten first(listing);
  EXPECT_EQ(fused_ops(first.graph), expected) << first.why_not;
  EXPECT_TRUE(first.graph.nodes_of(gone).empty()) << first.graph.nodes_of(gone)[0]->name;
  const std::string graph_def = first.graph.serialize();
  EXPECT_FALSE(Rewritten(graph_def, listing.facts()).graph.has_changed());
}

void expect_left_alone(const std::string& text, const std::string& why) {
  const Listing listing(text);
  const Rewritten result(listing);
  EXPECT_EQ(result.graph.serialize(), Graph(listing.graph_def(), listing.facts()).serialize())
      << why;
  EXPECT_NE(result.why_not.find(why), std::string::npos) << why << " is not in " << result.why_not;
}

/// Of the one node of each operator.
void expect_order(const std::string& text, std::string_view earlier, std::string_view later) {
  const Listing listing(text);
  Rewritten result(listing);
  const std::vector<Node*> targets = result.graph.nodes_of({later});
  ASSERT_EQ(targets.size(), 1) << later << ": " << result.why_not;
  EXPECT_TRUE(find_later(result.graph.nodes_of({earlier}), {targets[0]}))
      << earlier << ", " << later;
}

TEST(Rewrites, EachFiresOnce) {
  expect_fused(kGather, {"_SparselGather"}, {"ReadVariableOp", "GatherV2"});
  for (const std::string& update : {kSgd, kAdagrad, kRmsprop, kAdam}) {
    expect_fused(update, {"_SparselApplySlices"},
                 {"ReadVariableOp", "Switch", "Mul", "UnsortedSegmentSum", "Const"});
  }
  expect_fused(kLookup, {"_SparselVariableLookup", "_SparselLookupGrad"},
               {"ResourceGather", "GatherV2", "Mul"});
  expect_fused(kLayerNorm, {"SparselLayerNorm"}, {"Mean", "Mul", "AddV2"});
  expect_fused(kLayerNormGradient, {"SparselLayerNorm", "_SparselLayerNormGrad"},
               {"Mean", "Mul", "Sum", "Shape"});
  expect_fused(kInteraction, {"SparselInteractionPairs", "_SparselInteractionGrad"},
               {"BatchMatMulV2", "Transpose", "GatherV2"});
}

TEST(Gather, KeepsItsPlaceAmongWrites) {
  const std::string write = "write AssignVariableOp table ids";
  expect_order(kGather + write + " ^read", "_SparselGather", "AssignVariableOp");
  expect_order(kGather + write + "\nread ReadVariableOp table ^write [100,8]", "AssignVariableOp",
               "_SparselGather");
  expect_order(kGather + write + "\nalias Identity read ^write\nrows GatherV2 alias ids 0",
               "AssignVariableOp", "_SparselGather");
  // Only the first gather makes this write wait, yet the second must not see it.
  expect_order(kGather + "more GatherV2 read ids 0\nwrite AssignVariableOp table out",
               "_SparselGather", "AssignVariableOp");
}

TEST(Gather, HoldsBack) {
  expect_left_alone(kGather + "write AssignVariableOp table ids ^read\nlate Identity ids ^write\n" +
                        "rows GatherV2 read late 0",
                    "must run between");
  expect_left_alone(
      kGather + "rows GatherV2 read ids 0 ^write\nwrite AssignVariableOp table ids ^read",
      "must run between");
  expect_left_alone(kGather + "again GatherV2 read out 0", "must run between");
  expect_left_alone(kGather + "norm L2Loss read", "needed elsewhere");
  expect_left_alone(kGather + "rows GatherV2 read ids 1", "whole rows");
  expect_left_alone(kGather + "rows GatherV2 read ids 0 batch_dims=1", "whole rows");
  expect_left_alone(kGather + "rows GatherV2 read ids 0 Tindices=int16", "int32 or int64");
  expect_left_alone(kGather + "rows GatherV2 read ids 0 @/job:localhost/device:GPU:0",
                    "another device");
  expect_left_alone(kGather + "branch Switch ids ids\nrows GatherV2 read branch:1 0",
                    "another condition");
  for (const char* device : {"@", "@/device:CPU:0", "@/job:ps/replica:0/task:0/device:CPU:0",
                             "@/job:localhost/replica:0/task:0/device:GPU:0"}) {
    expect_left_alone(kGather + "read ReadVariableOp table [100,8] " + device, "not placed");
  }
  expect_left_alone(kGather + "ids Placeholder [-2] @", "not placed");
  expect_left_alone(kGather + "read ReadVariableOp table [100,8] !", "");
  expect_left_alone(kGather + "rows GatherV2 read ids 0 !", "");
}

TEST(Updates, KeepTheirPlaceAmongReadsAndWrites) {
  const std::string first = "first AssignVariableOp m g\nm_before ReadVariableOp m ^first [100,8]";
  expect_order(kAdam + first, "AssignVariableOp", "_SparselApplySlices");
  expect_order(kAdam + "peek ResourceGather v ids ^v_write", "_SparselApplySlices",
               "ResourceGather");
  expect_order(kAdagrad + "done Assert ^step", "_SparselApplySlices", "Assert");
}

TEST(Updates, HoldBack) {
  expect_left_alone(kAdam + "seen _Retval m_after", "needed elsewhere");
  expect_left_alone(kAdam + "reset AssignVariableOp m g ^m_write\n" +
                        "m_after ReadVariableOp m ^m_write ^reset [100,8]",
                    "must run between");
  expect_left_alone(kAdam + "peek ResourceGather table ids ^m_write\n" +
                        "step AssignSubVariableOp table change ^peek",
                    "must run between");
  expect_left_alone(kAdam + "m_after ReadVariableOp m [100,8]", "made dense");
  expect_left_alone(kAdam + "m_gap Sub m_before dense", "made dense");
  expect_left_alone(kAdam + "other _Arg [-2]\ndense UnsortedSegmentSum g other 100 [100,8]",
                    "made dense");
  expect_left_alone(kAdam + "dense UnsortedSegmentSum g ids 1 [1,8]", "one shape");
  expect_left_alone(kAdam + "step AssignSubVariableOp m change", "two roles");
  expect_left_alone(kAdam + "step AssignSubVariableOp table change dtype=double", "float32");
  expect_left_alone(kAdagrad + "padded AddV2 after 0.0", "epsilon");
  expect_left_alone(kAdagrad + "after ReadVariableOp state [100,8]", "accumulator");
  expect_left_alone(kAdagrad + "warn PrintV2 ^pivot", "another condition");
  expect_left_alone(kAdagrad + "is_zero Equal 1.0 root", "neither");
  expect_left_alone(kRmsprop + "largest Max root {0,1}", "needed elsewhere");
  expect_left_alone(kSgd + "rate _Arg [8]", "neither");
}

TEST(Lookup, HoldsBack) {
  expect_fused(kLookup + "weights_grad Mul entries spread\nkept _Retval weights_grad", {}, {});
  expect_left_alone(kLookup + "weights _Arg [-4,8]", "one for each id");
  expect_left_alone(kLookup + "weights _Arg [-4,-8]", "one for each id");
  expect_left_alone(kLookup + "weights _Arg [1,1]", "one for each id");
}

TEST(LayerNorm, HoldsBack) {
  expect_left_alone(kLayerNorm + "kept _Retval variance", "needed elsewhere");
  expect_left_alone(kLayerNorm + "mean Mean x {0} keep_dims=true", "last of several");
  expect_left_alone(kLayerNorm + "x _Arg [-2,-3]", "unknown");
  expect_left_alone(kLayerNorm + "gamma _Arg [-2,4]", "not Keras's product");
  expect_left_alone(kLayerNorm + "scale Rsqrt padded T=double", "float32");
}

TEST(LayerNorm, LeavesAGradientThatDiffersInAnyTerm) {
  for (const char* change :
       {"by_mean RealDiv mean_grads 5.0", "doubled Mul 3.0 centred", "residue_grad Mul residue 0.5",
        "scale_terms Identity factor_grad", "dx AddN by_squares by_residue reshaped",
        "negated Identity reshaped", "mean_grad Sum negated {0} keep_dims=true"}) {
    expect_left_alone(kLayerNormGradient + "kept _Retval dx\ndgamma NoOp\n" + change,
                      "needed elsewhere");
  }
}

TEST(Interaction, FusesLessWhereMoreIsNeeded) {
  const std::string gradient = "_SparselInteractionGrad";
  expect_fused(kInteraction + "kept _Retval flat", {"SparselInteraction", gradient},
               {"BatchMatMulV2"});
  expect_fused(kInteraction + "pairs GatherV2 flat {9} 1", {"SparselInteraction", gradient}, {});
  expect_fused(kInteraction + "dz _Arg [-3,3,3]", {"SparselInteractionPairs", gradient}, {});
  expect_fused(kInteraction + "dx AddN left left", {"SparselInteractionPairs"}, {});
  expect_fused(kInteraction + "z _Arg [-2,3,3]\ndz _Arg [-3,3,3]", {}, {});
  expect_fused(kInteraction + "dz _Arg", {"SparselInteractionPairs"}, {});
  expect_left_alone(kInteraction + "x _Arg [-2,300,8]", "more than");
}

}  // namespace
}  // namespace sparsel::graph::test
