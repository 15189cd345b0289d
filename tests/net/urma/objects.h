// A strict stand-in for liburma, for tests. It aborts on whatever the real one forbids, so a test
// that passes has broken none of the rules. It works between the processes of one network
// namespace.
//
// URMA_STAND_IN lists what else it does, separated by commas:
//   small         has shallow queues and short messages, and writes IPv4 EIDs as HCOMM does
//   bonded        is a bonded device
//   25.12         has that release's shorter device attributes
//   only-ctp      has no priority for RTP
//   no-driver     fails to start
//   no-memory     refuses to register more than a page
//   small-mtu     loses requests of more than 1,500 bytes
//   dead          completes every request with status 9
//   leaks         aborts if anything is left at exit
//   plant-order, plant-fence, plant-token, plant-queue-token
//                 spoils the caller's arguments, as a plugin with that fault would
#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <thread>

#include "abi.h"

namespace stand_in {

bool has(std::string_view option);
void demand(bool condition, const char* rule);

struct Limits {
  uint32_t jfc_depth, jfs_depth, jfr_depth, read_size, write_size;
};
Limits limits();
constexpr uint8_t kRtpPriority = 5, kCtpPriority = 9;

struct Context;
struct Jetty;

struct Jfce {
  Context* context;
  int fd;
  std::deque<Jfc*> events;
};

struct Jfc {
  struct Entry {
    Cr record;
    Jetty* sender;
    uint64_t frees_up_to;  ///< A send queue's places are free only once this is polled.
  };

  void push(const Entry& entry, bool is_solicited);

  Context* context;
  JfcCfg cfg;
  std::deque<Entry> entries;
  uint32_t promised = 0;  ///< To its queues.
  uint32_t unacknowledged = 0;
  bool is_armed = false;
  bool wants_solicited = false;
};

struct Jfr {
  Context* context;
  JfrCfg cfg;
  std::deque<uint64_t> posted;
};

struct TargetSeg {
  Seg seg;
  Context* context;
  uint32_t token;
  uint32_t flag;
  bool is_imported;
};

struct TargetJetty {
  Context* context;
  Rjetty remote;
  uint32_t token;
  ActiveTpCfg tp;
};

/// A request as it travels, followed by a write's data.
struct Packet {
  uint32_t opcode, flag;
  JettyId from, to;
  uint32_t jetty_token, token_id, token, len;
  uint64_t addr, immediate;
  ActiveTpCfg tp;
};

struct Request {
  Packet packet;
  Sge local;
  const TargetSeg* remote;
  const TargetJetty* target;
  uint64_t user_ctx, sequence;
  bool is_placed = false;
};

struct JettyHead {
  Context* context;
  JettyId id;
};
static_assert(offsetof(JettyHead, id) == 8);

struct Jetty : JettyHead {
  /// The body of `engine`, which carries out requests in any order that their flags allow.
  void run();
  void complete(const Request& request, uint32_t status);
  void report(uint32_t status);

  JettyCfg cfg;
  std::list<Request> pending;
  uint64_t posted = 0, freed = 0;
  bool is_suspended = false, is_in_error = false, is_flushed = false;
  int socket = -1;
  std::condition_variable has_work;
  std::thread engine;
};

struct Context {
  /// Starts and stops the threads that serve peers' requests.
  void listen();
  void hang_up();

  Eid eid;
  uint32_t uasid;
  int listener = -1;
  std::thread server;
};

/// Everything that lives. One lock guards all of it.
struct World {
  std::mutex mutex;
  std::set<Context*> contexts;
  std::set<Jfce*> jfces;
  std::set<Jfc*> jfcs;
  std::set<Jfr*> jfrs;
  std::set<Jetty*> jetties;
  std::set<TargetSeg*> segs;
  std::set<TargetJetty*> targets;
  std::map<uint64_t, GetTpCfg> tps;
  std::set<uint32_t> tokens;
  int lists = 0;
  uint32_t next_id = 1;
};
World& world();

}  // namespace stand_in
