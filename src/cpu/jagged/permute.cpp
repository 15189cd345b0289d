#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <vector>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/jagged/segment_writer.h"
#include "cpu/loops/scan.h"
#include "cpu/parallel.h"
#include "ops/jagged/permute.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

/// Segment g * stride + ids[j], for each group g and then each j. The ids are checked.
struct Picks {
  int64_t size() const { return groups * ids.size(); }

  /// Calls visit(i, segment) for the picks [begin, end).
  template <class Visitor>
  void for_each(int64_t begin, int64_t end, const Visitor& visit) const {
    const Indices local_ids = ids;
    while (begin < end) {
      const int64_t group = begin / local_ids.size();
      const int64_t first = group * local_ids.size();
      const int64_t base = group * stride;
      const int64_t last = std::min(end, first + local_ids.size());
      for (; begin < last; ++begin) visit(begin, base + local_ids[begin - first]);
    }
  }

  Indices ids;
  int64_t groups = 1;
  int64_t stride = 0;
};

/// Rows to copy from, and where they go.
struct Payload {
  Payload(const View& from, const MutableView& to)
      : source(from), out(&to), row_bytes(to.size() == 0 ? 0 : Bytes(to).size / to.shape()[0]) {}

  bool is_vector() const { return out->shape().rank() == 1; }

  Bytes source;
  const MutableView* out;
  int64_t row_bytes;
};

/// Copies picked segments one after the other: first it measures them, then it moves them.
class Gathering {
 public:
  /// `offsets` is checked. The length of each pick goes to `lengths`, if given.
  Gathering(Context& context, const View& offsets, const Picks& picks, const View& values,
            const MutableView* lengths = nullptr)
      : context_(&context),
        offsets_(offsets),
        is_one_hot_(is_one_hot(offsets_, 0, offsets.size() - 1)),
        picks_(picks),
        chunks_(context, picks.size(), segments_per_task(offsets.size(), Bytes(values).size)),
        starts_(chunks_.count() + 1) {
    const auto measure_chunk = [&](int64_t chunk, int /*worker*/) {
      starts_[chunk + 1] = lengths == nullptr
                               ? measure(chunk, [](int64_t, int64_t) {})
                               : visit_index(lengths->dtype(), [&]<class T>(T) {
                                   return measure(chunk, [out = lengths->mutable_data<T>()](
                                                             int64_t at, int64_t length) {
                                     out[at] = static_cast<T>(length);
                                   });
                                 });
    };
    if (picks.size() < kGrain) {
      for (int64_t chunk = 0; chunk < chunks_.count(); ++chunk) measure_chunk(chunk, 0);
    } else {
      parallel_tasks(context, chunks_.count(), measure_chunk);
    }
    for (int64_t chunk = 0; chunk < chunks_.count(); ++chunk) {
      starts_[chunk + 1] = add_lengths("the picked lengths", starts_[chunk], starts_[chunk + 1]);
    }
  }

  int64_t total() const { return starts_.back(); }

  void copy(std::span<const Payload> payloads) const {
    parallel_tasks(*context_, chunks_.count(),
                   [&](int64_t chunk, int) { copy_chunk(chunk, payloads); });
  }

 private:
  static constexpr int kBatch = 512;

  struct Run {
    int64_t first;
    int64_t last;
  };

  template <class Recorder>
  int64_t measure(int64_t chunk, Recorder record) const {
    if (is_one_hot_) {
      const int64_t end = chunks_.end(chunk);
      for (int64_t at = chunks_.begin(chunk); at < end; ++at) record(at, 1);
      return end - chunks_.begin(chunk);
    }
    int64_t total = 0;
    bool overflows = false;
    picks_.for_each(chunks_.begin(chunk), chunks_.end(chunk),
                    [&, offsets = offsets_](int64_t at, int64_t segment) {
                      const int64_t length = offsets[segment + 1] - offsets[segment];
                      record(at, length);
                      overflows |= __builtin_add_overflow(total, length, &total);
                    });
    require(!overflows, "the sum of the picked lengths overflows");
    return total;
  }

