// Accepts connections, and hands each to the channel that it names.
#pragma once

#include <array>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "common/connection.h"

namespace sparsel::net {

/// The first bytes of a connection. The name is the only secret: whoever knows it is the peer.
struct Greeting {
  static constexpr uint64_t kMagic = 0x326C657372617073;  // "sparsel2"

  uint64_t magic = kMagic;
  CommAddr client{};
  std::array<char, HCOMM_CHANNEL_NAME_MAX_LEN + 1> name{};
};

/// A channel's place in line. `socket` may be taken once `arrived` is set.
struct Appointment {
  Greeting expected;
  Event arrived;
  std::mutex mutex;
  Descriptor socket;
};

class Listener {
 public:
  /// The process's listener at this address, made if need be. Null if another has the address.
  static std::shared_ptr<Listener> at(const SocketAddress& address);

  Listener(const SocketAddress& address, Descriptor socket);
  ~Listener();

  /// The appointment holds until it is kept or dropped.
  std::shared_ptr<Appointment> expect(const Greeting& greeting);

 private:
  struct Stranger {
    Descriptor socket;
    Deadline deadline;
    Greeting greeting;
    size_t received = 0;
  };

  void serve();
  void accept_one(std::list<Stranger>& strangers);
  /// Returns whether there is no more to hear from it.
  bool hear(Stranger& stranger);
  void admit(Stranger& stranger);

  SocketAddress address_;
  Descriptor socket_;
  Event stop_;
  std::mutex mutex_;
  std::list<std::weak_ptr<Appointment>> appointments_;
  std::thread thread_;
};

}  // namespace sparsel::net
