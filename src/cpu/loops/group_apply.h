// The group-and-apply loop: sort records by key, then do one thing with each run of equal keys.
//
// One counting sort by the leading bits of the key cuts the records into buckets that fit a core's
// cache. Each is then finished there, by radix passes from the lowest bits up.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "cpu/loops/counting_sort.h"
#include "cpu/parallel.h"
#include "ops/shapes.h"

namespace sparsel::cpu {

#pragma pack(push, 4)  // Sorting is bound by the bytes that it moves, so records have no padding.
template <class KeyType, class ItemType>
struct Record {
  using Key = KeyType;
  using Item = ItemType;

  Key key;
  Item item;
};
#pragma pack(pop)

inline int bit_width(int64_t number) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(number)));
}

template <class R>
class SortedRecords {
 public:
  /// fill(begin, end, out) writes those input records to out[0, end - begin). It is called twice.
  using Fill = FunctionRef<void(int64_t, int64_t, R*)>;

  /// Sorts stably by keys below 2^key_bits. Records that are in order already need no key bits.
  SortedRecords(Context& context, int64_t size, int key_bits, Fill fill)
      : context_(&context), size_(size), records_(context, size) {
    sort(records_.data(), size, key_bits, fill);
  }

  /// Sorts each stretch, from starts[i] to starts[i + 1], on its own, by its lowest key_bits[i]
  /// bits.
  SortedRecords(Context& context, std::span<const int64_t> starts, std::span<const int> key_bits,
                Fill fill)
      : context_(&context), size_(starts.back()), records_(context, size_) {
    // One thread sorts a stretch with the fewest passes, if the other threads have work meanwhile.
    const int64_t share = size_ / (2 * int64_t{context.threads()});
    const int64_t most = std::clamp(share, 2 * kGrain, kMaxLoneStretch);
    const auto stretches = std::ssize(key_bits);
    int64_t largest = 0;
    for (int64_t at = 0; at < stretches; ++at) {
      const int64_t first = starts[at];
      const int64_t length = starts[at + 1] - first;
      if (length <= most) {
        largest = std::max(largest, length);
        continue;
      }
      sort(records_.data() + first, length, key_bits[at],
           [&](int64_t begin, int64_t end, R* out) { fill(first + begin, first + end, out); });
    }
    const Chunks chunks(context, stretches, ceil_div(stretches * kGrain / 8, size_ + 1));
    Scratch<R> spares(context, worker_count(context, chunks.count()) * largest);
    parallel_tasks(context, chunks.count(), [&](int64_t chunk, int worker) {
      for (int64_t at = chunks.begin(chunk); at < chunks.end(chunk); ++at) {
        const int64_t length = starts[at + 1] - starts[at];
        if (length > most) continue;
        R* records = records_.data() + starts[at];
        fill(starts[at], starts[at + 1], records);
        sort_in_cache(records, spares.data() + worker * largest, length, key_bits[at]);
      }
    });
  }

  const R* data() const { return records_.data(); }

  /// Calls prepare(number of groups), which returns `apply`. Then calls apply(group, first), in
  /// parallel, with the position of each group's first record. To spare a branch, calls with
  /// earlier positions may come before that one, so `apply` must simply overwrite.
  template <class Prepare>
  void for_each_group(const Prepare& prepare) const {
    const R* records = data();
    const auto starts_group = [records](int64_t at) {
      return at == 0 || records[at].key != records[at - 1].key;
    };
    const Compaction groups(*context_, size_, [&](int64_t begin, int64_t end) {
      int64_t count = 0;
      for (int64_t at = begin; at < end; ++at) count += starts_group(at);
      return count;
    });
    const auto apply = prepare(groups.total());
    groups.write([&](int64_t at, int64_t group, int64_t end_group) {
      for (const auto local_apply = apply; group < end_group; group += starts_group(at++)) {
        local_apply(group, at);
      }
    });
  }

 private:
  static constexpr int kDigitBits = 11;   // More output streams than this fall out of the cache.
  static constexpr int kBucketBits = 12;  // What a bucket would hold if keys were even.
  static constexpr int64_t kMaxBucket = int64_t{1} << 16;
  static constexpr int64_t kMaxLoneStretch = int64_t{1} << 18;
  static constexpr int64_t kFillBlock = 256;

  static size_t digit(const R& record, int shift, size_t mask) {
    return static_cast<size_t>(record.key >> shift) & mask;
  }

