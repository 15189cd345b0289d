// One graph for each rewrite, shaped like those that TensorFlow 2.22 makes from Keras 3.16.
#pragma once

#include <string>

namespace sparsel::graph::test {

// NOLINTBEGIN(bugprone-throwing-static-initialization): running out of memory may end a test

inline const std::string kGather = R"(
  table Placeholder []
  ids Placeholder [-2]
  read ReadVariableOp table [100,8]
  rows GatherV2 read ids 0
  out Relu rows
)";

inline const std::string kSlices = R"(
  table _Arg []
  ids _Arg [-2]
  g _Arg [-2,8]
  rate _Arg []
)";

inline const std::string kSgd = kSlices + R"(
  scaled Mul g rate
  step ResourceScatterSub table ids scaled !
)";

inline const std::string kDivisionByRoot = kSlices + R"(
  state _Arg []
  scaled Mul rate g
  after ReadVariableOp state ^write [100,8] !
  padded AddV2 after 0.001
  root Sqrt padded
  is_zero Equal 0.0 root
  is_nan IsNan root
  is_bad LogicalOr is_zero is_nan
  bad_rows Any is_bad {1}
  any_bad Any bad_rows {0}
  pivots Switch any_bad any_bad
  pivot Identity pivots:1
  root_in Switch root any_bad
  ids_in Switch ids any_bad
  scaled_in Switch scaled any_bad
  bad_in Switch bad_rows any_bad
  divisor GatherV2 root_in ids_in 0
  usual RealDiv scaled_in divisor
  places Where bad_in:1 ^pivot
  all_ids Squeeze places
  all_divisors GatherV2 root_in:1 all_ids 0
  widened RealDiv scaled_in:1 all_divisors
  change Merge widened usual
  changed_ids Merge all_ids ids_in
  step ResourceScatterSub table changed_ids change !
)";

inline const std::string kAdagrad = kDivisionByRoot + R"(
  squares Square g
  write ResourceScatterAdd state ids squares !
)";

inline const std::string kRmsprop = kDivisionByRoot + R"(
  squares Square g
  gained Mul 0.1 squares
  dense UnsortedSegmentSum gained ids 100 [100,8]
  before ReadVariableOp state [100,8] !
  kept Mul 0.9 before
  average AddV2 kept dense
  write AssignVariableOp state average !
)";

inline const std::string kAdam = kSlices + R"(
  m _Arg []
  v _Arg []
  dense UnsortedSegmentSum g ids 100 [100,8]
  m_before ReadVariableOp m [100,8] !
  m_gap Sub dense m_before
  m_change Mul 0.1 m_gap
  m_write AssignAddVariableOp m m_change !
  m_after ReadVariableOp m ^m_write [100,8] !
  squares Square g
  dense_squares UnsortedSegmentSum squares ids 100 [100,8]
  v_before ReadVariableOp v [100,8] !
  v_gap Sub dense_squares v_before
  v_change Mul 0.001 v_gap
  v_write AssignAddVariableOp v v_change !
  v_after ReadVariableOp v ^v_write [100,8] !
  root Sqrt v_after
  divisor AddV2 0.0001 root
  scaled Mul m_after rate
  change RealDiv scaled divisor
  step AssignSubVariableOp table change !
)";

inline const std::string kDenseAdam = kAdam + R"(
  g _Arg [100,8]
  dense Identity g
  dense_squares Identity squares
)";

inline const std::string kDenseRmsprop = R"(
  w _Arg []
  v _Arg []
  g _Arg [4,8]
  rate_handle _Arg []
  rate ReadVariableOp rate_handle [] !
  rate_again ReadVariableOp rate_handle [] !
  shown _Retval rate_again
  squares Square g
  gained Mul 0.1 squares
  before ReadVariableOp v [4,8] !
  kept Mul 0.9 before
  average AddV2 kept gained
  write AssignVariableOp v average !
  after ReadVariableOp v ^write [4,8] !
  padded AddV2 after 0.001
  scale Rsqrt padded
  scaled Mul rate g
  change Mul scaled scale
  step AssignSubVariableOp w change !
)";

