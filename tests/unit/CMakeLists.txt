find_package(GTest REQUIRED)
include(GoogleTest)

# One test program for each component, from every *_test.cpp in the folder of that name.
function(bastion_unit_tests component)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/*.cpp)
  add_executable(${component}_tests ${sources})
  set_target_properties(${component}_tests PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${component}_tests PRIVATE -O0)
  target_link_libraries(${component}_tests PRIVATE GTest::gmock GTest::gtest_main ${ARGN})
  gtest_discover_tests(${component}_tests)
endfunction()

file(GLOB components CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(component IN LISTS components)
  cmake_path(GET component PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
