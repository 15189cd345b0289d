// The part of UMDK's liburma that we use, as of its releases 25.12 and 26.06, so that building
// needs neither the library nor its header. What we leave zero is named `unused`.
#pragma once

#include <array>
#include <cstdint>

namespace sparsel::net::urma {

constexpr int kAlreadyStarted = 17;
constexpr uint32_t kUbDevice = 0;
constexpr uint32_t kReliableToAnyPeer = 1;
constexpr uint32_t kPlainToken = 1;
constexpr uint32_t kSuspendOnError = 2, kMultiPath = 0x800;
constexpr uint32_t kSharedReceiveQueue = 1;
constexpr uint32_t kJettyTarget = 1;
constexpr uint32_t kSetsState = 2, kErrorState = 3;
constexpr uint32_t kReadable = 0x40, kWritable = 0x80;
constexpr uint32_t kImportToRead = 4, kImportToWrite = 8;
constexpr uint32_t kWrite = 0, kWriteWithImmediate = 1, kRead = 0x10;
constexpr uint32_t kRelaxed = 1, kStrong = 2, kCompletesInOrder = 4, kFenced = 8, kSignalled = 0x20;
constexpr uint8_t kIsReceive = 1;
constexpr uint32_t kSuccess = 0, kFlushDone = 13;
constexpr int kMostPerPoll = 16;

/// A kind of transport between two EIDs. Three structures number it in three ways.
struct PathKind {
  const char* name;
  uint32_t type, query_flag, priority_bit;
};
constexpr PathKind kReliablePath{"RTP", 0, 2, 1};
constexpr PathKind kCompactPath{"CTP", 1, 1, 2};

using Eid = std::array<uint8_t, 16>;

struct Context;
struct CompletionQueue;
struct ReceiveQueue;
struct TargetJetty;

struct JettyId {
  Eid eid;
  uint32_t address_space, number;
};

// The library allocates these four, so we declare them only as far as we read them.

struct Device {
  std::array<char, 64> name;
  std::array<char, 4096> path;
  uint32_t type;
};

struct EventChannel {
  Context* context;
  int descriptor;
};

struct Jetty {
  Context* context;
  JettyId id;
};

struct Segment {
  std::array<uint64_t, 6> description;  ///< What a peer imports.
};

struct EidEntry {
  Eid eid;
  uint64_t index : 32;
};

struct DeviceAttributes {
  struct Priority {
    uint32_t service_level, path_bits;
  };

  std::array<uint32_t, 11> before;
  uint32_t completion_depth, send_depth, receive_depth;
  std::array<uint32_t, 4> lists;
  uint64_t message_bytes;
  uint32_t read_bytes, write_bytes;
  std::array<uint32_t, 8> atomics;
  uint16_t modes;
  std::array<uint16_t, 33> between;
  std::array<Priority, 16> priorities;  ///< Only if `since_26_06` was written.
  std::array<uint32_t, 13> after;
  std::array<uint32_t, 32> since_26_06;
  std::array<uint32_t, 900> room_to_grow;
};

struct CompletionQueueOptions {
  uint32_t depth;
  std::array<uint32_t, 3> unused;
  EventChannel* events;
  uint64_t tag;
};

struct ReceiveQueueOptions {
  uint32_t id, depth, flags, mode;
  uint8_t list_length, pause_when_not_ready;
  CompletionQueue* completions;
  uint32_t token;
  uint64_t tag;
};

struct SendQueueOptions {
  uint32_t depth, flags, mode;
  uint8_t priority, list_length, remote_list_length;
  uint32_t inline_bytes;
  uint8_t retries_when_not_ready, timeout;
  CompletionQueue* completions;
  uint64_t tag;
};

struct JettyOptions {
  uint32_t id, flags;
  SendQueueOptions sends;
  ReceiveQueue* receives;
  CompletionQueue* completions;
  std::array<uint64_t, 2> unused;
};

struct JettyChange {
  uint32_t mask, threshold, state;
};

struct alignas(8) PathQuery {
  uint32_t flags, mode;
  Eid local, peer;
};

struct ActivePath {
  uint64_t handle, peer_handle, tag;
  uint32_t first_sent, first_received;
  uint64_t unused;
};

struct alignas(8) RemoteJetty {
  JettyId id;
  uint32_t mode, policy, type, flags, path_type;
};

struct SegmentOptions {
  uint64_t address, bytes;
  void* token_id;
  uint32_t token, flags;
  std::array<uint64_t, 2> unused;
};

struct Range {
  uint64_t address;
  uint32_t bytes;
  Segment* segment;
  void* unused;
};

struct Ranges {
  Range* first;
  uint32_t count;
};

struct SendRequest {
  uint32_t opcode, flags;
  TargetJetty* target;
  uint64_t tag;
  Ranges source, destination;
  uint8_t hint;
  uint64_t immediate;
  SendRequest* next;
};

struct ReceiveRequest {
  Ranges destination;
  uint64_t tag;
  ReceiveRequest* next;
};

struct Completion {
  uint32_t status;
  uint64_t tag;
  uint32_t opcode;
  uint8_t flags;
  uint32_t bytes, local_id;
  JettyId sender;
  uint64_t immediate;
  std::array<uint64_t, 2> rest;
};

/// The exported functions, without their prefix `urma_`.
struct Library {
  Device** (*get_device_list)(int*);
  void (*free_device_list)(Device**);
  EidEntry* (*get_eid_list)(Device*, uint32_t*);
  void (*free_eid_list)(EidEntry*);
  int (*query_device)(Device*, DeviceAttributes*);
  Context* (*create_context)(Device*, uint32_t);
  int (*delete_context)(Context*);
  EventChannel* (*create_jfce)(Context*);
  int (*delete_jfce)(EventChannel*);
  CompletionQueue* (*create_jfc)(Context*, CompletionQueueOptions*);
  int (*delete_jfc)(CompletionQueue*);
  ReceiveQueue* (*create_jfr)(Context*, ReceiveQueueOptions*);
  int (*delete_jfr)(ReceiveQueue*);
  Jetty* (*create_jetty)(Context*, JettyOptions*);
  int (*modify_jetty)(Jetty*, JettyChange*);
  int (*delete_jetty)(Jetty*);
  int (*get_tp_list)(Context*, PathQuery*, uint32_t*, uint64_t*);
  TargetJetty* (*import_jetty)(Context*, RemoteJetty*, uint32_t*);
  TargetJetty* (*import_jetty_ex)(Context*, RemoteJetty*, uint32_t*, ActivePath*);
  int (*unimport_jetty)(TargetJetty*);
  Segment* (*register_seg)(Context*, SegmentOptions*);
  int (*unregister_seg)(Segment*);
  Segment* (*import_seg)(Context*, Segment*, uint32_t*, uint64_t, uint32_t);
  int (*unimport_seg)(Segment*);
  int (*post_jetty_send_wr)(Jetty*, SendRequest*, SendRequest**);
  int (*post_jetty_recv_wr)(Jetty*, ReceiveRequest*, ReceiveRequest**);
  int (*poll_jfc)(CompletionQueue*, int, Completion*);
  int (*rearm_jfc)(CompletionQueue*, bool);
  int (*wait_jfc)(EventChannel*, uint32_t, int, CompletionQueue**);
  void (*ack_jfc)(CompletionQueue**, uint32_t*, uint32_t);
};

/// Opens and starts liburma at the first call. Throws if it is missing, too old or has no driver.
const Library& library();

}  // namespace sparsel::net::urma
