# `libraries` is what Python needs; `development` adds what find_package(sparsel) needs.
include(CMakePackageConfigHelpers)

install(TARGETS sparsel EXPORT sparsel LIBRARY DESTINATION lib COMPONENT libraries)
if(SPARSEL_NET)
  install(TARGETS sparsel_net EXPORT sparsel LIBRARY DESTINATION lib COMPONENT libraries)
  install(TARGETS sparsel_conformance RUNTIME DESTINATION bin COMPONENT development)
endif()
install(DIRECTORY include/sparsel ${PROJECT_BINARY_DIR}/include/sparsel
  DESTINATION include COMPONENT development)
install(EXPORT sparsel NAMESPACE sparsel:: FILE sparsel-config.cmake
  DESTINATION lib/cmake/sparsel COMPONENT development)

write_basic_package_version_file(sparsel-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/sparsel-config-version.cmake
  DESTINATION lib/cmake/sparsel COMPONENT development)