  /// Lists a batch of runs before copying any, so that the cache misses of each step overlap.
  void copy_chunk(int64_t chunk, std::span<const Payload> payloads) const {
    if (is_one_hot_ && std::ranges::all_of(payloads, &Payload::is_vector)) {
      for (const Payload& payload : payloads) copy_elements(chunk, payload);
      return;
    }
    std::array<Run, kBatch> runs;
    int64_t row = starts_[chunk];
    for (int64_t begin = chunks_.begin(chunk), end = chunks_.end(chunk); begin < end;
         begin += kBatch) {
      const int64_t stop = std::min(end, begin + kBatch);
      picks_.for_each(begin, stop, [&, offsets = offsets_](int64_t at, int64_t segment) {
        runs[at - begin] = {offsets[segment], offsets[segment + 1]};
      });
      int64_t rows = 0;
      const auto joined = join({runs.data(), runs.data() + (stop - begin)}, rows);
      for (const Payload& payload : payloads) copy_runs(joined, payload, row, row + rows);
      row += rows;
    }
  }

  void copy_elements(int64_t chunk, const Payload& payload) const {
    visit_bits(payload.out->dtype(), [&]<class Bits>(Bits) {
      picks_.for_each(chunks_.begin(chunk), chunks_.end(chunk),
                      [from = reinterpret_cast<const Bits*>(payload.source.data) + offsets_[0],
                       to = payload.out->mutable_data<Bits>()](int64_t at, int64_t segment) {
                        to[at] = from[segment];
                      });
    });
  }

  /// Joins neighbours, of which a permutation of whole features is made, and counts the rows.
  static std::span<const Run> join(std::span<Run> runs, int64_t& rows) {
    size_t count = 0;
    Run open = runs[0];
    for (const Run run : runs.subspan(1)) {
      if (run.first != open.last) {
        rows += open.last - open.first;
        runs[count++] = open;
        open.first = run.first;
      }
      open.last = run.last;
    }
    rows += open.last - open.first;
    runs[count++] = open;
    return runs.first(count);
  }

  static void copy_runs(std::span<const Run> runs, Payload payload, int64_t row, int64_t end_row) {
    const int64_t bytes = payload.row_bytes;
    for (const Run& run : runs) __builtin_prefetch(payload.source.data + run.first * bytes);
    SegmentWriter writer(*payload.out, row * bytes, end_row * bytes, std::ssize(runs));
    for (const Run& run : runs) {
      writer.copy(payload.source, run.first * bytes, (run.last - run.first) * bytes);
    }
  }

  Context* context_;
  Indices offsets_;
  bool is_one_hot_;
  Picks picks_;
  Chunks chunks_;
  std::vector<int64_t> starts_;
};

JaggedArrays gather_bags(Context& context, const Gathering& gathering, Array lengths,
                         const View& values, const std::optional<View>& weights,
                         std::string_view total_name, std::optional<int64_t> given_total) {
  const int64_t total = gathering.total();
  require(given_total.value_or(total) == total, Argument{total_name}, " is ",
          given_total.value_or(total), ", but the picked lengths add up to ", total);
  JaggedArrays out{std::move(lengths), context.allocate(values.dtype(), {total}), std::nullopt};
  if (!weights) {
    gathering.copy(std::array{Payload(values, out.values)});
    return out;
  }
  std::vector<int64_t> shape(weights->shape().sizes().begin(), weights->shape().sizes().end());
  shape[0] = total;
  out.weights = context.allocate(weights->dtype(), Shape(shape));
  gathering.copy(std::array{Payload(values, out.values), Payload(*weights, *out.weights)});
  return out;
}

void check_weights_fit(int64_t end, const std::optional<View>& weights) {
  if (!weights) return;
  require(weights->shape().rank() > 0 && weights->shape()[0] >= end, Argument{"weights"},
          " has shape ", weights->shape(), ", but the bags end at ", end);
}

void check_lengths_fit(int64_t total, const View& values, const std::optional<View>& weights) {
  require(total <= values.size(), "lengths add up to ", total, ", but there are ", values.size(),
          " values");
  check_weights_fit(total, weights);
}

void check_lengths_match(Context& context, const View& lengths, const View& offsets) {
  parallel_ranges(context, lengths.size(), 2 * kGrain, [&](int64_t begin, int64_t end) {
    const Indices length(lengths);
    const Indices offset(offsets);
    for (int64_t at = begin; at < end; ++at) {
      if (length[at] == offset[at + 1] - offset[at]) continue;
      fail(Argument{"lengths"}, "[", at, "] is ", length[at], ", but offsets gives ",
           offset[at + 1] - offset[at]);
    }
  });
}

[[noreturn]] void explain_repeat(std::string_view name, Indices permute) {
  std::vector<bool> is_taken(permute.size());
  for (int64_t at = 0; at < permute.size(); ++at) {
    const int64_t id = confined(permute[at], permute.size());
    require(!is_taken[id], Argument{name}, " must be a permutation, but ", name, "[", at,
            "] repeats ", id);
    is_taken[id] = true;
  }
  fail_changed();
}

