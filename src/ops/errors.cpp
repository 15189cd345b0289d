#include "ops/errors.h"

namespace sparsel {
namespace {

template <class Standard>
struct Refused : Standard, Refusal {
  explicit Refused(const Refusal& refusal) : Standard(refusal.message()), Refusal(refusal) {}
};

}  // namespace

std::string Refusal::message() const {
  std::string text = operator_name.empty() ? "" : operator_name + ": ";
  if (!scope.empty()) text += item < 0 ? scope + ": " : joined(scope, " ", item, ": ");
  return text + argument + problem;
}

void Refusal::raise() const {
  if (kind == Kind::kBadId) throw Refused<std::out_of_range>(*this);
  throw Refused<std::invalid_argument>(*this);
}

void refuse_with(Refusal::Kind kind, std::string_view argument, std::string problem) {
  Refusal refusal;
  refusal.kind = kind;
  refusal.argument = argument;
  refusal.problem = std::move(problem);
  refusal.raise();
}

void refuse_in_operator(std::string_view name, Refusal refusal) {
  if (!refusal.operator_name.empty()) {
    refusal.scope = refusal.operator_name + (refusal.scope.empty() ? "" : ": " + refusal.scope);
  }
  refusal.operator_name = name;
  refusal.raise();
}

}  // namespace sparsel
