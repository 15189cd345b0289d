// Each result is first checked against the CPU's. A time is that of a run of queued calls, and the
// median of five such runs, which the contenders take in turn.
#include <chrono>
#include <cmath>
#include <cstdio>

#include "card.h"
#include "comparison.h"
#include "gpu/runtime.h"
#include "ops/dense/copy.h"
#include "ops/dense/indexed.h"
#include "ops/dense/map.h"
#include "ops/dense/reduce.h"
#include "ops/random.h"
#include "ops/tables/row_formats.h"
#include "ops/tables/slices.h"
#include "peers.h"

namespace sparsel::test {
namespace {

/// Puts the inputs on a side, and gives the call to time.
using Preparation = std::function<std::function<Array()>(Side&)>;

/// In microseconds.
std::vector<double> time_in_turn(const std::vector<Contender>& contenders, int calls) {
  constexpr int kRounds = 5;
  std::vector<std::array<double, kRounds>> times(contenders.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t at = 0; at < contenders.size(); ++at) {
      contenders[at].run();
      gpu::runtime::wait_for_stream(card::stream());
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < calls; ++call) contenders[at].run();
      gpu::runtime::wait_for_stream(card::stream());
      const auto elapsed = std::chrono::steady_clock::now() - start;
      times[at][round] = std::chrono::duration<double, std::micro>(elapsed).count() / calls;
    }
  }
  std::vector<double> medians;
  for (auto& rounds : times) {
    std::sort(rounds.begin(), rounds.end());
    medians.push_back(rounds[kRounds / 2]);
  }
  return medians;
}

/// Both the lengths of the rows and the popularity of the columns follow a power law.
Pattern power_law(int64_t nodes) {
  Ids lengths = skewed_lengths(nodes, nodes / 8);
  for (int64_t& length : lengths) length = std::min(4 * length + 2, nodes / 4);
  Pattern graph(lengths, nodes);
  for (int64_t row = 0; row < nodes; ++row) {
    int64_t* col = graph.col.data() + graph.rowptr[row];
    for (int64_t at = 0; at < lengths[row]; ++at) {
      // Ranks ascend, so none comes twice. An odd factor scatters them over a power of two.
      const double quantile = (at + Random(row).fraction(at)) / lengths[row];
      const auto rank = at + static_cast<int64_t>(std::pow(quantile, 3) * (nodes - lengths[row]));
      col[at] = rank * 40503 % nodes;
    }
    std::sort(col, col + lengths[row]);
  }
  return graph;
}

/// A 27-point stencil on a cube whose faces wrap around.
Pattern mesh(int64_t side) {
  Pattern graph(Ids(side * side * side, 27), side * side * side);
  for (int64_t row = 0; row < graph.m(); ++row) {
    int64_t* col = graph.col.data() + graph.rowptr[row];
    for (int64_t at = 0; at < 27; ++at) {
      const auto moved = [&](int64_t stride, int64_t step) {
        return (row / stride + step - 1 + side) % side * stride;
      };
      col[at] = moved(1, at % 3) + moved(side, at / 3 % 3) + moved(side * side, at / 9);
    }
    std::sort(col, col + 27);
  }
  return graph;
}

class Benchmarks {
 public:
  explicit Benchmarks(Comparison& comparison)
      : comparison_(comparison), large_(comparison.is_large()), calls_(large_ ? 20 : 1) {
    Side side(true);
    const int64_t bytes = large_ ? 1 << 29 : 1 << 16;
    const Array from = side.allocate(DType::kUInt8, {bytes});
    const Array to = side.allocate(DType::kUInt8, {bytes});
    const auto copy = [&] {
      gpu::runtime::copy_on_device(to.mutable_data(), from.data(), bytes, side.stream());
    };
    bandwidth_ = 2.0 * bytes / time_in_turn({{"copy", copy}}, calls_)[0];
    std::printf("A copy reads and writes %.0f GB/s. Times are in microseconds.\n",
                bandwidth_ / 1e3);
  }

  void time_products() {
    std::puts("\n| Work | sparsel | Fastest peer | Its time | Speed-up |\n|---|--:|---|--:|--:|");
    for (const bool is_mesh : {false, true}) {
      const Pattern graph = is_mesh ? mesh(large_ ? 64 : 3) : power_law(large_ ? 1 << 18 : 32);
      for (const int64_t width : {32, 64, 128, 256, 512}) {
        const std::string name = joined("spmm, ", is_mesh ? "mesh" : "power law", ", ",
                                        describe(graph), ", width ", width);
        if (comparison_.wants(name)) time_product(name, graph, width);
      }
    }
    if (ratios_ > 0) std::printf("\nGeometric mean: %.2f\n", std::exp(log_ratios_ / ratios_));
  }

