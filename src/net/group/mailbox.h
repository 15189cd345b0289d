// Sends and receives, on pipes of their own, so that they neither wait for collectives nor hold
// them up. Its thread always listens, which makes it the one to learn that a peer has gone.
#pragma once

#include <deque>
#include <list>
#include <thread>

#include "net/group/health.h"
#include "net/group/type_name.h"
#include "net/support/pipe.h"
#include "sparsel/collectives.h"

namespace sparsel::net {

struct Label {
  enum Kind : uint8_t { kData = 1, kGoodbye, kGaveUp };

  uint64_t kind = kData;
  int64_t tag = 0;
  uint64_t bytes = 0;
  TypeName type;
};

struct Message {
  int peer = Group::kAnyRank;
  Label label;
  std::byte* data = nullptr;
  std::vector<std::byte> storage;  ///< Holds a message that no receive has claimed yet.
  bool is_unclaimed = false;
  bool is_done = false;
};

class Mailbox {
 public:
  /// One pipe for each rank but our own.
  Mailbox(std::vector<std::unique_ptr<Pipe>> pipes, Health& health);
  /// Says goodbye.
  ~Mailbox();

  std::shared_ptr<Message> send(Input data, int peer, int64_t tag, TypeName type);
  std::shared_ptr<Message> receive(Output data, int peer, int64_t tag, TypeName type);
  bool is_done(const Message& message);
  int wait(const Message& message, std::chrono::milliseconds timeout);

 private:
  struct Peer {
    int rank = 0;
    std::unique_ptr<Pipe> pipe;  ///< Null once closed.
    std::deque<std::shared_ptr<Message>> outgoing;
    std::vector<std::shared_ptr<Message>> unflushed;
    size_t sent = 0;
    bool is_deaf = false;
    Label label;
    std::shared_ptr<Message> incoming;
    size_t received = 0;
    size_t unclaimed_bytes = 0;
    uint64_t bytes_moved = 0;
  };

  void serve();
  bool step();
  void sleep(std::unique_lock<std::mutex>& lock, Deadline deadline);
  void take_leave(std::unique_lock<std::mutex>& lock);
  bool send_some(Peer& peer);
  bool receive_some(Peer& peer);
  bool listens_to(const Peer& peer) const;
  void open_incoming(Peer& peer);
  void close_incoming(Peer& peer);
  void claim(const std::shared_ptr<Message>& receive, Message& unclaimed);
  void require_fit(const Message& receive, int sender, const Label& sent);
  void require_peers();

  Health& health_;
  std::mutex
      mutex_;  ///< Users' memory is touched only under it, and only while the group is sound.
  std::condition_variable changed_;
  std::vector<Peer> peers_;
  std::list<std::shared_ptr<Message>> receives_;
  std::list<std::shared_ptr<Message>> unclaimed_;
  bool is_closing_ = false;
  Event has_work_;
  std::thread thread_;
};

}  // namespace sparsel::net
