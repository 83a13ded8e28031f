find_program(BASTION_LLD ld.lld-19 REQUIRED)
find_program(BASTION_STRIP llvm-strip-19 REQUIRED)
find_program(BASTION_LLVM_AS llvm-as-19 REQUIRED)

add_library(bastion_driver STATIC
  bitcode_object.cpp compile_plan.cpp files.cpp link_inputs.cpp link_plan.cpp process.cpp
  response_file.cpp)

function(bastion_compiler target program clang)
  add_executable(${target} compiler_main.cpp)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${program})
  target_compile_definitions(${target} PRIVATE
                             BASTION_PROGRAM="${program}" BASTION_COMPILER="${clang}")
  target_link_libraries(${target} PRIVATE bastion_driver)
  add_dependencies(${target} bastion-linker)
endfunction()
bastion_compiler(bastion-cc bastion-cc ${BASTION_CLANG})
bastion_compiler(bastion-cxx bastion-c++ ${BASTION_CLANGXX})

add_custom_command(
  OUTPUT ${BASTION_LIB_DIR}/empty.bc
  COMMAND ${BASTION_LLVM_AS} empty.ll -o ${BASTION_LIB_DIR}/empty.bc
  DEPENDS empty.ll
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

add_executable(bastion-linker linker_main.cpp ${BASTION_LIB_DIR}/empty.bc)
set_target_properties(bastion-linker PROPERTIES
                      OUTPUT_NAME ld.lld RUNTIME_OUTPUT_DIRECTORY ${BASTION_LIB_DIR})
target_compile_definitions(bastion-linker PRIVATE
                           BASTION_LLD="${BASTION_LLD}" BASTION_STRIP="${BASTION_STRIP}")
target_link_libraries(bastion-linker PRIVATE bastion_driver bastion_metadata)
