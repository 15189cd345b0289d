// Applies a function to consecutive scalars.
#pragma once

#include "cpu/dense/simd_kernels.h"
#include "cpu/simd/vector.h"
#include "ops/dense/formulas.h"

namespace sparsel::cpu::SPARSEL_ISA {

template <class Math>
class Functions {
 public:
  static void apply(const MapBlock& block) {
    const Loop loop = loop_of(block, std::make_integer_sequence<int, dense::kFunctionCount>());
    Operands operands;  // NOLINT(*-member-init): filled as far as it is read
    operands.alpha = parameter(block.formula.alpha);
    operands.beta = parameter(block.formula.beta);
    Value staged[dense::kMaxOperands];
    for (int at = 0; at < block.arity; ++at) {
      operands.data[at] = block.operands[at];
      operands.masks[at] = block.repeats[at] ? 0 : -1;
      if (!block.repeats[at]) continue;
      staged[at] = broadcast<kLanes>(load_raw<Scalar>(block.operands[at]));
      operands.data[at] = &staged[at];
    }
    const int64_t whole = block.count / kLanes * kLanes;
    if (whole > 0) loop(operands, whole, block.out);
    if (whole == block.count) return;

    // The rest is padded to a vector, so that each function is compiled once.
    const int64_t rest = block.count - whole;
    for (int at = 0; at < block.arity; ++at) {
      if (block.repeats[at]) continue;
      staged[at] = Value{};
      copy_few(static_cast<const Scalar*>(block.operands[at]) + whole, rest, &staged[at]);
      operands.data[at] = &staged[at];
    }
    Value result;
    loop(operands, kLanes, &result);
    copy_few(&result, rest, static_cast<Scalar*>(block.out) + whole);
  }

 private:
  using Scalar = typename Math::Scalar;
  using Value = typename Math::Value;
  static constexpr int kLanes = std::is_same_v<Value, Scalar> ? 1 : kVectorBytes / sizeof(Scalar);

  /// A mask of 0 keeps a loop on an operand's first vector.
  struct Operands {
    Value alpha;
    Value beta;
    const void* data[dense::kMaxOperands];
    int64_t masks[dense::kMaxOperands];
  };

  using Loop = void (*)(const Operands&, int64_t count, void* out);

  SPARSEL_INLINE static Value parameter(double given) {
    if constexpr (std::is_integral_v<Scalar>) {
      return dense::to_int64(given);
    } else {
      return broadcast<kLanes>(static_cast<Scalar>(given));
    }
  }

  /// Fewer scalars than a vector has.
  SPARSEL_INLINE static void copy_few(const void* from, int64_t count, void* to) {
    __builtin_memcpy(to, from, count * sizeof(Scalar));
  }

  template <dense::Function F, int Arity>
  static void run(const Operands& given, int64_t count, void* out) {
    const void* data[dense::kMaxOperands] = {};
    int64_t masks[dense::kMaxOperands] = {};
    SPARSEL_UNROLL
    for (int operand = 0; operand < Arity; ++operand) {
      data[operand] = given.data[operand];
      masks[operand] = given.masks[operand];
    }
    dense::Arguments<Value> arguments{.alpha = given.alpha, .beta = given.beta};
    for (int64_t at = 0; at < count; at += kLanes) {
      const auto read = [&](int operand) SPARSEL_INLINE_LAMBDA {
        return load_raw<Value>(static_cast<const Scalar*>(data[operand]) + (at & masks[operand]));
      };
      if constexpr (Arity > 0) arguments.a = read(0);
      if constexpr (Arity > 1) arguments.b = read(1);
      if constexpr (Arity > 2) arguments.c = read(2);
      if constexpr (Arity > 3) arguments.d = read(3);
      Value result = dense::evaluate<F, Math>(arguments);
      if constexpr (F == dense::Function::kSum) {
        if constexpr (Arity > 2) result = dense::evaluate<F, Math>({result, arguments.c});
        if constexpr (Arity > 3) result = dense::evaluate<F, Math>({result, arguments.d});
      }
      store_raw(static_cast<Scalar*>(out) + at, result);
    }
  }

  template <dense::Function F>
  static consteval Loop loop_if_defined() {
    if constexpr (!std::is_integral_v<Scalar> || dense::takes_integers(F)) {
      return run<F, dense::arity_of(F)>;
    } else {
      return nullptr;
    }
  }

  template <int... Numbers>
  SPARSEL_INLINE static Loop loop_of(const MapBlock& block,
                                     std::integer_sequence<int, Numbers...> /*functions*/) {
    using dense::Function;
    static constexpr Loop kLoops[] = {loop_if_defined<static_cast<Function>(Numbers)>()...};
    if (block.formula.function == Function::kSum && block.arity > 2) {
      return block.arity == 3 ? run<Function::kSum, 3> : run<Function::kSum, 4>;
    }
    return kLoops[static_cast<int>(block.formula.function)];
  }
};

}  // namespace sparsel::cpu::SPARSEL_ISA
