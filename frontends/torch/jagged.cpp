#include "binding.h"
#include "families.h"

namespace sparsel::pytorch {

void register_jagged(TorchLibraryOpaque* /*library*/) {}

}  // namespace sparsel::pytorch
