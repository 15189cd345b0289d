// Posting to the stand-in's queues, and taking their completions.
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>

#include "objects.h"

namespace stand_in {

void Jfc::push(const Entry& entry, bool is_solicited) {
  entries.push_back(entry);
  demand(entries.size() <= cfg.depth + 1, "a JFC does not overflow");  // One more for status 12.
  if (!is_armed || (wants_solicited && !is_solicited)) return;
  is_armed = false;
  cfg.jfce->events.push_back(this);
  eventfd_write(cfg.jfce->fd, 1);
}

void Jetty::complete(const Request& request, uint32_t status) {
  if (status == kOk && (request.packet.flag & kSignalled) == 0) return;
  Cr record{};
  record.status = status;
  record.user_ctx = request.user_ctx;
  record.opcode = ~0U;  // It means something only in a receive.
  record.local_id = id.id;
  cfg.jfs_cfg.jfc->push({record, this, request.sequence + 1}, status != kOk);
}

void Jetty::report(uint32_t status) {
  Cr record{};
  record.status = status;
  record.user_ctx = ~uint64_t{0};
  cfg.jfs_cfg.jfc->push({record, this, 0}, true);
}

namespace {

const Sge& only_entry(const Sg& list, const Context* context, bool is_remote) {
  demand(list.num_sge == 1 && list.sge->len > 0, "a list has one entry, which is not empty");
  TargetSeg* seg = list.sge->tseg;
  demand(world().segs.contains(seg) && seg->context == context && seg->is_imported == is_remote &&
             list.sge->user_tseg == nullptr,
         "a range names a live segment of its own side");
  return *list.sge;
}

Request request_of(Jetty& jetty, const JfsWr& wr) {
  const bool is_read = wr.opcode == kOpRead;
  demand(is_read || wr.opcode == kOpWrite || wr.opcode == kOpWriteImm, "no such opcode");
  demand(wr.flag < 0x40 && (wr.flag & 3U) != 3, "no such flags");
  demand(world().targets.contains(wr.tjetty) && wr.tjetty->context == jetty.context,
         "every request names its target");
  const uint8_t priority = jetty.cfg.jfs_cfg.priority;
  demand(has("25.12") || has("bonded") ||
             priority == (wr.tjetty->remote.tp_type == kRtp ? kRtpPriority : kCtpPriority),
         "the priority is one of the TP's type");
  const Sge& local = only_entry(is_read ? wr.dst : wr.src, jetty.context, false);
  const Sge& remote = only_entry(is_read ? wr.src : wr.dst, jetty.context, true);
  demand(
      local.len == remote.len && local.len <= (is_read ? limits().read_size : limits().write_size),
      "a transfer's size is within the limit");
  demand((remote.tseg->flag & (is_read ? kImportRead : kImportWrite)) != 0,
         "the segment was imported for this access");
  demand(remote.tseg->seg.eid == wr.tjetty->remote.jetty_id.eid, "the segment is the target's");

  uint32_t flag = wr.flag;
  if (has("plant-order")) flag &= ~(kRelax | kStrong);
  if (has("plant-fence")) flag &= ~kFence;
  const uint64_t immediate = has("bonded") ? wr.notify_data & 0xFFFFFU : wr.notify_data;
  const Packet packet{wr.opcode,          flag,
                      jetty.id,           wr.tjetty->remote.jetty_id,
                      wr.tjetty->token,   remote.tseg->seg.token_id,
                      remote.tseg->token, local.len,
                      remote.addr,        immediate,
                      wr.tjetty->tp};
  return {packet, local, remote.tseg, wr.tjetty, wr.user_ctx, jetty.posted};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int urma_post_jetty_send_wr(Jetty* jetty, JfsWr* wr, JfsWr** bad) {
  const std::lock_guard lock(world().mutex);
  demand(bad != nullptr && world().jetties.contains(jetty) && !jetty->is_in_error,
         "a send needs a working jetty, and a place for the bad request");
  for (; wr != nullptr; wr = wr->next) {
    if (jetty->posted - jetty->freed == jetty->cfg.jfs_cfg.depth) return *bad = wr, ENOMEM;
    jetty->pending.push_back(request_of(*jetty, *wr));
    ++jetty->posted;
    jetty->has_work.notify_one();
  }
  return 0;
}

int urma_post_jetty_recv_wr(Jetty* jetty, JfrWr* wr, JfrWr** bad) {
  const std::lock_guard lock(world().mutex);
  demand(bad != nullptr && world().jetties.contains(jetty), "a receive needs a live jetty");
  Jfr& jfr = *jetty->cfg.jfr;
  for (; wr != nullptr; wr = wr->next) {
    if (jfr.posted.size() == jfr.cfg.depth) return *bad = wr, ENOMEM;
    only_entry(wr->src, jetty->context, false);
    jfr.posted.push_back(wr->user_ctx);
  }
  return 0;
}

int urma_poll_jfc(Jfc* jfc, int most, Cr* records) {
  const std::lock_guard lock(world().mutex);
  demand(most >= 1 && most <= 16 && world().jfcs.contains(jfc), "a poll takes at most 16");
  int count = 0;
  for (; count < most && !jfc->entries.empty(); jfc->entries.pop_front()) {
    const auto& [record, sender, frees_up_to] = jfc->entries.front();
    records[count++] = record;
    if (sender == nullptr) continue;
    sender->freed = std::max(sender->freed, frees_up_to);
    sender->is_flushed |= record.status == kFlushDone;
  }
  return count;
}

int urma_rearm_jfc(Jfc* jfc, bool solicited_only) {
  const std::lock_guard lock(world().mutex);
  jfc->is_armed = true;
  jfc->wants_solicited = solicited_only;
  return 0;
}

int urma_wait_jfc(Jfce* jfce, uint32_t most, int milliseconds, Jfc** jfcs) {
  const std::lock_guard lock(world().mutex);
  demand(most >= 1 && milliseconds == 0, "only a wait that does not block can be interrupted");
  eventfd_t one = 0;
  if (eventfd_read(jfce->fd, &one) != 0 || jfce->events.empty()) return 0;
  *jfcs = jfce->events.front();
  jfce->events.pop_front();
  ++(*jfcs)->unacknowledged;
  return 1;
}

void urma_ack_jfc(Jfc** jfcs, const uint32_t* events, uint32_t count) {
  const std::lock_guard lock(world().mutex);
  for (uint32_t i = 0; i < count; ++i) {
    demand(events[i] <= jfcs[i]->unacknowledged, "only events that came are acknowledged");
    jfcs[i]->unacknowledged -= events[i];
  }
}
}
#pragma GCC visibility pop

}  // namespace stand_in
