// What these tests need of a card beyond gpu/runtime.h. card.cu and emulated_card.cpp supply it.
#pragma once

#include <cstddef>
#include <string>

namespace sparsel::test::card {

std::string name();

/// Not the default stream, so that work which strays there is not waited for.
void* stream();

/// Memory that holds NaN as floats, and no valid index.
void* allocate(size_t bytes);
void release(void* data);

}  // namespace sparsel::test::card
