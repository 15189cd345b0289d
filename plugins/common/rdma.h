// What the transports on RDMA devices share. A notification is a write with its index as immediate
// data. The handshake's socket stays open, since a device does not notice that an idle peer has
// died.
#pragma once

#include <memory>

#include "common/connection.h"
#include "common/transport.h"
#include "net/support/error.h"

namespace sparsel::net {

/// A vendor's library, opened for good. Throws HCCL_E_UNAVAIL if it or a function is missing.
class DeviceLibrary {
 public:
  explicit DeviceLibrary(const char* file);

  template <class Function>
  void bind(Function& function, const char* name) const {
    function = reinterpret_cast<Function>(find(name));
  }

 private:
  void* find(const char* name) const;

  const char* file_;
  void* handle_;
};

/// Owns a device's object, and keeps the one that it was made from alive. Throws if it is null.
template <class T>
std::shared_ptr<T> own(T* object, int (*destroy)(T*), std::string_view what,
                       std::shared_ptr<void> parent = nullptr) {
  // Some providers refuse arguments without setting errno, so that is only a hint.
  if (object == nullptr) fail_with_errno(text(what, " failed; the last system error"));
  return {object, [destroy, parent = std::move(parent)](T* owned) { destroy(owned); }};
}

/// For calls that return an errno.
inline void require_success(int error, std::string_view what) {
  if (error != 0) fail_with_errno(what, error);
}

class RdmaTransport : public Transport {
 public:
  void post(const Transfer& transfer) final;
  void serve(const Event& stop) final;

 protected:
  struct Limits {
    uint32_t send_depth;
    uint64_t read_bytes;
    uint64_t write_bytes;
  };

  /// As much of a transfer as one request carries.
  struct Piece {
    uint64_t offset;
    uint32_t bytes;
    bool is_last;
    bool notifies;
    bool is_fenced;    ///< It must wait for earlier reads.
    uint64_t receipt;  ///< For `sent`, once it is complete. If 0, it needs no completion.
  };

  explicit RdmaTransport(Completions& completions) : completions_(completions) {}

  /// Ends the handshake. This side must be able to receive by now.
  void begin(Connection connection, const Limits& limits, int event_descriptor);

  /// Neither this nor `close` runs during the other.
  virtual void submit(const Transfer& transfer, const Piece& piece) = 0;
  /// Frees the queues, so that the device touches no more memory.
  virtual void close() = 0;

  /// Asks for an event at the next completion, and passes those before it to the next three.
  virtual void collect() = 0;
  void sent(uint64_t receipt);
  void received(uint64_t index);
  [[noreturn]] void failed(std::string_view fabric, uint32_t status) const;
  virtual void acknowledge_event() = 0;

  bool is_idle() const { return pieces_ == 0; }

 private:
  void post_piece(const Transfer& transfer, uint64_t offset, uint32_t bytes);
  void watch(const Event& stop);

  Completions& completions_;
  Descriptor socket_;
  Limits limits_{};
  int event_descriptor_ = -1;
  bool follows_read_ = false;
  uint32_t unreceipted_ = 0;

  std::mutex mutex_;
  std::condition_variable has_room_;
  size_t pieces_ = 0;  ///< Posted, and not known to be complete.
  bool has_ended_ = false;
};

}  // namespace sparsel::net