/// Returns false at an id that is out of range.
template <class T>
bool scatter_positions(const T* ids, int64_t begin, int64_t end, T* inverse, int64_t size) {
  // Atomic only because threads meet at an id that repeats. It is a plain store.
  const auto store = [inverse](T id, int64_t at) {
    std::atomic_ref(inverse[id]).store(static_cast<T>(at), std::memory_order_relaxed);
  };
  // Ids are read eight at a time, so that few reads wait for the address of a store.
  for (; begin + 8 <= end; begin += 8) {
    std::array<T, 8> eight;
    SPARSEL_UNROLL
    for (int at = 0; at < 8; ++at) {
      eight[at] = ids[begin + at];
      if (!is_valid_id(eight[at], size)) return false;
    }
    SPARSEL_UNROLL
    for (int at = 0; at < 8; ++at) store(eight[at], begin + at);
  }
  for (; begin < end; ++begin) {
    const T id = ids[begin];
    if (!is_valid_id(id, size)) return false;
    store(id, begin);
  }
  return true;
}

Array inverse_of(Context& context, std::string_view name, const View& permute) {
  const int64_t size = permute.size();
  Array out = context.allocate(permute.dtype(), permute.shape());
  visit_index(permute.dtype(), [&]<class T>(T) {
    T* inverse = out.mutable_data<T>();
    parallel_ranges(context, size, 4 * kGrain, [&](int64_t begin, int64_t end) {
      std::fill(inverse + begin, inverse + end, -1);
    });
    parallel_ranges(context, size, 4 * kGrain, [&](int64_t begin, int64_t end) {
      if (!scatter_positions(permute.data<T>(), begin, end, inverse, size)) {
        check_id_range(name, permute, begin, end, size);
      }
    });
    // A repeated id leaves some slot unwritten.
    parallel_ranges(context, size, 4 * kGrain, [&](int64_t begin, int64_t end) {
      if (std::accumulate(inverse + begin, inverse + end, T{0}, std::bit_or()) < 0) {
        explain_repeat(name, Indices(permute));
      }
    });
  });
  return out;
}

}  // namespace

JaggedArrays permute_1d_sparse_data(Context& context, const View& given, const View& lengths,
                                    const View& values, const std::optional<View>& weights,
                                    std::optional<int64_t> permuted_lengths_sum) {
  const Array permute = checked_ids(context, "permute", given, lengths.size());
  const Array offsets = offsets_of(context, "lengths", lengths);
  check_lengths_fit(Indices(offsets)[lengths.size()], values, weights);
  Array picked = context.allocate(lengths.dtype(), {permute.size()});
  const Gathering bags(context, offsets, {Indices(permute)}, values, &picked);
  return gather_bags(context, bags, std::move(picked), values, weights, "permuted_lengths_sum",
                     permuted_lengths_sum);
}

JaggedArrays permute_2d_sparse_data(Context& context, const View& given, const View& lengths,
                                    const View& values, const std::optional<View>& weights,
                                    std::optional<int64_t> permuted_lengths_sum,
                                    std::optional<int64_t> stride) {
  const FeatureLengths layout = feature_lengths(given, lengths, stride);
  const int64_t batch = layout.batch;
  const int64_t features = layout.features;
  const Array permute = checked_ids(context, "permute", given, features);
  Array picked = context.allocate(lengths.dtype(), layout.permuted);

  // A feature's bags move together. It is cut into pieces only so that threads can share it.
  constexpr int64_t kPiece = 4096;
  const int64_t per_feature = lengths.size() == 0 ? 0 : ceil_div(batch, kPiece);
  const int64_t pieces = features * per_feature;
  std::vector<int64_t> first_bags(pieces + 1);
  for (int64_t piece = 1; piece <= pieces; ++piece) {
    first_bags[piece] = piece / per_feature * batch + piece % per_feature * kPiece;
  }
  std::vector<int64_t> offsets(pieces + 1);
  const int64_t grain = segments_per_task(pieces, Bytes(lengths).size / 2.0);
  parallel_ranges(context, pieces, grain, [&](int64_t begin, int64_t end) {
    for (int64_t piece = begin; piece < end; ++piece) {
      offsets[piece + 1] =
          sum_lengths("lengths", lengths, first_bags[piece], first_bags[piece + 1]);
    }
  });
  for (int64_t piece = 0; piece < pieces; ++piece) {
    offsets[piece + 1] = add_lengths("lengths", offsets[piece], offsets[piece + 1]);
  }
  check_lengths_fit(offsets.back(), values, weights);

  std::vector<int64_t> ids(permute.size() * per_feature);
  for (int64_t at = 0; at < permute.size(); ++at) {
    const auto first = ids.begin() + at * per_feature;
    std::iota(first, first + per_feature, Indices(permute)[at] * per_feature);
  }
  const Picks picks{Indices(ids)};
  const MutableView flat(picked.mutable_data(), picked.dtype(), {picked.size()});
  Gathering(context, first_bags, picks, lengths).copy(std::array{Payload(lengths, flat)});
  return gather_bags(context, Gathering(context, offsets, picks, values), std::move(picked), values,
                     weights, "permuted_lengths_sum", permuted_lengths_sum);
}

