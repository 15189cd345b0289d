// The part of libibverbs that we use, so that building needs neither the library nor its header.
// tests/net/verbs_layout.cpp checks each size, offset and value against the real header.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace sparsel::net::verbs {

constexpr int kLocalWrite = 1, kRemoteWrite = 2, kRemoteRead = 4;
constexpr uint32_t kPortActive = 4;
constexpr uint32_t kGidRoceV2 = 2;
constexpr uint32_t kReliableConnection = 2;
constexpr uint32_t kInit = 1, kReadyToReceive = 2, kReadyToSend = 3;
constexpr uint32_t kWrite = 0, kWriteWithImmediate = 1, kRead = 4;
constexpr uint32_t kFenced = 1, kSignaled = 2;
constexpr uint32_t kSuccess = 0;

/// The attributes that a call of modify_qp sets.
namespace attribute {
constexpr int kState = 1 << 0, kAccess = 1 << 3, kPartition = 1 << 4, kPort = 1 << 5;
constexpr int kPath = 1 << 7, kMtu = 1 << 8, kTimeout = 1 << 9, kRetries = 1 << 10;
constexpr int kNotReadyRetries = 1 << 11, kReceiveSequence = 1 << 12, kReadsAsked = 1 << 13;
constexpr int kNotReadyPause = 1 << 15, kSendSequence = 1 << 16, kReadsServed = 1 << 17;
constexpr int kDestination = 1 << 20;
}  // namespace attribute

struct Device;
struct ProtectionDomain;
struct Context;

struct alignas(8) Gid {
  std::array<uint8_t, 16> raw;
};

struct GidEntry {
  Gid gid;
  uint32_t gid_index, port_num, gid_type, ndev_ifindex;
};

struct PortAttributes {
  uint32_t state, max_mtu, active_mtu;
  int gid_tbl_len;
  uint32_t port_cap_flags, max_msg_sz;
  std::array<uint32_t, 16> rest;  ///< With room for what later versions add.
};

struct Segment {
  uint64_t addr;
  uint32_t length, lkey;
};

struct SendRequest {
  uint64_t wr_id;
  SendRequest* next;
  Segment* sg_list;
  int num_sge;
  uint32_t opcode, send_flags, imm_data;
  uint64_t remote_addr;
  uint32_t rkey;
  std::array<uint32_t, 19> rest;
};

struct ReceiveRequest {
  uint64_t wr_id;
  ReceiveRequest* next;
  Segment* sg_list;
  int num_sge;
};

struct Completion {
  uint64_t wr_id;
  uint32_t status, opcode, vendor_err, byte_len, imm_data;
  std::array<uint32_t, 5> rest;
};

// The library allocates these five, so we declare them only as far as we read them.

struct MemoryRegion {
  std::array<void*, 4> before;
  uint32_t handle, lkey, rkey;
};

struct CompletionChannel {
  Context* context;
  int fd;
};

struct CompletionQueue {
  Context* context;
};

struct QueuePair {
  Context* context;
  std::array<void*, 5> before;
  uint32_t handle, qp_num;
};

/// The fast calls are not exported: they are the provider's, through this table.
struct Context {
  std::array<void*, 12> before;
  int (*poll_cq)(CompletionQueue*, int, Completion*);
  int (*req_notify_cq)(CompletionQueue*, int);
  std::array<void*, 12> between;
  int (*post_send)(QueuePair*, SendRequest*, SendRequest**);
  int (*post_recv)(QueuePair*, ReceiveRequest*, ReceiveRequest**);
};

struct Capacities {
  uint32_t max_send_wr, max_recv_wr, max_send_sge, max_recv_sge, max_inline_data;
};

struct QueuePairOptions {
  void* qp_context;
  CompletionQueue *send_cq, *recv_cq;
  void* srq;
  Capacities cap;
  uint32_t qp_type;
  int sq_sig_all;
};

struct GlobalRoute {
  Gid dgid;
  uint32_t flow_label;
  uint8_t sgid_index, hop_limit, traffic_class;
};

struct Path {
  GlobalRoute grh;
  uint16_t dlid;
  uint8_t sl, src_path_bits, static_rate, is_global, port_num;
};

struct QueuePairAttributes {
  uint32_t qp_state, cur_qp_state, path_mtu, path_mig_state, qkey, rq_psn, sq_psn, dest_qp_num;
  uint32_t qp_access_flags;
  Capacities cap;
  Path ah_attr, alt_ah_attr;
  uint16_t pkey_index, alt_pkey_index;
  uint8_t en_sqd_async_notify, sq_draining, max_rd_atomic, max_dest_rd_atomic, min_rnr_timer;
  uint8_t port_num, timeout, retry_cnt, rnr_retry, alt_port_num, alt_timeout;
  uint32_t rate_limit;
};

/// The exported functions, without their prefix `ibv_`.
struct Library {
  Device** (*get_device_list)(int*);
  void (*free_device_list)(Device**);
  Context* (*open_device)(Device*);
  int (*close_device)(Context*);
  ssize_t (*query_gid_table)(Context*, GidEntry*, size_t, uint32_t, size_t);
  int (*query_port)(Context*, uint8_t, PortAttributes*);
  ProtectionDomain* (*alloc_pd)(Context*);
  int (*dealloc_pd)(ProtectionDomain*);
  MemoryRegion* (*reg_mr)(ProtectionDomain*, void*, size_t, int);
  int (*dereg_mr)(MemoryRegion*);
  CompletionChannel* (*create_comp_channel)(Context*);
  int (*destroy_comp_channel)(CompletionChannel*);
  CompletionQueue* (*create_cq)(Context*, int, void*, CompletionChannel*, int);
  int (*destroy_cq)(CompletionQueue*);
  int (*get_cq_event)(CompletionChannel*, CompletionQueue**, void**);
  void (*ack_cq_events)(CompletionQueue*, unsigned);
  QueuePair* (*create_qp)(ProtectionDomain*, QueuePairOptions*);
  int (*modify_qp)(QueuePair*, QueuePairAttributes*, int);
  int (*destroy_qp)(QueuePair*);
};

/// Opens libibverbs at the first call. Throws if it is missing.
const Library& library();

}  // namespace sparsel::net::verbs
