// Each function implements one family of the operators that python/sparsel/_ops defines.
#pragma once

#include "context.h"

namespace sparsel::pytorch {

void register_graphs(TorchLibraryOpaque* library);
void register_walks(TorchLibraryOpaque* library);
void register_sampling(TorchLibraryOpaque* library);
void register_jagged(TorchLibraryOpaque* library);
void register_tables(TorchLibraryOpaque* library);

/// The key of the device that this library serves, such as "CUDA". Each library supplies its own.
const char* dispatch_key();

/// Never freed: the kernels stay for the process's life.
inline TorchLibraryOpaque* open_library() {
  TorchLibraryOpaque* library = nullptr;
  check_status(aoti_torch_library_init_impl("sparsel", dispatch_key(), "sparsel", 0, &library),
               "open a library");
  return library;
}

}  // namespace sparsel::pytorch
