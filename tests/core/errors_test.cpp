#include <gtest/gtest.h>

#include <stdexcept>

#include "cases.h"
#include "ops/backend.h"

namespace sparsel::test {
namespace {

TEST(Errors, NameTheFirstBadIdAtAnyThreadCount) {
  Pattern a(random_ids(5000, 20), 10);
  a.col[30'000] = -1;
  a.col[40'000] = 10;
  const std::vector<float> mat(a.n * 8);
  for (const int threads : {1, 4}) {
    HostContext context(threads);
    EXPECT_EQ(message_of<std::out_of_range>(
                  [&] { spmm(context, {a.rowptr, a.col}, {mat.data(), {a.n, 8}}, Reduce::kSum); }),
              "spmm: col[30000] is -1, outside [0, 10)");
  }
}

TEST(Errors, NameTheArgumentAndItsValue) {
  HostContext context(1);
  const auto message = message_of<std::invalid_argument>;
  EXPECT_EQ(message([&] { ptr2ind(context, Ids{0, 5, 2}, 2); }),
            "ptr2ind: ptr must not decrease, but ptr[2] is 2 after 5");
  EXPECT_EQ(message([&] { ind2ptr(context, std::vector<float>{0}, 1); }),
            "ind2ptr: ind must have dtype int64, but has float32");
  EXPECT_EQ(message([&] { ind2ptr(context, Ids{}, INT64_MAX); }),
            "ind2ptr: size is 9223372036854775807, too many to give each a pointer");
  EXPECT_EQ(message([] { Shape({INT64_MAX, 2}); }), "shape [9223372036854775807, 2] is too large");
}

TEST(Errors, CarryTheirPartsAsData) {
  HostContext context(1);
  try {
    ind2ptr(context, Ids{0, 7}, 2);
    FAIL() << "the call was not refused";
  } catch (const Refusal& refusal) {
    EXPECT_EQ(refusal.kind, Refusal::Kind::kBadId);
    EXPECT_EQ(refusal.operator_name, "ind2ptr");
    EXPECT_EQ(refusal.argument, "ind");
    EXPECT_EQ(refusal.problem, "[1] is 7, outside [0, 2)");
  }
}

template <auto Operator>
void expect_on_cpu(const Kernel<Operator>& kernel) {
  const std::string_view name = kernel.name;
  const bool only_spares_a_gpu_its_sort =
      name == "refresh_grouping" || name == "extreme_mat_grad_by_column";
  EXPECT_EQ(cpu_backend().find<Operator>() == nullptr, only_spares_a_gpu_its_sort) << name;
}

template <class... Items>
void expect_on_cpu(const KernelList<Items...>& list) {
  (expect_on_cpu(static_cast<const Items&>(list)), ...);
}

TEST(Errors, TheCpuLacksNoKernelThatItUses) { expect_on_cpu(kAllKernels); }

// The sanitizers do the checking here.
TEST(Errors, CorruptIndicesNeverLeadOutsideAnArray) {
  HostContext context(2);
  const Ids bad_numbers{-1, 0, 1, 5, 6, 40, INT64_MIN, INT64_MAX, int64_t{1} << 32};
  const std::vector<float> dense(36, 1);
  const View mat(dense.data(), {6, 6});
  int refused = 0;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Pattern a({3, 0, 20, 1, 18, 2}, 6);
    const Ids picks = random_ids(3, INT32_MAX, seed);
    Ids& target = *std::array{&a.rowptr, &a.col, &a.row}[picks[0] % 3];
    target[picks[1] % length_of(target)] = bad_numbers[picks[2] % length_of(bad_numbers)];
    const std::vector<float> value(a.entries(), 1);
    const View arg(a.row.data(), {6, 6});
    const std::vector<std::function<void()>> calls{
        [&] { spmm(context, {a.rowptr, a.col, value, a.row}, mat, Reduce::kMax); },
        [&] { sddmm(context, a.csr(), mat, mat); },
        [&] { extreme_value_grad(context, a.col, arg, mat, mat); },
        [&] { extreme_mat_grad(context, a.col, value, arg, mat, 6); },
        [&] { ind2ptr(context, a.row, 6); },
        [&] { ptr2ind(context, a.rowptr, a.entries()); },
        [&] { group_coo(context, a.coo(), {value}, 6, 6); },
        [&] { transpose(context, a.csr(), {value}, 6); },
        [&] { select_rows(context, a.csr(), {value}, a.row); },
        [&] { set_diag(context, a.csr(), {}, 6, bad_numbers[seed % bad_numbers.size()]); },
        [&] { non_diag_mask(context, a.coo(), 6, 6, bad_numbers[seed % bad_numbers.size()]); },
        [&] { spspmm(context, {a.csr(), value}, {a.csr(), value}, 6); },
        [&] { spspmm_sampled(context, a.csr(), {a.csr(), value}, {a.csr(), value}, 6); },
    };
    for (const auto& call : calls)
      refused += message_of<std::logic_error>(call) != "no error" ? 1 : 0;
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace sparsel::test
