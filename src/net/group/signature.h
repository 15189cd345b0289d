// What a rank tells each peer at the start of a collective, so that a mismatch is an error.
#pragma once

#include <cstdint>
#include <string>

#include "net/group/type_name.h"

namespace sparsel::net {

enum class Collective : uint8_t {
  kBarrier,
  kBroadcast,
  kAllToAll,
  kAllGather,
  kGather,
  kScatter,
  kAllReduce,
  kReduce,
  kReduceScatter,
};

struct Signature {
  static constexpr int kNone = -1;

  Collective collective = Collective::kBarrier;
  int8_t reduction = kNone;
  int16_t root = kNone;
  uint32_t number = 0;  ///< Of this call among the rank's collectives, with those that it refused.
  TypeName type;
  /// The sizes that concern this pair. Where a call has one size, both are that.
  uint64_t bytes_given = 0;
  uint64_t bytes_expected = 0;
};

inline bool agree(const Signature& a, const Signature& b) {
  return a.number == b.number && a.collective == b.collective && a.reduction == b.reduction &&
         a.root == b.root && a.type == b.type && a.bytes_given == b.bytes_expected &&
         a.bytes_expected == b.bytes_given;
}

std::string_view name_of(Collective collective);

std::string disagreement(int rank, const Signature& ours, int peer, const Signature& theirs);

}  // namespace sparsel::net
