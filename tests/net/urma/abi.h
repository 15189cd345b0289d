// liburma's structures, declared apart from the plugin's so that the two cannot share a mistake.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace stand_in {

using Eid = std::array<uint8_t, 16>;
struct Jfc;
struct Jfce;
struct Jfr;
struct TargetJetty;
struct TargetSeg;

struct alignas(8) Device {
  std::array<char, 64> name;
  std::array<char, 4096> path;
  uint32_t type;
};
static_assert(offsetof(Device, type) == 4160);

struct alignas(8) EidInfo {
  Eid eid;
  uint32_t eid_index;
};
static_assert(sizeof(EidInfo) == 24 && offsetof(EidInfo, eid_index) == 16);

struct alignas(8) JettyId {
  Eid eid;
  uint32_t uasid, id;
};
static_assert(sizeof(JettyId) == 24 && offsetof(JettyId, uasid) == 16 &&
              offsetof(JettyId, id) == 20);

/// It is written by offset, since most of it is of no interest.
namespace device_attr {
constexpr size_t kSize = 496, kSizeIn2512 = 368;
constexpr size_t kJfcDepth = 44, kJfsDepth = 48, kJfrDepth = 52, kJfsSge = 60, kJfsRsge = 64;
constexpr size_t kJfrSge = 68, kMsgSize = 72, kReadSize = 80, kWriteSize = 84, kTransMode = 120;
constexpr size_t kPriorityInfo = 188;
}  // namespace device_attr

struct JfcCfg {
  uint32_t depth, flag, ceqn;
  Jfce* jfce;
  uint64_t user_ctx;
};
static_assert(sizeof(JfcCfg) == 32 && offsetof(JfcCfg, flag) == 4 && offsetof(JfcCfg, ceqn) == 8 &&
              offsetof(JfcCfg, jfce) == 16 && offsetof(JfcCfg, user_ctx) == 24);

struct JfrCfg {
  uint32_t id, depth, flag, trans_mode;
  uint8_t max_sge, min_rnr_timer;
  Jfc* jfc;
  uint32_t token_value;
  uint64_t user_ctx;
};
static_assert(sizeof(JfrCfg) == 48 && offsetof(JfrCfg, depth) == 4 && offsetof(JfrCfg, flag) == 8 &&
              offsetof(JfrCfg, trans_mode) == 12 && offsetof(JfrCfg, max_sge) == 16 &&
              offsetof(JfrCfg, min_rnr_timer) == 17 && offsetof(JfrCfg, jfc) == 24 &&
              offsetof(JfrCfg, token_value) == 32 && offsetof(JfrCfg, user_ctx) == 40);

struct JfsCfg {
  uint32_t depth, flag, trans_mode;
  uint8_t priority, max_sge, max_rsge;
  uint32_t max_inline_data;
  uint8_t rnr_retry, err_timeout;
  Jfc* jfc;
  uint64_t user_ctx;
};
static_assert(sizeof(JfsCfg) == 40 && offsetof(JfsCfg, flag) == 4 &&
              offsetof(JfsCfg, trans_mode) == 8 && offsetof(JfsCfg, priority) == 12 &&
              offsetof(JfsCfg, max_sge) == 13 && offsetof(JfsCfg, max_rsge) == 14 &&
              offsetof(JfsCfg, max_inline_data) == 16 && offsetof(JfsCfg, rnr_retry) == 20 &&
              offsetof(JfsCfg, err_timeout) == 21 && offsetof(JfsCfg, jfc) == 24 &&
              offsetof(JfsCfg, user_ctx) == 32);

struct JettyCfg {
  uint32_t id, flag;
  JfsCfg jfs_cfg;
  Jfr* jfr;
  Jfc* jfc;
  void* jetty_grp;
  uint64_t user_ctx;
};
static_assert(sizeof(JettyCfg) == 80 && offsetof(JettyCfg, flag) == 4 &&
              offsetof(JettyCfg, jfs_cfg) == 8 && offsetof(JettyCfg, jfr) == 48 &&
              offsetof(JettyCfg, jfc) == 56 && offsetof(JettyCfg, jetty_grp) == 64 &&
              offsetof(JettyCfg, user_ctx) == 72);

struct JettyAttr {
  uint32_t mask, rx_threshold, state;
};
static_assert(sizeof(JettyAttr) == 12 && offsetof(JettyAttr, state) == 8);

struct GetTpCfg {
  uint32_t flag, trans_mode;
  Eid local_eid, peer_eid;
};
static_assert(sizeof(GetTpCfg) == 40 && offsetof(GetTpCfg, trans_mode) == 4 &&
              offsetof(GetTpCfg, local_eid) == 8 && offsetof(GetTpCfg, peer_eid) == 24);

