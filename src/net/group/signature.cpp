#include "net/group/signature.h"

#include "net/group/reduce.h"
#include "net/support/error.h"

namespace sparsel::net {
namespace {

std::string describe(int rank, const Signature& call) {
  std::string details;
  const auto add = [&](const auto&... parts) {
    details += text(details.empty() ? "" : ", ", parts...);
  };
  if (call.reduction != Signature::kNone) add(name_of(static_cast<Reduction>(call.reduction)));
  if (!call.type.view().empty()) add(call.type.view());
  if (call.bytes_given != call.bytes_expected) {
    add("giving ", call.bytes_given, " bytes and expecting ", call.bytes_expected);
  } else if (call.collective != Collective::kBarrier) {
    add(call.bytes_given, " bytes");
  }
  if (call.root != Signature::kNone) add("root ", call.root);
  return text("rank ", rank, " calls ", name_of(call.collective), "(", details, ")");
}

}  // namespace

std::string_view name_of(Collective collective) {
  constexpr std::array kNames{"barrier", "broadcast",  "all_to_all", "all_gather",    "gather",
                              "scatter", "all_reduce", "reduce",     "reduce_scatter"};
  const auto index = static_cast<size_t>(collective);
  return index < kNames.size() ? kNames[index] : "something unknown";
}

std::string disagreement(int rank, const Signature& ours, int peer, const Signature& theirs) {
  std::string calls =
      text("ranks disagree: ", describe(rank, ours), ", but ", describe(peer, theirs));
  if (ours.number == theirs.number) return calls;
  return text(calls, "; these are their collectives number ", ours.number, " and ", theirs.number,
              ", as rank ", ours.number > theirs.number ? rank : peer,
              " went on after a call that was refused");
}

}  // namespace sparsel::net
