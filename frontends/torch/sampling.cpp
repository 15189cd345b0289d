#include "binding.h"
#include "families.h"

namespace sparsel::pytorch {

void register_sampling(TorchLibraryOpaque* /*library*/) {}

}  // namespace sparsel::pytorch
