#include "binding.h"
#include "families.h"

namespace sparsel::pytorch {

void register_tables(TorchLibraryOpaque* /*library*/) {}

}  // namespace sparsel::pytorch
