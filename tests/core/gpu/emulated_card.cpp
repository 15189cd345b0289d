#include "card.h"
#include "gpu/emulator/memory.h"

namespace sparsel::test::card {

std::string name() { return "the emulator"; }
void* stream() { return nullptr; }
void* allocate(size_t bytes) { return bytes == 0 ? nullptr : gpu::emulator::allocate(bytes); }
void release(void* data) { gpu::emulator::release(data); }

}  // namespace sparsel::test::card
