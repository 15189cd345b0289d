#include "gpu/emulator/fiber.h"

#include <boost/context/protected_fixedsize_stack.hpp>

#include "gpu/emulator/sanitizer.h"

namespace sparsel::gpu::emulator {
namespace {

using boost::context::detail::jump_fcontext;
using sanitizer::finish_switch;
using sanitizer::start_switch;

boost::context::protected_fixedsize_stack stacks() { return {size_t{256} << 10}; }

char* bottom_of(const boost::context::stack_context& stack) {
  return static_cast<char*>(stack.sp) - stack.size;
}

}  // namespace

Fiber::Fiber(void (*body)(Fiber&)) : body_(body), stack_(stacks().allocate()) {
  // Or the tops of all stacks would compete for the same few sets of the cache.
  static size_t made = 0;
  const size_t stagger = made++ % 64 * 64;
  other_side_ = boost::context::detail::make_fcontext(static_cast<char*>(stack_.sp) - stagger,
                                                      stack_.size - stagger, enter);
}

Fiber::~Fiber() {
  sanitizer::allow(bottom_of(stack_), stack_.size);
  stacks().deallocate(stack_);
}

void Fiber::resume() {
  void* saved = nullptr;
  start_switch(&saved, bottom_of(stack_), stack_.size);
  other_side_ = jump_fcontext(other_side_, this).fctx;
  finish_switch(saved, nullptr, nullptr);
}

void Fiber::suspend() {
  void* saved = nullptr;
  start_switch(&saved, caller_stack_, caller_stack_bytes_);
  other_side_ = jump_fcontext(other_side_, nullptr).fctx;
  finish_switch(saved, &caller_stack_, &caller_stack_bytes_);
}

void Fiber::enter(boost::context::detail::transfer_t from) {
  Fiber& fiber = *static_cast<Fiber*>(from.data);
  finish_switch(nullptr, &fiber.caller_stack_, &fiber.caller_stack_bytes_);
  fiber.other_side_ = from.fctx;
  fiber.body_(fiber);
}

}  // namespace sparsel::gpu::emulator
