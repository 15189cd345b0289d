// The formula of each Function and Reduction, for a GPU's scalars and a CPU's vectors alike.
//
// A Math policy gives the types Scalar and Value, which is a Scalar or a vector of them, and the
// functions of ScalarMath. Everything that takes a Value is inlined, so no instruction set's copy
// can be linked into another's kernels.
#pragma once

#include <math.h>

#include <limits>
#include <type_traits>
#include <utility>

#include "ops/dense/indexed.h"
#include "ops/dense/map.h"
#include "ops/dense/reduce.h"

#if defined(__CUDACC__) || defined(__HIP__) || defined(__MUSA__)
#define SPARSEL_FORMULA __attribute__((device, always_inline)) inline
#else
#define SPARSEL_FORMULA __attribute__((always_inline)) inline
#endif

namespace sparsel::dense {

/// kSum counts as 2: a back end applies it once for each operand after the first.
constexpr int arity_of(Function function) {
  using enum Function;
  if (function == kConstant) return 0;
  if (function >= kIdentity && function < kSubtract) return 1;
  if (function < kSelect) return 2;
  return function < kNormalize ? 3 : 4;
}

/// Whether the function exists in int64 arithmetic.
constexpr bool takes_integers(Function function) {
  using enum Function;
  return function <= kSquare || function == kRelu || function == kRelu6 ||
         (function >= kFloor && function <= kMultiply) ||
         (function >= kMultiplyNoNan && function <= kOr && function != kPower) ||
         function == kReluGrad || function == kRelu6Grad ||
         (function >= kSelect && function <= kNormalize);
}

template <Function F>
using FunctionTag = std::integral_constant<Function, F>;

/// The Math of one float, double or int64_t.
template <class T>
struct ScalarMath {
  using Scalar = T;
  using Value = T;

