add_library(bastion_driver STATIC
  compile_plan.cpp fat_object.cpp files.cpp ignore_list.cpp link_plan.cpp process.cpp
  response_file.cpp)
target_link_libraries(bastion_driver PUBLIC metadata_base PkgConfig::ELF PkgConfig::XXHASH)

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
  COMMAND ${BASTION_OPT} --module-summary empty.ll -o ${BASTION_LIB_DIR}/empty.bc
  DEPENDS empty.ll
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

add_custom_command(
  OUTPUT ${BASTION_LIB_DIR}/traced_leak_check.o
  COMMAND ${BASTION_CLANG} -O2 -fPIC -fcf-protection=full -c traced_leak_check.c
          -o ${BASTION_LIB_DIR}/traced_leak_check.o
  DEPENDS traced_leak_check.c
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

add_executable(bastion-linker exported_symbols.cpp link_inputs.cpp linker_main.cpp
               ${BASTION_LIB_DIR}/empty.bc ${BASTION_LIB_DIR}/traced_leak_check.o)
set_source_files_properties(${BASTION_LIB_DIR}/traced_leak_check.o PROPERTIES HEADER_FILE_ONLY ON)
set_target_properties(bastion-linker PROPERTIES
                      OUTPUT_NAME ld.lld RUNTIME_OUTPUT_DIRECTORY ${BASTION_LIB_DIR})
target_compile_definitions(bastion-linker PRIVATE
                           BASTION_LLD="${BASTION_LLD}" BASTION_STRIP="${BASTION_STRIP}")
execute_process(COMMAND ${BASTION_LLVM_CONFIG} --link-shared --libfiles OUTPUT_VARIABLE llvm_library
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
target_include_directories(bastion-linker SYSTEM PRIVATE ${llvm_include})
target_link_libraries(bastion-linker PRIVATE bastion_driver metadata_link ${llvm_library})
target_link_options(bastion-linker PRIVATE -Wl,--build-id)  # It tells whose a cached map is.

# CMake takes "bastion-" for the prefix of a toolchain, and looks for that toolchain's archiver.
foreach(tool ar ranlib)
  bastion_find_llvm_program(BASTION_LLVM_${tool} llvm-${tool})
  set(link ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/bastion-llvm-${tool})
  file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  file(CREATE_LINK ${BASTION_LLVM_${tool}} ${link} SYMBOLIC)
  install(FILES ${link} DESTINATION bin)
endforeach()

# Linking an empty program puts the maps of the C and C++ libraries into lib/bastion/maps.
file(CONFIGURE OUTPUT empty.cpp CONTENT "int main() {}\n")
cmake_path(GET BASTION_LIB_DIR PARENT_PATH cache_home)
add_custom_command(
  OUTPUT empty
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${BASTION_LIB_DIR}/maps
  COMMAND ${CMAKE_COMMAND} -E env XDG_CACHE_HOME=${cache_home} $<TARGET_FILE:bastion-cxx> empty.cpp
          -Wl,--no-as-needed -lm -o empty
  DEPENDS bastion-cxx bastion-linker bastion-frontend bastion-link bastion-runtime)
add_custom_target(bastion-system-maps ALL DEPENDS empty)
