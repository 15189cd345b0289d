// What the stand-in's hardware does: a jetty's thread sends its requests over a Unix socket, and a
// thread of the target's context checks and serves them.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "objects.h"

namespace stand_in {
namespace {

using namespace std::chrono_literals;
using Lock = std::unique_lock<std::mutex>;

/// A socket that `attach`, which is bind or connect, has given the context's name.
int socket_for(uint32_t uasid, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{AF_UNIX, {}};
  ("urma-stand-in/" + std::to_string(uasid)).copy(address.sun_path + 1, 32);
  const int opened = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (attach(opened, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) return opened;
  close(opened);
  return -1;
}

bool put(int socket, const void* data, size_t bytes) {
  return bytes == 0 || send(socket, data, bytes, MSG_NOSIGNAL) == static_cast<ssize_t>(bytes);
}

bool get(int socket, void* data, size_t bytes) {
  return bytes == 0 || recv(socket, data, bytes, MSG_WAITALL) == static_cast<ssize_t>(bytes);
}

bool holds(const Seg& seg, uint64_t addr, uint64_t len) {
  return addr >= seg.va && len <= seg.len && addr - seg.va <= seg.len - len;
}

template <class T, class Test>
T* find(const std::set<T*>& objects, const Test& test) {
  const auto found =
      std::find_if(objects.begin(), objects.end(), [&](T* one) { return test(*one); });
  return found == objects.end() ? nullptr : *found;
}

uint32_t judge(const Context* context, const Packet& packet, const Jetty* jetty) {
  const auto mirrors = [&](const TargetJetty& back) {
    return back.context == context && back.remote.jetty_id.uasid == packet.from.uasid &&
           back.remote.jetty_id.id == packet.from.id &&
           back.tp.tp_handle == packet.tp.peer_tp_handle &&
           back.tp.peer_tp_handle == packet.tp.tp_handle && back.tp.rx_psn == packet.tp.tx_psn;
  };
  const auto opens = [&](const TargetSeg& seg) {
    return seg.context == context && !seg.is_imported && seg.seg.token_id == packet.token_id &&
           seg.token == packet.token && holds(seg.seg, packet.addr, packet.len);
  };
  if (jetty == nullptr || jetty->is_in_error || find(world().targets, mirrors) == nullptr) {
    return kAckTimeout;
  }
  if (packet.jetty_token != jetty->cfg.jfr->cfg.token_value ||
      find(world().segs, opens) == nullptr) {
    return kRemoteAccess;
  }
  return packet.opcode == kOpWriteImm && jetty->cfg.jfr->posted.empty() ? kNotReady : kOk;
}

void notify(Jetty& jetty, const Packet& packet) {
  Jfr& jfr = *jetty.cfg.jfr;
  const Cr record{kOk,         jfr.posted.front(), 3, 1, packet.len, jetty.id.id,
                  packet.from, packet.immediate,   0, 0};
  jfr.posted.pop_front();
  jfr.cfg.jfc->push({record, nullptr, 0}, (packet.flag & kSolicited) != 0);
}

void serve(const Context* context, int socket) {
  Packet packet{};
  std::vector<std::byte> data;
  while (get(socket, &packet, sizeof packet)) {
    const bool is_read = packet.opcode == kOpRead;
    data.resize(packet.len);
    if (!is_read && !get(socket, data.data(), data.size())) return;
    Lock lock(world().mutex);
    Jetty* jetty = find(world().jetties, [&](const Jetty& one) {
      return one.context == context && one.id.id == packet.to.id && one.id.eid == packet.to.eid;
    });
    const uint32_t status = judge(context, packet, jetty);
    auto* memory = reinterpret_cast<std::byte*>(packet.addr);
    if (status == kOk)
      std::copy_n(is_read ? memory : data.data(), data.size(), is_read ? data.data() : memory);
    put(socket, &status, sizeof status);
    if (status == kOk && packet.opcode == kOpWriteImm) notify(*jetty, packet);
    lock.unlock();
    if (status == kOk && is_read) put(socket, data.data(), data.size());
  }
}

/// Only a fence waits for reads: a strong request merely follows their start.
Request* choose(std::list<Request>& pending, std::mt19937& random) {
  std::vector<Request*> allowed;
  bool follows_ordered = false;
  bool follows_read = false;
  for (Request& request : pending) {
    if (request.is_placed) continue;
    const uint32_t flag = request.packet.flag;
    if (!((flag & kStrong) != 0 && follows_ordered) && !((flag & kFence) != 0 && follows_read)) {
      allowed.push_back(&request);
    }
    const bool is_read = request.packet.opcode == kOpRead;
    follows_ordered |= (flag & (kRelax | kStrong)) != 0 && !is_read;
    follows_read |= is_read;
  }
  for (Request* request : allowed) {
    if (request->packet.opcode == kOpWriteImm) return request;  // The worst that may happen.
  }
  return random() % 2 == 0 ? allowed.back() : allowed[random() % allowed.size()];
}

uint32_t carry_out(Jetty& jetty, const Request& request, Lock& lock) {
  const Packet& packet = request.packet;
  const bool is_read = packet.opcode == kOpRead;
  const auto is_registered = [&] {
    return world().segs.contains(request.local.tseg) &&
           holds(request.local.tseg->seg, request.local.addr, packet.len);
  };
  if (!is_registered()) return kLocalAccess;
  if (has("small-mtu") && packet.len > 1500) {
    jetty.has_work.wait(lock, [&] { return jetty.is_in_error; });
  }
  if (has("dead") || jetty.is_in_error) return kAckTimeout;
  auto* memory = reinterpret_cast<std::byte*>(request.local.addr);
  std::vector<std::byte> data(packet.len);
  if (!is_read) std::copy_n(memory, data.size(), data.data());
  if (jetty.socket < 0) jetty.socket = socket_for(packet.to.uasid, connect);
  const int socket = jetty.socket;

  lock.unlock();
  uint32_t status = kOk;
  const bool is_answered = put(socket, &packet, sizeof packet) &&
                           put(socket, data.data(), is_read ? 0 : data.size()) &&
                           get(socket, &status, sizeof status) &&
                           get(socket, data.data(), is_read && status == kOk ? data.size() : 0);
  lock.lock();
  if (!is_answered) return kAckTimeout;
  if (status != kOk || !is_read) return status;
  if (!is_registered()) return kLocalAccess;
  std::copy_n(data.data(), data.size(), memory);
  return kOk;
}

void retire(Jetty& jetty) {
  for (auto request = jetty.pending.begin(); request != jetty.pending.end();) {
    const bool waits = (request->packet.flag & kCompOrder) != 0 && request != jetty.pending.begin();
    if (!request->is_placed || waits) {
      ++request;
      continue;
    }
    jetty.complete(*request, kOk);
    request = jetty.pending.erase(request);
  }
}

}  // namespace

void Jetty::run() {
  std::mt19937 random(id.id);
  Lock lock(world().mutex);
  const auto pause = [&](auto time) { has_work.wait_for(lock, time, [&] { return is_in_error; }); };
  while (true) {
    const bool was_idle = pending.empty();
    has_work.wait(lock, [&] { return is_in_error || (!pending.empty() && !is_suspended); });
    if (was_idle && random() % 4 == 0)
      pause(200us);  // For later requests to catch up, and overtake.
    if (is_in_error) break;
    Request& request = *choose(pending, random);
    const uint32_t status = carry_out(*this, request, lock);
    if (is_in_error) break;
    if (status == kOk) {
      const bool has_overtaken = &request != &pending.front();
      const bool notifies = request.packet.opcode == kOpWriteImm;
      request.is_placed = true;
      retire(*this);
      if (has_overtaken && notifies) pause(50ms);  // For the peer to look at what is missing.
    } else if (status == kNotReady && cfg.jfs_cfg.rnr_retry == 7) {
      pause(200us);
    } else {
      complete(request, status);
      pending.remove_if([&](const Request& other) { return &other == &request; });
      is_suspended = true;
      report(kSuspended);
    }
  }
  for (; !pending.empty(); pending.pop_front()) complete(pending.front(), kFlushed);
  report(kFlushDone);
}

void Context::listen() {
  listener = socket_for(uasid, bind);
  demand(::listen(listener, SOMAXCONN) == 0, "a context can listen");
  server = std::thread([this] {
    std::vector<std::pair<int, std::thread>> peers;
    for (int peer = 0; (peer = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      peers.emplace_back(peer, std::thread(serve, this, peer));
    }
    for (auto& [peer, thread] : peers) {
      shutdown(peer, SHUT_RDWR);
      thread.join();
      close(peer);
    }
  });
}

void Context::hang_up() {
  shutdown(listener, SHUT_RDWR);
  server.join();
  close(listener);
}

}  // namespace stand_in
