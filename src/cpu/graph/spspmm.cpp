// Row by row: each worker adds the rows of B that a row of A names into one dense row of its own.
#include <algorithm>
#include <numeric>
#include <vector>

#include "cpu/backend.h"
#include "cpu/graph/column_sorter.h"
#include "cpu/graph/used_columns.h"
#include "cpu/indices.h"
#include "cpu/parallel.h"
#include "cpu/simd/vector.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

using common::add;
using common::multiply_add;

template <class T>
struct Rows {
  explicit Rows(const Factor& factor)
      : ptr(factor.pattern.rowptr.data<int64_t>()),
        col(factor.pattern.col.data<int64_t>()),
        value(factor.value ? factor.value->data<T>() : nullptr) {}

  const int64_t* ptr;
  const int64_t* col;
  const T* value;
};

/// A dense row that is emptied in constant time: an element counts only if it has the current
/// stamp.
template <class T>
class alignas(64) DenseRow {
 public:
  struct Element {
    T sum;
    uint32_t stamp;
  };

  DenseRow(Context& context, int64_t n) : elements_(context, n), size_(n) {}

  Element* elements() { return elements_.data(); }

  uint32_t next_stamp() {
    if (stamp_ == UINT32_MAX) {
      std::fill_n(elements(), size_, Element{});
      stamp_ = 0;
    }
    return ++stamp_;
  }

 private:
  Scratch<Element> elements_;
  int64_t size_;
  uint32_t stamp_ = UINT32_MAX;  // So that the worker, not the caller, touches the memory first.
};

/// Deals out the rows of `a` by the number of products that each takes.
class RowTasks {
 public:
  RowTasks(Context& context, const Csr& a, const Csr& b)
      : context_(&context), rows_(a.rows()), work_(context, a.rows() + 1) {
    const auto* a_ptr = a.rowptr.data<int64_t>();
    const auto* a_col = a.col.data<int64_t>();
    const auto* b_ptr = b.rowptr.data<int64_t>();
    work_[0] = 0;
    parallel_ranges(context, rows_, kGrain / 8, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        int64_t work = 1;
        for (int64_t at = a_ptr[row]; at < a_ptr[row + 1]; ++at) {
          work += b_ptr[a_col[at] + 1] - b_ptr[a_col[at]];
        }
        work_[row + 1] = work;
      }
    });
    std::partial_sum(work_.data(), work_.data() + rows_ + 1, work_.data());
  }

  int workers() const { return worker_count(*context_, chunks().count()); }

  void run(FunctionRef<void(int64_t, int64_t, int)> run_rows) const {
    const Chunks work = chunks();
    const auto row_from = [&](int64_t step) {
      return std::lower_bound(work_.data(), work_.data() + rows_, step) - work_.data();
    };
    parallel_tasks(*context_, work.count(), [&](int64_t chunk, int worker) {
      run_rows(row_from(work.begin(chunk)), row_from(work.end(chunk)), worker);
    });
  }

 private:
  Chunks chunks() const { return Chunks::brief(*context_, work_.data()[rows_], kGrain, 32); }

  Context* context_;
  int64_t rows_;
  Scratch<int64_t> work_;
};

template <class T>
std::vector<DenseRow<T>> dense_rows(Context& context, int workers, int64_t n) {
  std::vector<DenseRow<T>> rows;
  rows.reserve(workers);
  for (int worker = 0; worker < workers; ++worker) rows.emplace_back(context, n);
  return rows;
}

/// Calls visit(value in A, entry of B) for each product of one row.
template <class T, class Visitor>
void for_each_product(Rows<T> a, Rows<T> b, int64_t row, int64_t a_entries, const Visitor& visit) {
  for (int64_t in_a = a.ptr[row], a_end = a.ptr[row + 1]; in_a < a_end; ++in_a) {
    if (in_a + 8 < a_entries) {
      __builtin_prefetch(b.ptr + a.col[in_a + 8]);
      const int64_t ahead = b.ptr[a.col[in_a + 4]];
      __builtin_prefetch(b.col + ahead);
      if (b.value != nullptr) __builtin_prefetch(b.value + ahead);
    }
    const int64_t inner = a.col[in_a];
    const T weight = a.value != nullptr ? a.value[in_a] : T{};
    for (int64_t in_b = b.ptr[inner], end = b.ptr[inner + 1]; in_b < end; ++in_b)
      visit(weight, in_b);
  }
}