inline const std::string kLookup = R"(
  table _Arg []
  ids _Arg [-2]
  segments _Arg [-3]
  weights _Arg [-4,1]
  dy _Arg [-5,8]
  unique Unique ids T=int32 [-6]
  rows ResourceGather table unique [-6,8] !
  entries GatherV2 rows unique:1 0
  terms Mul entries weights
  y SegmentSum terms segments [-7,8]
  spread GatherV2 dy segments 0
  weighted Mul weights spread
  entries_shape Shape entries
  weights_shape Shape weights
  axes BroadcastGradientArgs entries_shape weights_shape
  summed Sum weighted axes keep_dims=true
  rows_shape Shape rows [2]
  count StridedSlice rows_shape {0} {1} {1} shrink_axis_mask=1 T=int32 []
  rows_grad UnsortedSegmentSum summed unique:1 count
)";

inline const std::string kLayerNorm = R"(
  x _Arg [-2,4]
  gamma _Arg [4]
  beta _Arg [4]
  mean Mean x {1} keep_dims=true
  centred Sub x mean
  squares Square centred
  mean_square Mean squares {1} keep_dims=true
  residue Mean centred {1} keep_dims=true
  residue_square Square residue
  spread Sub mean_square residue_square
  variance Maximum spread 0.0
  padded AddV2 0.001 variance
  scale Rsqrt padded
  factor Mul scale gamma
  scaled Mul factor centred
  y AddV2 beta scaled
  out _Retval y
)";

inline const std::string kLayerNormGradient = kLayerNorm + R"(
  dy _Arg [-3,4]
  shape Shape centred
  direct Mul dy factor
  reshaped Reshape direct shape
  negated Neg reshaped
  mean_grad Sum negated {1} keep_dims=true
  mean_grads BroadcastTo mean_grad shape
  by_mean RealDiv mean_grads 4.0
  factor_grad Mul dy centred
  scale_terms Mul factor_grad gamma
  scale_grad Sum scale_terms {1} keep_dims=true
  padded_grad RsqrtGrad scale scale_grad
  is_kept GreaterEqual spread 0.0
  nothing ZerosLike padded_grad
  spread_grad SelectV2 is_kept padded_grad nothing
  tiled Tile spread_grad {1,4}
  shared Mul tiled 0.25
  doubled Mul 2.0 centred
  by_squares Mul doubled shared
  residue_grad Mul residue -0.5
  by_residue Mul residue_grad tiled
  dx AddN by_squares by_residue by_mean reshaped dy
  gamma_terms Mul factor_grad scale
  dgamma Sum gamma_terms {0}
  dbeta Sum dy {0}
)";

inline const std::string kInteraction = R"(
  x _Arg [-2,3,8]
  dy _Arg [-3,3]
  z BatchMatMulV2 x x adj_y=true
  flat Reshape z {-1,9}
  pairs GatherV2 flat {3,6,7} 1
  moved Transpose dy {1,0}
  scattered UnsortedSegmentSum moved {3,6,7} 9
  moved_back Transpose scattered {1,0}
  dz Reshape moved_back {-1,3,3}
  left BatchMatMulV2 dz x
  right BatchMatMulV2 x dz adj_x=true
  right_back Transpose right {0,2,1}
  dx AddN left right_back
)";

inline const std::string kDense = R"(
  x _Arg [-2,4]
  w_handle _Arg []
  b_handle _Arg []
  w ReadVariableOp w_handle [4,8]
  b ReadVariableOp b_handle [8]
  product MatMul x w [-2,8]
  sum BiasAdd product b data_format=NHWC [-2,8]
  y Relu sum
  out _Retval y
)";

/// Two layers, a squared error, and a step of SGD for the first weights.
inline const std::string kTraining = kDense + R"(
  v _Arg [8,1]
  labels _Arg [-2,1]
  guess MatMul y v
  error Sub guess labels
  squares Square error
  loss Sum squares {0,1}
  out _Retval loss
  d_guess Mul error 2.0
  dy MatMul d_guess v transpose_b=true
  d_sum ReluGrad dy y
  db BiasAddGrad d_sum data_format=NHWC
  dw MatMul x d_sum transpose_a=true
  change Mul dw 0.1
  next_w Sub w change
  write AssignVariableOp w_handle next_w
)";

inline const std::string kImages = R"(
  x _Arg [2,5,6,3]
  c _Arg [3]
  biased BiasAdd x c data_format=NHWC [2,5,6,3]
  active Relu biased [2,5,6,3]
  scaled Mul active 0.5 [2,5,6,3]
  skip AddV2 scaled x [2,5,6,3]
  normal FusedBatchNormV3 skip c c c c data_format=NHWC [2,5,6,3]
  last Tanh normal
  out _Retval last
  mean _Retval normal:1
)";

// NOLINTEND(bugprone-throwing-static-initialization)

}  // namespace sparsel::graph::test
