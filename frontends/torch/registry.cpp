// What python/sparsel/_ops/native.py calls to put a kernel under an operator of any namespace,
// and to learn why a call failed.
#include <algorithm>
#include <array>
#include <deque>
#include <new>
#include <string>

#include "binding.h"
#include "library.h"

namespace sparsel::pytorch {

/// The texts last until this thread's next failure.
struct Failure {
  enum Kind : uint8_t { kNone, kBadArgument, kBadId, kOutOfMemory };

  Kind kind;
  const char* message;
  const char* operator_name;
  const char* scope;
  int64_t item;
  const char* argument;
  const char* problem;
};

namespace {

struct Registration {
  std::string space;
  std::string name;
  std::deque<std::string> parameter_names;
  std::vector<Parameter> parameters;
  void (*run)(Call&) = nullptr;
  /// Whether refusals are a RuntimeError, as those of most other libraries are.
  bool hides_kind = false;
};

constexpr size_t kMostOperators = 256;

/// Never freed, as a thread may still be in a call when the process ends.
auto& registrations() {
  static auto& all = *new std::array<Registration, kMostOperators>;
  return all;
}

thread_local Failure::Kind last_kind = Failure::kNone;
thread_local Refusal last_refusal;
thread_local std::string last_message;

void remember(Failure::Kind kind, Refusal refusal) {
  last_kind = kind;
  last_message = refusal.message();
  last_refusal = std::move(refusal);
}

void run(const Registration& registration, uint64_t* stack) {
  try {
    Arguments arguments(registration.parameters, stack);
    with_context(arguments.first_device(), [&](TorchContext& context) {
      Call call(arguments, context, stack);
      registration.run(call);
    });
  } catch (Refusal& refusal) {
    refusal.operator_name = registration.name;
    if (registration.hides_kind) throw std::runtime_error(refusal.message());
    remember(refusal.kind == Refusal::Kind::kBadId ? Failure::kBadId : Failure::kBadArgument,
             refusal);
    refusal.raise();
  } catch (const std::bad_alloc& error) {
    Refusal shortage;
    shortage.problem = error.what();
    remember(Failure::kOutOfMemory, shortage);
    throw;
  }
}

/// Torch gives a kernel no pointer of its own, so each registration needs a function.
template <size_t Slot>
void boxed(uint64_t* stack, uint64_t /*arguments*/, uint64_t /*results*/) {
  run(registrations()[Slot], stack);
}

constexpr auto kBoxed = []<size_t... Slot>(std::index_sequence<Slot...>) {
  return std::array{boxed<Slot>...};
}(std::make_index_sequence<kMostOperators>());

const Binding* find_binding(std::string_view kernel) {
  static const std::array kFamilies{graph_bindings(),    jagged_bindings(),  neighbor_bindings(),
                                    sampling_bindings(), segment_bindings(), table_bindings()};
  for (const std::vector<Binding>& family : kFamilies) {
    const auto found = std::ranges::find(family, kernel, &Binding::name);
    if (found != family.end()) return found->is_in(library_backend()) ? &*found : nullptr;
  }
  return nullptr;
}

}  // namespace

extern "C" SPARSEL_EXPORT bool sparsel_has_kernel(const char* kernel) {
  return find_binding(kernel) != nullptr;
}

/// Makes the kernel of sparsel::`kernel` that of `space`::`name` under a dispatch key, until the
/// result is given back. `parameters` are those of the latter's schema. Null on failure.
extern "C" SPARSEL_EXPORT TorchLibraryOpaque* sparsel_register(const char* kernel,
                                                               const char* space, const char* name,
                                                               const char* dispatch_key,
                                                               const Parameter* parameters,
                                                               size_t count, bool hides_kind) {
  const Binding* binding = find_binding(kernel);
  auto* slot = std::ranges::find_if(registrations(), [&](const Registration& other) {
    return other.run == nullptr || (other.space == space && other.name == name);
  });
  if (binding == nullptr || slot == registrations().end() || count > Arguments::kMost) {
    return nullptr;
  }
  if (slot->run == nullptr) {
    *slot = {space, name, {}, {parameters, parameters + count}, binding->run, hides_kind};
    for (Parameter& parameter : slot->parameters) {
      parameter.name = slot->parameter_names.emplace_back(parameter.name).c_str();
    }
  }
  TorchLibraryOpaque* library = nullptr;
  if (aoti_torch_library_init_impl(space, dispatch_key, "sparsel", 0, &library) != 0)
    return nullptr;
  if (torch_library_impl(library, name, kBoxed[slot - registrations().data()], kAbiVersion) == 0) {
    return library;
  }
  aoti_torch_delete_library_object(library);
  return nullptr;
}

extern "C" SPARSEL_EXPORT void sparsel_give_back(TorchLibraryOpaque* library) {
  aoti_torch_delete_library_object(library);
}

/// Why this thread's last kernel failed, once. Torch keeps only the text of an exception, and from
/// 2.15 on not even every type.
extern "C" SPARSEL_EXPORT void sparsel_take_failure(Failure* failure) {
  *failure = {std::exchange(last_kind, Failure::kNone),
              last_message.c_str(),
              last_refusal.operator_name.c_str(),
              last_refusal.scope.c_str(),
              last_refusal.item,
              last_refusal.argument.c_str(),
              last_refusal.problem.c_str()};
}

}  // namespace sparsel::pytorch
