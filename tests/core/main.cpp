#include <gtest/gtest.h>

#include "sparsel/isa.h"

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;  // This processor lacks the instruction set that SPARSEL_ISA names.
  testing::InitGoogleTest(&argc, argv);
  return sparsel_instruction_set() == nullptr ? kSkipped : RUN_ALL_TESTS();
}