  void sort(R* out, int64_t size, int bits, Fill fill) {
    if (bits == 0 || size == 0) {
      parallel_ranges(*context_, size, kGrain,
                      [&](int64_t begin, int64_t end) { fill(begin, end, out + begin); });
      return;
    }
    const int leading_bits =
        std::min(std::clamp(bit_width(size) - kBucketBits, 3, kDigitBits), bits);
    const int rest = bits - leading_bits;
    const std::vector<int64_t> ptr = distribute(out, size, rest, leading_bits, fill);
    if (rest == 0) return;

    const auto buckets = static_cast<int64_t>(ptr.size()) - 1;
    int64_t largest = 0;
    for (int64_t bucket = 0; bucket < buckets; ++bucket) {
      const int64_t length = ptr[bucket + 1] - ptr[bucket];
      if (length > kMaxBucket) {
        sort_with_all_threads(out + ptr[bucket], length, rest);
      } else {
        largest = std::max(largest, length);
      }
    }
    Scratch<R> spares(*context_, worker_count(*context_, buckets) * largest);
    parallel_tasks(*context_, buckets, [&](int64_t bucket, int worker) {
      const int64_t length = ptr[bucket + 1] - ptr[bucket];
      if (length <= kMaxBucket)
        sort_in_cache(out + ptr[bucket], spares.data() + worker * largest, length, rest);
    });
  }

  std::vector<int64_t> distribute(R* out, int64_t size, int shift, int bits, Fill fill) {
    const size_t mask = (size_t{1} << bits) - 1;
    const auto for_each_record = [&](int64_t begin, int64_t end, const auto& visit) {
      std::array<R, kFillBlock> block;  // NOLINT(*-member-init): filled as far as it is read
      for (; begin < end; begin += kFillBlock) {
        const int64_t count = std::min(kFillBlock, end - begin);
        fill(begin, begin + count, block.data());
        for (int64_t at = 0; at < count; ++at) visit(block[at]);
      }
    };
    std::vector<int64_t> ptr(mask + 2);
    counting_sort<int64_t>(
        *context_, size, static_cast<int64_t>(mask) + 1, ptr.data(),
        [&](int64_t begin, int64_t end, int64_t* counts) {
          for_each_record(begin, end,
                          [=](const R& record) { ++counts[digit(record, shift, mask)]; });
        },
        [&](int64_t begin, int64_t end, int64_t* cursors) {
          for_each_record(begin, end, [=](const R& record) {
            R* slot = out + confined(cursors[digit(record, shift, mask)]++, size);
            *slot = record;
            __builtin_prefetch(reinterpret_cast<const char*>(slot) + 64, 1);
          });
        });
    return ptr;
  }

  /// For a bucket that popular keys have overfilled.
  void sort_with_all_threads(R* records, int64_t size, int bits) {
    Scratch<R> copy(*context_, size);
    parallel_ranges(*context_, size, kGrain, [&](int64_t begin, int64_t end) {
      std::copy(records + begin, records + end, copy.data() + begin);
    });
    sort(records, size, bits, [&](int64_t begin, int64_t end, R* out) {
      std::copy(copy.data() + begin, copy.data() + end, out);
    });
  }

  static void sort_in_cache(R* records, R* spare, int64_t size, int bits) {
    if (bits == 0) return;
    if (size <= 32) return insertion_sort(records, size);
    const int64_t passes = ceil_div(bits, std::min(kDigitBits, bit_width(size)));
    const auto digit_bits = static_cast<int>(ceil_div(bits, passes));
    const size_t mask = (size_t{1} << digit_bits) - 1;
    std::array<uint32_t, size_t{1} << kDigitBits> cursors;  // NOLINT(*-member-init)
    R* from = records;
    R* to = spare;
    for (int shift = 0; shift < bits; shift += digit_bits) {
      std::fill_n(cursors.begin(), mask + 1, 0);
      for (int64_t at = 0; at < size; ++at) ++cursors[digit(from[at], shift, mask)];
      if (cursors[digit(from[0], shift, mask)] == size) continue;
      uint32_t total = 0;
      for (size_t bucket = 0; bucket <= mask; ++bucket)
        total += std::exchange(cursors[bucket], total);
      for (int64_t at = 0; at < size; ++at) to[cursors[digit(from[at], shift, mask)]++] = from[at];
      std::swap(from, to);
    }
    if (from != records) std::copy_n(from, size, records);
  }

  static void insertion_sort(R* records, int64_t size) {
    for (int64_t next = 1; next < size; ++next) {
      const R record = records[next];
      int64_t at = next;
      for (; at > 0 && records[at - 1].key > record.key; --at) records[at] = records[at - 1];
      records[at] = record;
    }
  }

  Context* context_;
  int64_t size_;
  Scratch<R> records_;
};

}  // namespace sparsel::cpu
