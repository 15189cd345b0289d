#include "comparison.h"

#include <cmath>
#include <cstdio>
#include <typeinfo>

namespace sparsel::test {
namespace {

struct Outcome {
  Outcome(Comparison::Case body, bool on_gpu, const Treatment& treatment) {
    Side side(on_gpu, treatment);
    try {
      body(side);
    } catch (const std::exception& thrown) {
      error_type = typeid(thrown).name();
      error = joined(error_type, ": ", thrown.what());
    }
    index_inputs = side.index_inputs();
    arrays = side.finish();
  }

  std::string error_type;
  std::string error = "no error";
  int index_inputs;
  std::vector<Data> arrays;
};

double tolerance(DType dtype) {
  if (dtype == DType::kBFloat16) return 0x1p-7;
  if (dtype == DType::kFloat16) return 0x1p-10;
  return dtype == DType::kFloat32 ? 1e-5 : 1e-13;
}

/// Empty if there is none.
std::string difference(const Data& actual, const Data& expected, Match match) {
  if (actual.dtype != expected.dtype || actual.shape != expected.shape) {
    return joined("is ", actual.dtype, actual.shape, ", not ", expected.dtype, expected.shape);
  }
  if (actual.bytes == expected.bytes) return "";
  const double allowed =
      match == Match::kRounded && actual.is_float() ? tolerance(actual.dtype) : 0;
  for (int64_t at = 0; at < actual.size(); ++at) {
    const double found = actual.get(at);
    const double wanted = expected.get(at);
    if (found == wanted || (std::isnan(found) && std::isnan(wanted))) continue;
    if (std::abs(found - wanted) <= allowed * std::clamp(std::abs(wanted), 1.0, 1e300)) continue;
    return joined("has ", std::to_string(found), " at ", at, ", not ", std::to_string(wanted));
  }
  return actual.is_float() ? "" : "differs in the low bits of a large number";
}

}  // namespace

std::vector<Pattern> Comparison::patterns() const {
  Ids sparse(1400);
  sparse[700] = 2;
  std::vector<Pattern> all{ordinary(),
                           {{}, 3},
                           {{0, 0}, 2},
                           {{2, 0, 5000, 1}, 300},
                           {{31, 32, 33, 255, 256, 257}, 50},
                           {sparse, 5},
                           {skewed_lengths(300, 500), 300}};
  if (large_) all.emplace_back(skewed_lengths(50'000, 20'000), 50'000);
  return all;
}

void Comparison::run(const std::string& name, Case body, Match match) {
  if (wants(name)) compare(name, body, match, {});
}

void Comparison::run_and_abuse(const std::string& name, Case body, Match match) {
  if (!wants(name)) return;
  const int index_inputs = compare(name, body, match, {});
  compare(name + ", misaligned", body, match, {.misaligned = true});
  constexpr std::array<std::array<double, 2>, 5> kPlacesAndJunk{
      {{0.5, -2}, {0.5, 0x1p62}, {0.5, 1000}, {0, -0x1p63}, {1, 1000}}};
  for (int input = 0; input < index_inputs; ++input) {
    for (const auto [place, junk] : kPlacesAndJunk) {
      compare(joined(name, ", with ", static_cast<int64_t>(junk), " at ",
                     static_cast<int64_t>(place * 100), "% of index array ", input),
              body, match, {.spoiled = input, .place = place, .junk = junk});
    }
  }
  refill_during(name, body);
}

void Comparison::refill_during(const std::string& name, Case body) {
  const auto has_refilled = [&](const Treatment& treatment) {
    Side side(false, treatment);
    try {
      body(side);
    } catch (const std::logic_error&) {
      if (!side.has_refilled()) throw;
    } catch (const std::bad_alloc&) {
      if (!side.has_refilled()) throw;
    }
    return side.has_refilled();
  };
  check(name + ", refilled", [&] {
    const int index_inputs = Outcome(body, false, {}).index_inputs;
    for (int input = 0; input < index_inputs; ++input) {
      for (const auto how : {Refill::kReversed, Refill::kLowest, Refill::kHighest, Refill::kFar}) {
        for (int at = 0; has_refilled({.spoiled = input, .refill_at = at, .refill = how});) ++at;
      }
    }
  });
}

void Comparison::run(const std::string& name, const Pattern& pattern, Case body, Match match) {
  const std::string full_name = joined(name, ", ", describe(pattern));
  if (pattern.rowptr == ordinary().rowptr) return run_and_abuse(full_name, body, match);
  run(full_name, body, match);
}

void Comparison::check(const std::string& name, FunctionRef<void()> body) {
  if (!wants(name)) return;
  ++cases_;
  try {
    body();
  } catch (const std::exception& thrown) {
    fail(name, thrown.what());
  }
}

int Comparison::compare(const std::string& name, Case body, Match match,
                        const Treatment& treatment) {
  ++cases_;
  const Outcome cpu(body, false, treatment);
  const Outcome gpu(body, true, treatment);
  const bool is_refused = !cpu.error_type.empty();
  const bool errors_agree =
      match == Match::kInOtherWords ? gpu.error_type == cpu.error_type : gpu.error == cpu.error;
  refused_ += is_refused ? 1 : 0;
  if (!errors_agree || (is_refused && treatment.spoiled < 0)) {
    fail(name, joined("the GPU gave \"", gpu.error, "\" and the CPU \"", cpu.error, "\""));
  } else {
    expect_same(name, gpu.arrays, cpu.arrays, match);
  }
  if (match == Match::kRounded && treatment.spoiled < 0) {
    expect_same(name + ", run again", Outcome(body, true, treatment).arrays, gpu.arrays,
                Match::kExact);
  }
  return cpu.index_inputs;
}

void Comparison::expect_same(const std::string& name, const std::vector<Data>& actual,
                             const std::vector<Data>& expected, Match match) {
  if (actual.size() != expected.size()) return fail(name, "the number of results differs");
  for (size_t at = 0; at < actual.size(); ++at) {
    const std::string found = difference(actual[at], expected[at], match);
    if (!found.empty()) return fail(name, joined("array ", at, " ", found));
  }
}

void Comparison::fail(const std::string& name, const std::string& why) {
  ++failures_;
  std::puts(joined("FAILED ", name, ": ", why).c_str());
}

bool Comparison::report() const {
  std::puts(joined(cases_, " cases, of which ", refused_,
                   " have input that must be refused: ", failures_, " failed")
                .c_str());
  return cases_ > 0 && failures_ == 0;
}

}  // namespace sparsel::test
