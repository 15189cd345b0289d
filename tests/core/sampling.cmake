target_sources(core_tests PRIVATE sampling_test.cpp)
