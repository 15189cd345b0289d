// The entry point of each vendor's library, and of the emulator's.
#include "families.h"

namespace sparsel::pytorch {
namespace {

__attribute__((constructor)) void on_load() {
  TorchLibraryOpaque* library = open_library();
  register_graphs(library);
  register_jagged(library);
  register_tables(library);
  register_walks(library);
}

}  // namespace
}  // namespace sparsel::pytorch