  SPARSEL_FORMULA static T abs(T x) { return ::fabs(x); }
  SPARSEL_FORMULA static T sqrt(T x) { return ::sqrt(x); }
  SPARSEL_FORMULA static T exp(T x) { return ::exp(x); }
  SPARSEL_FORMULA static T expm1(T x) { return ::expm1(x); }
  SPARSEL_FORMULA static T log(T x) { return ::log(x); }
  SPARSEL_FORMULA static T log1p(T x) { return ::log1p(x); }
  SPARSEL_FORMULA static T sin(T x) { return ::sin(x); }
  SPARSEL_FORMULA static T cos(T x) { return ::cos(x); }
  SPARSEL_FORMULA static T tanh(T x) { return ::tanh(x); }
  SPARSEL_FORMULA static T erf(T x) { return ::erf(x); }
  SPARSEL_FORMULA static T erfc(T x) { return ::erfc(x); }
  SPARSEL_FORMULA static T floor(T x) { return ::floor(x); }
  SPARSEL_FORMULA static T ceil(T x) { return ::ceil(x); }
  SPARSEL_FORMULA static T round(T x) { return ::rint(x); }
  SPARSEL_FORMULA static T pow(T x, T y) { return ::pow(x, y); }
};

/// Drops the fraction. What lies beyond int64 becomes its nearest end, and NaN becomes 0.
template <class Scalar>
[[gnu::always_inline]] constexpr int64_t to_int64(Scalar x) {
  if constexpr (std::is_floating_point_v<Scalar>) {
    constexpr auto kEnd = static_cast<Scalar>(0x1p63);
    if (!(x > -kEnd && x < kEnd)) return x > 0 ? INT64_MAX : (x < 0 ? INT64_MIN : 0);
  }
  return static_cast<int64_t>(x);
}

/// The same for int32, so that infinity never passes for a small id. An integer wraps around.
template <class Scalar>
[[gnu::always_inline]] constexpr int32_t to_int32(Scalar x) {
  const int64_t whole = to_int64(x);
  if (std::is_floating_point_v<Scalar> && (whole < INT32_MIN || whole > INT32_MAX)) {
    return whole < 0 ? INT32_MIN : INT32_MAX;
  }
  return static_cast<int32_t>(whole);
}

namespace formulas {

template <class Value>
using Wrapping = std::conditional_t<std::is_integral_v<Value>, uint64_t, Value>;

template <class Value>
SPARSEL_FORMULA Value plus(Value a, Value b) {
  return static_cast<Value>(static_cast<Wrapping<Value>>(a) + static_cast<Wrapping<Value>>(b));
}

template <class Value>
SPARSEL_FORMULA Value minus(Value a, Value b) {
  return static_cast<Value>(static_cast<Wrapping<Value>>(a) - static_cast<Wrapping<Value>>(b));
}

template <class Value>
SPARSEL_FORMULA Value times(Value a, Value b) {
  return static_cast<Value>(static_cast<Wrapping<Value>>(a) * static_cast<Wrapping<Value>>(b));
}

template <class Value>
SPARSEL_FORMULA Value negated(Value a) {
  return static_cast<Value>(-static_cast<Wrapping<Value>>(a));
}

template <class Value>
SPARSEL_FORMULA auto is_nan(Value a) {
  return a != a;  // NOLINT(misc-redundant-expression): true only for NaN
}

template <class Value>
SPARSEL_FORMULA Value maximum(Value a, Value b) {
  return is_nan(b) ? b : (b > a ? b : a);
}

template <class Value>
SPARSEL_FORMULA Value minimum(Value a, Value b) {
  return is_nan(b) ? b : (b < a ? b : a);
}

template <class Math, class Value>
SPARSEL_FORMULA Value sigmoid(Value a) {
  const Value small = Math::exp(-Math::abs(a));  // The exponential of -a could overflow.
  return (a < 0 ? small : Value{} + 1) / (1 + small);
}

/// A function that gives true or false.
template <Function F, class Value>
SPARSEL_FORMULA auto holds(Value a, [[maybe_unused]] Value b) {
  using enum Function;
  // clang-format off
  if constexpr (F == kIsFinite) return !is_nan(times(a, Value{}));
  else if constexpr (F == kIsNan) return is_nan(a);
  else if constexpr (F == kIsInf) return is_nan(times(a, Value{})) && !is_nan(a);
  else if constexpr (F == kNot) return a == 0;
  else if constexpr (F == kEqual) return a == b;
  else if constexpr (F == kNotEqual) return a != b;
  else if constexpr (F == kLess) return a < b;
  else if constexpr (F == kLessEqual) return a <= b;
  else if constexpr (F == kGreater) return a > b;
  else if constexpr (F == kGreaterEqual) return a >= b;
  else if constexpr (F == kAnd) return a != 0 && b != 0;
  else if constexpr (F == kOr) return a != 0 || b != 0;
  // clang-format on
}

}  // namespace formulas

/// What a function takes. Those past its arity are not read.
template <class Value>
struct Arguments {
  Value a{};
  Value b{};
  Value c{};
  Value d{};
  Value alpha{};
  Value beta{};
};

/// For integers, only the functions that takes_integers() names compile to something meaningful.
template <Function F, class Math>
SPARSEL_FORMULA typename Math::Value evaluate(const Arguments<typename Math::Value>& arguments) {
  using enum Function;
  using namespace formulas;
  using Scalar = typename Math::Scalar;
  using Value = typename Math::Value;
  [[maybe_unused]] constexpr bool kIsWhole = std::is_integral_v<Scalar>;
  [[maybe_unused]] const Value a = arguments.a, b = arguments.b, c = arguments.c, d = arguments.d;
  [[maybe_unused]] const Value alpha = arguments.alpha, beta = arguments.beta;
  [[maybe_unused]] const Value zero{}, one = zero + 1, six = zero + 6;

  // clang-format off
  if constexpr (F == kConstant) return alpha;
  else if constexpr (F == kSum) return plus(a, b);
  else if constexpr (F == kIdentity || (kIsWhole && F >= kFloor && F <= kRound)) return a;
  else if constexpr (F == kAffine) return plus(times(alpha, a), beta);
  else if constexpr (F == kNegate) return negated(a);
  else if constexpr (F == kAbs && kIsWhole) return a < 0 ? negated(a) : a;
  else if constexpr (F == kAbs) return Math::abs(a);
  else if constexpr (F == kSign) return a > 0 ? one : (a < 0 ? -one : a);
  else if constexpr (F == kSquare) return times(a, a);
  else if constexpr (F == kSqrt) return Math::sqrt(a);
  else if constexpr (F == kRsqrt) return 1 / Math::sqrt(a);
  else if constexpr (F == kReciprocal) return 1 / a;
  else if constexpr (F == kExp) return Math::exp(a);
  else if constexpr (F == kExpm1) return Math::expm1(a);
  else if constexpr (F == kLog) return Math::log(a);
  else if constexpr (F == kLog1p) return Math::log1p(a);
  else if constexpr (F == kSin) return Math::sin(a);
  else if constexpr (F == kCos) return Math::cos(a);
  else if constexpr (F == kTanh) return Math::tanh(a);
  else if constexpr (F == kSigmoid) return sigmoid<Math>(a);
  else if constexpr (F == kErf) return Math::erf(a);
  else if constexpr (F == kErfc) return Math::erfc(a);
  else if constexpr (F == kSoftplus) return (a > 0 ? a : zero) + Math::log1p(Math::exp(-Math::abs(a)));
  else if constexpr (F == kRelu) return a < 0 ? zero : a;
  else if constexpr (F == kRelu6) return a < 0 ? zero : (a > six ? six : a);
  else if constexpr (F == kElu) return a < 0 ? Math::expm1(a) : a;
  else if constexpr (F == kLeakyRelu) return a > 0 ? a : alpha * a;
  else if constexpr (F == kGelu) return a / 2 * Math::erfc(a * Scalar(-M_SQRT1_2));
  else if constexpr (F == kGeluTanh) {  // (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel.
    return a * sigmoid<Math>(a * Scalar(M_2_SQRTPI * M_SQRT2) * (1 + Scalar(0.044715) * a * a));
  }
  else if constexpr (F == kFloor) return Math::floor(a);
  else if constexpr (F == kCeil) return Math::ceil(a);
  else if constexpr (F == kRound) return Math::round(a);
  else if constexpr (F == kSubtract) return minus(a, b);
  else if constexpr (F == kMultiply) return times(a, b);
  else if constexpr (F == kDivide) return a / b;
  else if constexpr (F == kDivideNoNan) return b == 0 ? zero : a / b;
  else if constexpr (F == kMultiplyNoNan) return b == 0 ? zero : times(a, b);
  else if constexpr (F == kMaximum) return maximum(a, b);
  else if constexpr (F == kMinimum) return minimum(a, b);
  else if constexpr (F == kPower) return Math::pow(a, b);
  else if constexpr (F == kSquaredDifference) return times(minus(a, b), minus(a, b));
  else if constexpr (F == kExpOfDifference) return Math::exp(a - b);
  else if constexpr (F == kMoveToward) return a + (b - a) * alpha;
  else if constexpr (F == kMoveTowardSquare) return a + (b * b - a) * alpha;
  else if constexpr (F == kDecayWithSquare) return alpha * a + beta * (b * b);
  else if constexpr (F == kReluGrad) return a * (b > 0 ? one : zero);
  else if constexpr (F == kRelu6Grad) return a * (b > 0 && b < six ? one : zero);
  else if constexpr (F == kLeakyReluGrad) return b > 0 ? a : alpha * a;
  else if constexpr (F == kSoftplusGrad) return a * sigmoid<Math>(b);
  else if constexpr (F == kEluGrad) return b < 0 ? (b + 1) * a : a;
  else if constexpr (F == kSigmoidGrad) return a * b * (1 - b);
  else if constexpr (F == kTanhGrad) return a * (1 - b * b);
  else if constexpr (F == kSqrtGrad) return a == 0 ? zero : a / 2 / b;
  else if constexpr (F == kRsqrtGrad) return a == 0 ? zero : a / -2 * b * (b * b);
  else if constexpr (F == kReciprocalGrad) return a == 0 ? zero : -a * b * b;
  else if constexpr (F == kSelect) return a != 0 ? b : c;
  else if constexpr (F == kMultiplyAdd) return plus(times(a, b), c);
  else if constexpr (F == kClip) return maximum(minimum(a, c), b);
  else if constexpr (F == kScaledDifference) return times(minus(a, b), c);
  else if constexpr (F == kNormalize) return plus(times(minus(a, b), c), d);
  else if constexpr (F == kAdamStep) return a - b * d / (Math::sqrt(c) + alpha);
  else if constexpr (F == kRmspropStep) return a - b * d / Math::sqrt(c + alpha);
  else return holds<F>(a, b) ? one : zero;
  // clang-format on
}

/// The function that joins two partial results.
constexpr Function combiner_of(Reduction reduction) {
  if (reduction == Reduction::kProduct) return Function::kMultiply;
  if (reduction == Reduction::kMaximum) return Function::kMaximum;
  return reduction == Reduction::kMinimum ? Function::kMinimum : Function::kSum;
}

/// The function of a row and its values, or kIdentity of the values alone.
constexpr Function function_of(Update update) {
  using enum Function;
  constexpr std::array kFunctions{kIdentity, kSum,     kSubtract, kMultiply,
                                  kDivide,   kMinimum, kMaximum};
  return kFunctions[static_cast<int>(update)];
}

/// What leaves any other operand of a combiner as it is.
template <class Scalar>
[[gnu::always_inline]] constexpr Scalar neutral_of(Function combiner) {
  using Limits = std::numeric_limits<Scalar>;
  constexpr Scalar kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  constexpr Scalar kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  if (combiner == Function::kMaximum) return kLowest;
  if (combiner == Function::kMinimum) return kHighest;
  return combiner == Function::kMultiply ? 1 : 0;
}

/// Whether locate() prefers a candidate to the best one before it.
template <class Scalar>
SPARSEL_FORMULA bool beats(Reduction extreme, Scalar candidate, Scalar best) {
  if (formulas::is_nan(best)) return !formulas::is_nan(candidate);
  return extreme == Reduction::kMaximum ? candidate > best : candidate < best;
}

}  // namespace sparsel::dense