template <class T, bool HasValues>
CsrArrays multiply(Context& context, const Factor& left, const Factor& right, int64_t n) {
  const Rows<T> a(left);
  const Rows<T> b(right);
  const int64_t rows = left.pattern.rows();
  const int64_t a_entries = left.pattern.col.size();
  const RowTasks tasks(context, left.pattern, right.pattern);
  auto dense = dense_rows<T>(context, tasks.workers(), n);

  Array pointers = allocate<int64_t>(context, rows + 1);
  auto* ptr = pointers.mutable_data<int64_t>();
  ptr[0] = 0;
  tasks.run([&](int64_t begin, int64_t end, int worker) {
    auto* elements = dense[worker].elements();
    for (int64_t row = begin; row < end; ++row) {
      const uint32_t stamp = dense[worker].next_stamp();
      int64_t count = 0;
      for_each_product(a, b, row, a_entries, [&, b](T, int64_t in_b) {
        count += std::exchange(elements[b.col[in_b]].stamp, stamp) != stamp ? 1 : 0;
      });
      ptr[row + 1] = count;
    }
  });
  const int64_t longest = *std::max_element(ptr, ptr + rows + 1);
  std::partial_sum(ptr, ptr + rows + 1, ptr);

  CsrArrays out{std::move(pointers), allocate<int64_t>(context, ptr[rows]),
                HasValues ? allocate<T>(context, ptr[rows]) : allocate<int64_t>(context, 0)};
  const int64_t list_size = longest + ColumnSorter::kSlack;
  const int64_t worker_words = list_size + ColumnSorter::words_for(n) + 8;
  Scratch<uint64_t> words(context, tasks.workers() * worker_words);
  std::fill_n(words.data(), tasks.workers() * worker_words, 0);
  tasks.run([&](int64_t begin, int64_t end, int worker) {
    auto* elements = dense[worker].elements();
    auto* columns = reinterpret_cast<int64_t*>(words.data() + worker * worker_words);
    ColumnSorter sorter(words.data() + worker * worker_words + list_size, n);
    for (int64_t row = begin; row < end; ++row) {
      const uint32_t stamp = dense[worker].next_stamp();
      int64_t count = 0;
      for_each_product(a, b, row, a_entries, [&, b](T weight, int64_t in_b) {
        const int64_t column = b.col[in_b];
        auto& element = elements[column];
        // A branch, or every later load would wait to learn where the next column goes.
        if (element.stamp != stamp) {
          element.stamp = stamp;
          columns[count++] = column;
        }
        if constexpr (HasValues) {
          // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): both factors have values
          element.sum = multiply_add<T, 1>(weight, b.value[in_b], element.sum);
        }
      });
      sorter.sort(columns, count);
      std::copy_n(columns, count, out.col.mutable_data<int64_t>() + ptr[row]);
      if constexpr (HasValues) {
        T* values = out.carried.mutable_data<T>() + ptr[row];
        for (int64_t at = 0; at < count; ++at)
          values[at] = std::exchange(elements[columns[at]].sum, T{});
      }
    }
  });
  return out;
}

template <class T>
Array sample(Context& context, const Csr& pattern, const Factor& left, const Factor& right,
             int64_t n) {
  const Rows<T> a(left);
  const Rows<T> b(right);
  const Rows<T> wanted(Factor{pattern});
  const RowTasks tasks(context, pattern, right.pattern);
  auto dense = dense_rows<T>(context, tasks.workers(), n);
  Array out = allocate<T>(context, pattern.col.size());
  tasks.run([&](int64_t begin, int64_t end, int worker) {
    auto* elements = dense[worker].elements();
    for (int64_t row = begin; row < end; ++row) {
      const uint32_t stamp = dense[worker].next_stamp();
      for (int64_t in_a = a.ptr[row]; in_a < a.ptr[row + 1]; ++in_a) {
        auto& element = elements[a.col[in_a]];
        element = {add<T, 1>(element.stamp == stamp ? element.sum : T{}, a.value[in_a]), stamp};
      }
      for (int64_t entry = wanted.ptr[row]; entry < wanted.ptr[row + 1]; ++entry) {
        const int64_t b_row = wanted.col[entry];
        T total{};
        for (int64_t in_b = b.ptr[b_row]; in_b < b.ptr[b_row + 1]; ++in_b) {
          const auto element = elements[b.col[in_b]];
          if (element.stamp == stamp) total = multiply_add<T, 1>(element.sum, b.value[in_b], total);
        }
        out.mutable_data<T>()[entry] = total;
      }
    }
  });
  return out;
}

void check_pattern(Context& context, const std::string& suffix, const Csr& pattern, int64_t n) {
  check_pointers(context, "rowptr" + suffix, pattern.rowptr, pattern.col.size());
  check_ids(context, "col" + suffix, pattern.col, n);
}

}  // namespace

CsrArrays spspmm(Context& context, const Factor& given_a, const Factor& given_b, int64_t n) {
  Snapshots steady(context);
  const Factor a{steady(given_a.pattern), given_a.value};
  const Factor b{steady(given_b.pattern), given_b.value};
  check_pattern(context, "_b", b.pattern, n);
  check_pattern(context, "_a", a.pattern, b.pattern.rows());
  UsedColumns used(n, {&b.pattern.col});
  const Factor right = used.renumber(b);
  CsrArrays out = !a.value ? multiply<float, false>(context, a, right, used.count())
                           : visit_dtype<float, double, int64_t>(a.value->dtype(), [&]<class T>(T) {
                               return multiply<T, true>(context, a, right, used.count());
                             });
  used.restore(out.col);
  return out;
}

Array spspmm_sampled(Context& context, const Csr& given, const Factor& given_a,
                     const Factor& given_b, int64_t n) {
  Snapshots steady(context);
  const Csr pattern = steady(given);
  const Factor a{steady(given_a.pattern), given_a.value};
  const Factor b{steady(given_b.pattern), given_b.value};
  check_pattern(context, "_a", a.pattern, n);
  check_pattern(context, "_b", b.pattern, n);
  check_pattern(context, "", pattern, b.pattern.rows());
  UsedColumns used(n, {&a.pattern.col, &b.pattern.col});
  return visit_dtype<float, double, int64_t>(a.value->dtype(), [&]<class T>(T) {
    return sample<T>(context, pattern, used.renumber(a), used.renumber(b), used.count());
  });
}

const Provides<sparsel::spspmm, spspmm> kSpspmm;
const Provides<sparsel::spspmm_sampled, spspmm_sampled> kSpspmmSampled;

}  // namespace sparsel::cpu