JaggedArrays keyed_jagged_index_select_dim1(Context& context, const View& values,
                                            const View& lengths, const View& given_offsets,
                                            const View& given_indices, int64_t batch_size,
                                            const std::optional<View>& weights,
                                            std::optional<int64_t> selected_lengths_sum) {
  const Array indices = checked_ids(context, "indices", given_indices, batch_size);
  const Array offsets = snapshot(context, given_offsets);
  check_weights_fit(check_offsets(context, "offsets", offsets, values.size()), weights);
  check_lengths_match(context, lengths, offsets);
  const int64_t keys = batch_size > 0 ? lengths.size() / batch_size : 0;
  Array picked = context.allocate(lengths.dtype(), {Shape{keys, indices.size()}.elements()});
  const Gathering bags(context, offsets, {Indices(indices), keys, batch_size}, values, &picked);
  return gather_bags(context, bags, std::move(picked), values, weights, "selected_lengths_sum",
                     selected_lengths_sum);
}

Array permute_pooled_embs(Context& context, const View& pooled_embs, const View& given_offsets,
                          const View& given_permute) {
  const Array offset_dim_list = snapshot(context, given_offsets);
  const Array permute_list = snapshot(context, given_permute);
  const int64_t rows = pooled_embs.shape()[0];
  const int64_t columns = pooled_embs.shape()[1];
  check_pointers(context, "offset_dim_list", offset_dim_list, columns);
  inverse_of(context, "permute_list", permute_list);

  const Bytes all(pooled_embs);
  const int64_t row_bytes = all.size / rows;
  const int64_t column_bytes = row_bytes / columns;
  const Indices offsets(offset_dim_list);
  std::vector<std::pair<int64_t, int64_t>> blocks;  // Where in a row, and how many bytes.
  for (int64_t at = 0; at < permute_list.size(); ++at) {
    const int64_t block = Indices(permute_list)[at];
    blocks.emplace_back(offsets[block] * column_bytes,
                        (offsets[block + 1] - offsets[block]) * column_bytes);
  }
  Array out = context.allocate(pooled_embs.dtype(), pooled_embs.shape());
  const int64_t grain = segments_per_task(rows, all.size);
  parallel_ranges(context, rows, grain, [&](int64_t begin, int64_t end) {
    SegmentWriter writer(out, begin * row_bytes, end * row_bytes);
    const Bytes source = all;
    for (int64_t row = begin * row_bytes; row < end * row_bytes; row += row_bytes) {
      // The processor cannot foresee reads that jump about, so the next row is fetched for it.
      const int64_t ahead = std::min(row + 2 * row_bytes, source.size);
      for (int64_t at = row + row_bytes; at < ahead; at += common::kCacheLine) {
        __builtin_prefetch(source.data + at);
      }
      for (const auto& [from, bytes] : blocks) writer.copy(source, row + from, bytes);
    }
  });
  return out;
}

Array invert_permute(Context& context, const View& permute) {
  return inverse_of(context, "permute", permute);
}

const Provides<sparsel::permute_1d_sparse_data, permute_1d_sparse_data> kPermute1dSparseData;
const Provides<sparsel::permute_2d_sparse_data, permute_2d_sparse_data> kPermute2dSparseData;
const Provides<sparsel::keyed_jagged_index_select_dim1, keyed_jagged_index_select_dim1>
    kKeyedJaggedIndexSelectDim1;
const Provides<sparsel::permute_pooled_embs, permute_pooled_embs> kPermutePooledEmbs;
const Provides<sparsel::invert_permute, invert_permute> kInvertPermute;

}  // namespace sparsel::cpu
