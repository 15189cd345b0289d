// Turns TensorFlow's statuses into exceptions, and exceptions into statuses.
#pragma once

#include <memory>
#include <new>
#include <stdexcept>
#include <string>

#include "tensorflow/c/tf_status.h"

namespace sparsel::tf {

/// An error that reaches the user with this code.
class StatusError : public std::runtime_error {
 public:
  StatusError(TF_Code code, const std::string& message) : runtime_error(message), code_(code) {}

  TF_Code code() const { return code_; }

 private:
  TF_Code code_;
};

class Status {
 public:
  TF_Status* get() const { return status_.get(); }
  bool ok() const { return TF_GetCode(get()) == TF_OK; }

  void check() const {
    if (!ok()) throw StatusError(TF_GetCode(get()), TF_Message(get()));
  }

 private:
  std::unique_ptr<TF_Status, decltype(&TF_DeleteStatus)> status_{TF_NewStatus(), TF_DeleteStatus};
};

/// Runs `body` and puts what it throws in `status`. No exception may cross into TensorFlow.
template <class Body>
void catch_into(TF_Status* status, const Body& body) noexcept {
  try {
    body();
  } catch (const StatusError& error) {
    TF_SetStatus(status, error.code(), error.what());
  } catch (const std::invalid_argument& error) {
    TF_SetStatus(status, TF_INVALID_ARGUMENT, error.what());
  } catch (const std::out_of_range& error) {
    TF_SetStatus(status, TF_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    TF_SetStatus(status, TF_INTERNAL, error.what());
  }
}

}  // namespace sparsel::tf