  void time_movements() {
    std::puts("\n| Work | Time | GB/s | Share of a copy's |\n|---|--:|--:|--:|");
    for (const RowFormat format : {RowFormat::kFloat32, RowFormat::kFloat16, RowFormat::kInt8}) {
      time_lookup(format);
    }
    time_padding();
    time_permute();
    for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) time_dense(dtype);
    time_layers();
    time_slices();
  }

 private:
  void time_product(const std::string& name, const Pattern& graph, int64_t width) {
    const Data value = whole_numbers(DType::kFloat32, {graph.entries()});
    const Data dense = whole_numbers(DType::kFloat32, {graph.n, width}, 1);
    const auto matrix_on = [&](Side& side) {
      const Csr csr = side(graph, DType::kInt32);
      return Segments{csr.rowptr, csr.col, side(value)};
    };
    comparison_.run(name, [&](Side& side) {
      side.keep(spmm(side, matrix_on(side), side(dense), Reduce::kSum));
    });

    Side side(true, {}, true);
    const Segments matrix = matrix_on(side);
    const View mat = side(dense);
    const Array out = spmm(side, matrix, mat, Reduce::kSum);
    const std::vector<Data> expected{Side::read(out)};
    std::vector<Contender> contenders = vendor_products(side, matrix, mat, out);
    for (const Contender& peer : contenders) {
      gpu::runtime::fill_zeros(out.mutable_data(), out.size() * sizeof(float), side.stream());
      peer.run();
      comparison_.expect_same(peer.name, {Side::read(out)}, expected, Match::kExact);
    }
    contenders.push_back({"sparsel", [&] { spmm(side, matrix, mat, Reduce::kSum); }});
    const std::vector<double> times = time_in_turn(contenders, calls_);
    std::printf("| %s | %.1f | ", name.c_str(), times.back());
    if (times.size() == 1) {
      std::puts("none | | |");
      return;
    }
    const auto best = std::min_element(times.begin(), times.end() - 1);
    const double ratio = *best / times.back();
    std::printf("%s | %.1f | %.2f |\n", contenders[best - times.begin()].name.c_str(), *best,
                ratio);
    log_ratios_ += std::log(ratio);
    ++ratios_;
  }

  /// `bytes` is the least that the work must read and write.
  void time_movement(const std::string& name, int64_t bytes, const Preparation& prepare,
                     Match match = Match::kExact) {
    if (!comparison_.wants(name)) return;
    comparison_.run(name, [&](Side& side) { side.keep(prepare(side)()); }, match);
    Side side(true, {}, true);
    const double time = time_in_turn({{name, prepare(side)}}, calls_)[0];
    std::printf("| %s | %.1f | %.0f | %.0f%% |\n", name.c_str(), time, bytes / time / 1e3,
                100 * bytes / time / bandwidth_);
  }

  /// Ids are uniform and the table is far larger than any cache, so each row comes from memory.
  void time_lookup(RowFormat format) {
    constexpr int64_t kWidth = 128;
    const int64_t bytes_per_row = row_bytes(format, kWidth);
    const int64_t rows = (large_ ? 1 << 30 : 1 << 14) / bytes_per_row;
    const Pattern bags(random_ids(large_ ? 1 << 16 : 8, 41), rows);
    const int64_t bytes = bags.entries() * (bytes_per_row + 8) + bags.m() * (kWidth * 4 + 8);
    const auto prepare = [&](Side& side) {
      const bool is_packed = format == RowFormat::kInt8;
      const DType dtype = format == RowFormat::kFloat32 ? DType::kFloat32 : DType::kFloat16;
      // As bytes, these float16 numbers also make scales and biases that are whole.
      Data weights = whole_numbers(dtype, {rows * bytes_per_row / size_of(dtype)});
      if (is_packed) {
        weights.dtype = DType::kUInt8;
        weights.shape = Shape{rows * bytes_per_row};
      }
      Tables tables{side(weights), side(Ids{0}), side(Ids{0, kWidth})};
      if (is_packed) tables.packing = {side(Data(Ids{static_cast<int>(format)}, DType::kUInt8))};
      const Bags batch{side(bags.col), side(bags.rowptr)};
      return [=, &side] { return lookup(side, tables, batch, kWidth); };
    };
    time_movement(joined("lookup, ", element_bits(format), " bits, width ", kWidth), bytes,
                  prepare);
  }

  void time_padding() {
    constexpr int64_t kWidth = 64;
    constexpr int64_t kLongest = 100;
    const Ids offsets = offsets_of(random_ids(large_ ? 1 << 14 : 4, kLongest + 1));
    const Shape jagged{offsets.back(), kWidth};
    const Shape dense{length_of(offsets) - 1, kLongest, kWidth};
    time_movement("jagged_to_padded_dense", 4 * (jagged.elements() + dense.elements()),
                  [&](Side& side) {
                    return [&side, values = side(whole_numbers(DType::kFloat32, jagged)),
                            levels = std::vector<View>{side(offsets)}] {
                      return jagged_to_padded_dense(side, values, levels, Ids{kLongest});
                    };
                  });
    time_movement("dense_to_jagged", 8 * jagged.elements(), [&](Side& side) {
      return [&side, padded = side(whole_numbers(DType::kFloat32, dense)),
              levels = std::vector<View>{side(offsets)},
              rows = offsets.back()] { return dense_to_jagged(side, padded, levels, rows); };
    });
  }

  void time_permute() {
    const Ids order{5, 2, 7, 0, 3, 6, 1, 4};
    const int64_t batch = large_ ? 1 << 18 : 4;
    const Ids lengths = random_ids(length_of(order) * batch, 41);
    const int64_t total = offsets_of(lengths).back();
    time_movement("permute_2d_sparse_data", 16 * total + 8 * length_of(lengths), [&](Side& side) {
      const View rows = side(Data(lengths, DType::kInt32).reshaped({length_of(order), batch}));
      return [=, &side, permute = side(order), values = side(random_ids(total, 1000))] {
        return permute_2d_sparse_data(side, permute, rows, values, {}, total).values;
      };
    });
  }

  void time_dense(DType dtype) {
    const int64_t rows = large_ ? 1 << 16 : 8;
    const int64_t width = large_ ? 1 << 10 : 16;
    const Data numbers = whole_numbers(dtype, {rows, width});
    const auto time = [&](std::string_view what, int passes, const Shape& result, auto fill) {
      time_movement(joined(what, ", ", dtype), passes * std::ssize(numbers.bytes), [&](Side& side) {
        return [=, &side, x = side(numbers)] {
          Array out = side.allocate(dtype, result);
          fill(side, x, out);
          return out;
        };
      });
    };
    time("map with a broadcast row", 2, numbers.shape, [=](Side& side, const View& x, Array& out) {
      dense::map(side, dense::Function::kSum, {x, View(x.data(), dtype, {width})}, out);
    });
    for (const bool is_rows : {true, false}) {
      time(is_rows ? "sums of rows" : "sums of columns", 1, {is_rows ? rows : width},
           [=](Side& side, const View& x, Array& out) {
             dense::reduce(side, dense::Reduction::kSum, x, is_rows ? 0b10 : 0b01, out);
           });
    }
    time("transpose", 2, {width, rows}, [=](Side& side, const View& x, Array& out) {
      dense::copy(side, out.shape(), x, {0, {1, width}}, out, dense::row_major(out.shape()));
    });
  }

  void time_layers() {
    const Data rows = whole_numbers(DType::kFloat32, {large_ ? 1 << 17 : 2, 512});
    time_movement(
        "layer_norm, width 512", 8 * rows.size(),
        [&](Side& side) {
          return [&side, x = side(rows), gamma = side(fractions(rows.dtype, {512}))] {
            return layer_norm(side, x, gamma, gamma, 1e-3);
          };
        },
        Match::kRounded);
    const Data features = whole_numbers(DType::kFloat32, {large_ ? 1 << 14 : 2, 27, 128});
    time_movement(
        "interaction, 27 features of width 128", 4 * features.size() / 128 * (128 + 27),
        [&](Side& side) { return [&side, x = side(features)] { return interaction(side, x); }; });
  }

  void time_slices() {
    constexpr int64_t kWidth = 128;
    const Shape shape{large_ ? 1 << 21 : 32, kWidth};
    const Ids ids = random_ids(shape[0] / 8, shape[0]);
    const int64_t bytes = length_of(ids) * kWidth * 4;
    time_movement("gather, width 128", 2 * bytes, [&](Side& side) {
      return [&side, table = side(whole_numbers(DType::kFloat32, shape)), rows = side(ids)] {
        return take_rows(side, table, rows);
      };
    });
    time_movement("scatter, width 128", 3 * bytes, [&](Side& side) {
      return [&side, table = side(Data(DType::kFloat32, shape)), rows = side(ids),
              values = side(whole_numbers(DType::kFloat32, {length_of(ids), kWidth}))] {
        dense::scatter(side, dense::Update::kAdd, table, rows, values);
        return side.allocate(DType::kFloat32, {0});  // The table is compared as an input.
      };
    });
  }

  Comparison& comparison_;
  bool large_;
  int calls_;
  double bandwidth_;  // In bytes per microsecond.
  double log_ratios_ = 0;
  int ratios_ = 0;
};

}  // namespace

void run_benchmarks(Comparison& comparison) {
  Benchmarks benchmarks(comparison);
  benchmarks.time_products();
  benchmarks.time_movements();
}

}  // namespace sparsel::test
