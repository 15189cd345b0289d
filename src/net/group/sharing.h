#pragma once

#include "net/support/error.h"
#include "sparsel/collectives.h"

namespace sparsel::net {

/// Gives every rank the items that `make` returns on each, or the error that it throws on any.
template <class T, class Make>
std::vector<std::vector<T>> share(const GroupOptions& options, const Make& make) {
  std::string own;
  try {
    const std::vector<T> items = make();
    own = text("+", std::string_view(reinterpret_cast<const char*>(items.data()),
                                     items.size() * sizeof(T)));
  } catch (const Error& error) {
    own = text("-rank ", options.rank, ": ", error.what());
  }
  std::vector<std::vector<T>> all;
  for (const std::string& entry : options.all_gather(own)) {
    if (entry.starts_with('-')) throw GroupError(entry.substr(1));
    if (!entry.starts_with('+') || (entry.size() - 1) % sizeof(T) != 0) break;
    auto& items = all.emplace_back((entry.size() - 1) / sizeof(T));
    entry.copy(reinterpret_cast<char*>(items.data()), entry.size() - 1, 1);
  }
  if (std::ssize(all) != options.size) {
    throw GroupError("the ranks could not meet: they differ in group size or in sparsel version");
  }
  return all;
}

}  // namespace sparsel::net
