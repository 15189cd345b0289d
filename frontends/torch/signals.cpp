#include "signals.h"

#include <stdexcept>
#include <utility>

#include "sparsel/export.h"

// The same in every Python from 3.10. They are weak, as the library is built without Python.
extern "C" {
// NOLINTBEGIN(readability-identifier-naming)
[[gnu::weak]] int PyGILState_Ensure();
[[gnu::weak]] void PyGILState_Release(int state);
[[gnu::weak]] void* PyThreadState_Get();
[[gnu::weak]] void* PyThreadState_GetFrame(void* state);
[[gnu::weak]] void* PyFrame_GetBack(void* frame);
[[gnu::weak]] void* PyFrame_GetCode(void* frame);
[[gnu::weak]] void Py_DecRef(void* object);
[[gnu::weak]] int PyErr_CheckSignals();
[[gnu::weak]] void PyErr_Fetch(void** type, void** value, void** traceback);
[[gnu::weak]] void PyErr_Restore(void* type, void* value, void* traceback);
[[gnu::weak]] unsigned long PyThread_get_thread_ident();
// NOLINTEND(readability-identifier-naming)
}

namespace sparsel::pytorch {
namespace {

constexpr std::chrono::milliseconds kInterval{100};

struct PythonError {
  void* type = nullptr;
  void* value = nullptr;
  void* traceback = nullptr;
};

const void* interruptible_code = nullptr;
unsigned long main_thread = 0;
thread_local PythonError raised;

bool is_called_by_interruptible() {
  bool is_found = false;
  for (void* frame = PyThreadState_GetFrame(PyThreadState_Get()); frame != nullptr;) {
    void* code = PyFrame_GetCode(frame);
    is_found = code == interruptible_code;
    Py_DecRef(code);
    Py_DecRef(std::exchange(frame, is_found ? nullptr : PyFrame_GetBack(frame)));
  }
  return is_found;
}

}  // namespace

extern "C" SPARSEL_EXPORT void sparsel_watch_signals(const void* code, unsigned long thread) {
  if (PyGILState_Ensure == nullptr) return;
  interruptible_code = code;
  main_thread = thread;
}

/// Makes what a handler raised in this thread's last kernel, if anything, Python's current error.
extern "C" SPARSEL_EXPORT void sparsel_raise_interrupt() {
  const auto [type, value, traceback] = std::exchange(raised, {});
  if (type != nullptr) PyErr_Restore(type, value, traceback);
}

void SignalWatch::poll() {
  // Only the main thread handles signals, and another must not ask for the lock during shutdown.
  if (interruptible_code == nullptr || PyThread_get_thread_ident() != main_thread) return;
  const auto now = std::chrono::steady_clock::now();
  if (!next_) next_ = now + kInterval;
  if (now < *next_) return;
  next_ = now + kInterval;

  const int state = PyGILState_Ensure();
  const bool has_raised = is_called_by_interruptible() && PyErr_CheckSignals() != 0;
  if (has_raised) PyErr_Fetch(&raised.type, &raised.value, &raised.traceback);
  PyGILState_Release(state);
  if (has_raised) throw std::runtime_error("the kernel was interrupted by a signal");
}

}  // namespace sparsel::pytorch
