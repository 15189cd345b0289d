#pragma once

namespace sparsel::pytorch {

/// Implements the operators that python/sparsel/_torch defines, for one dispatch key.
void register_operators(const char* dispatch_key);

}  // namespace sparsel::pytorch
