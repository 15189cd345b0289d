#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "cpu/backend.h"
#include "cpu/parallel.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kPairBytes = 16;

/// Multiplies two words, each disguised by a key that depends on their place, and folds the
/// product. The hashes of all pairs are added, so any split of the work gives the same total.
uint64_t hash_pairs(const char* bytes, int64_t first_pair, int64_t pairs) {
  constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;     // The fractions of the golden ratio,
  constexpr uint64_t kRootThree = 0xBB67AE8584CAA73B;  // and of the square root of 3.
  uint64_t low_key = (first_pair + 1) * kGolden;
  uint64_t high_key = (first_pair + 1) * kRootThree;
  uint64_t total = 0;
  for (int64_t pair = 0; pair < pairs; ++pair, low_key += kGolden, high_key += kRootThree) {
    uint64_t low = 0;
    uint64_t high = 0;
    std::memcpy(&low, bytes + pair * kPairBytes, sizeof low);
    std::memcpy(&high, bytes + pair * kPairBytes + sizeof low, sizeof high);
    const __uint128_t product = static_cast<__uint128_t>(low ^ low_key) * (high ^ high_key);
    total += static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }
  return total;
}

}  // namespace

uint64_t fingerprint(Context& context, const View& indices) {
  const char* bytes = indices.data<char>();
  const int64_t size = indices.size() * size_of(indices.dtype());
  const int64_t pairs = size / kPairBytes;
  std::array<char, kPairBytes> tail{};
  std::copy(bytes + pairs * kPairBytes, bytes + size, tail.begin());
  std::atomic<uint64_t> total = size + hash_pairs(tail.data(), pairs, 1);
  parallel_ranges(context, pairs, 2 * kGrain, [&](int64_t begin, int64_t end) {
    total += hash_pairs(bytes + begin * kPairBytes, begin, end - begin);
  });
  return total;
}

const Provides<sparsel::fingerprint, fingerprint> kFingerprint;

}  // namespace sparsel::cpu