struct ActiveTpCfg {
  uint64_t tp_handle, peer_tp_handle, tag;
  uint32_t tx_psn, rx_psn;
  uint64_t reserved;
};
static_assert(sizeof(ActiveTpCfg) == 40 && offsetof(ActiveTpCfg, peer_tp_handle) == 8 &&
              offsetof(ActiveTpCfg, tag) == 16 && offsetof(ActiveTpCfg, tx_psn) == 24 &&
              offsetof(ActiveTpCfg, rx_psn) == 28);

struct Rjetty {
  JettyId jetty_id;
  uint32_t trans_mode, policy, type, flag, tp_type;
};
static_assert(sizeof(Rjetty) == 48 && offsetof(Rjetty, trans_mode) == 24 &&
              offsetof(Rjetty, policy) == 28 && offsetof(Rjetty, type) == 32 &&
              offsetof(Rjetty, flag) == 36 && offsetof(Rjetty, tp_type) == 40);

struct SegCfg {
  uint64_t va, len;
  void* token_id;
  uint32_t token_value, flag;
  uint64_t user_ctx, iova;
};
static_assert(sizeof(SegCfg) == 48 && offsetof(SegCfg, len) == 8 &&
              offsetof(SegCfg, token_id) == 16 && offsetof(SegCfg, token_value) == 24 &&
              offsetof(SegCfg, flag) == 28 && offsetof(SegCfg, user_ctx) == 32 &&
              offsetof(SegCfg, iova) == 40);

struct Seg {
  Eid eid;
  uint32_t uasid;
  [[gnu::packed]] uint64_t va;
  uint64_t len;
  uint32_t attr, token_id;
};
static_assert(sizeof(Seg) == 48 && offsetof(Seg, uasid) == 16 && offsetof(Seg, va) == 20 &&
              offsetof(Seg, len) == 32 && offsetof(Seg, attr) == 40 &&
              offsetof(Seg, token_id) == 44);

struct Sge {
  uint64_t addr;
  uint32_t len;
  TargetSeg* tseg;
  void* user_tseg;
};
static_assert(sizeof(Sge) == 32 && offsetof(Sge, len) == 8 && offsetof(Sge, tseg) == 16 &&
              offsetof(Sge, user_tseg) == 24);

struct Sg {
  Sge* sge;
  uint32_t num_sge;
};
static_assert(sizeof(Sg) == 16 && offsetof(Sg, num_sge) == 8);

struct JfsWr {
  uint32_t opcode, flag;
  TargetJetty* tjetty;
  uint64_t user_ctx;
  Sg src, dst;
  uint8_t target_hint;
  uint64_t notify_data;
  JfsWr* next;
};
static_assert(sizeof(JfsWr) == 80 && offsetof(JfsWr, flag) == 4 && offsetof(JfsWr, tjetty) == 8 &&
              offsetof(JfsWr, user_ctx) == 16 && offsetof(JfsWr, src) == 24 &&
              offsetof(JfsWr, dst) == 40 && offsetof(JfsWr, target_hint) == 56 &&
              offsetof(JfsWr, notify_data) == 64 && offsetof(JfsWr, next) == 72);

struct JfrWr {
  Sg src;
  uint64_t user_ctx;
  JfrWr* next;
};
static_assert(sizeof(JfrWr) == 32 && offsetof(JfrWr, user_ctx) == 16 &&
              offsetof(JfrWr, next) == 24);

struct Cr {
  uint32_t status;
  uint64_t user_ctx;
  uint32_t opcode;
  uint8_t flag;
  uint32_t completion_len, local_id;
  JettyId remote_id;
  uint64_t imm_data;
  uint32_t tpn;
  uint64_t user_data;
};
static_assert(sizeof(Cr) == 80 && offsetof(Cr, user_ctx) == 8 && offsetof(Cr, opcode) == 16 &&
              offsetof(Cr, flag) == 20 && offsetof(Cr, completion_len) == 24 &&
              offsetof(Cr, local_id) == 28 && offsetof(Cr, remote_id) == 32 &&
              offsetof(Cr, imm_data) == 56 && offsetof(Cr, tpn) == 64 &&
              offsetof(Cr, user_data) == 72);

constexpr uint32_t kRm = 1, kRtp = 0, kCtp = 1, kTokenPlain = 1;
constexpr uint32_t kErrorSuspend = 2, kMultiPath = 0x800, kShareJfr = 1;
constexpr uint32_t kSegRead = 0x40, kSegWrite = 0x80, kImportRead = 4, kImportWrite = 8;
constexpr uint32_t kOpWrite = 0, kOpWriteImm = 1, kOpRead = 0x10;
constexpr uint32_t kRelax = 1, kStrong = 2, kCompOrder = 4, kFence = 8, kSolicited = 0x10;
constexpr uint32_t kSignalled = 0x20;
constexpr uint32_t kOk = 0, kLocalAccess = 4, kRemoteAccess = 8, kAckTimeout = 9, kNotReady = 10;
constexpr uint32_t kFlushed = 11, kSuspended = 12, kFlushDone = 13;

}  // namespace stand_in
