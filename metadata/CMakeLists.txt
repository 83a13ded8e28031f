find_package(fmt REQUIRED GLOBAL)
find_program(FLATC flatc REQUIRED)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET GLOBAL libseccomp)
pkg_check_modules(ELF REQUIRED IMPORTED_TARGET GLOBAL libelf)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET GLOBAL libzstd)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET GLOBAL libsodium)
find_path(TOML toml++/toml.h REQUIRED)
find_library(DWARF dwarf REQUIRED)
find_library(ZYDIS Zydis REQUIRED)

# Each schema NAME.fbs becomes "generated/NAME_generated.h".
set(schemas source_facts code_map policy)
set(generated_root ${CMAKE_CURRENT_BINARY_DIR}/include)
list(TRANSFORM schemas REPLACE "(.+)" "format/\\1.fbs" OUTPUT_VARIABLE schema_files)
list(TRANSFORM schemas REPLACE "(.+)" "${generated_root}/generated/\\1_generated.h"
     OUTPUT_VARIABLE schema_headers)
add_custom_command(
  OUTPUT ${schema_headers}
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api
          -o ${generated_root}/generated ${schema_files}
  DEPENDS ${schema_files}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
add_library(bastion_schemas INTERFACE ${schema_headers})
target_include_directories(bastion_schemas SYSTEM INTERFACE ${generated_root})

# Each folder can include only those before it. docs/architecture.md says what each is for.
bastion_layer(base fmt::fmt-header-only)
bastion_layer(syscalls metadata_base PkgConfig::SECCOMP)
bastion_layer(elf metadata_base ${DWARF} PkgConfig::ELF PkgConfig::XXHASH)
bastion_layer(format metadata_syscalls metadata_elf bastion_schemas bastion_runtime_headers
              PkgConfig::SODIUM PkgConfig::ZSTD)
bastion_layer(analysis metadata_format ${ZYDIS})
bastion_layer(module metadata_analysis)
bastion_layer(graph metadata_module)
bastion_layer(link metadata_graph)
bastion_layer(rules metadata_module)
target_include_directories(metadata_rules SYSTEM PRIVATE ${TOML})

file(GLOB tool_sources CONFIGURE_DEPENDS tool/*.cpp)
add_executable(bastion-policy ${tool_sources})
set_property(TARGET bastion-policy PROPERTY INCLUDE_DIRECTORIES "")
bastion_offer_headers(bastion-policy PRIVATE tool)
target_link_libraries(bastion-policy PRIVATE metadata_link metadata_rules)

# The link plugin is loaded into lld, so it takes only the schemas and the two tables of calls,
# which need no other library.
add_library(bastion_tables STATIC syscalls/syscall_table.cpp syscalls/wrappers.cpp)
target_link_libraries(bastion_tables PUBLIC bastion_schemas)

# These spend their build time in header-only libraries, and little of their run time anywhere.
if(BASTION_JOIN)
  set_source_files_properties(rules/read_rules.cpp PROPERTIES COMPILE_OPTIONS -O0)
  target_compile_options(bastion-policy PRIVATE -O0)
endif()

# What the driver adds to each link to make room for the policy.
configure_file(link/placeholder.ld ${BASTION_LIB_DIR} COPYONLY)
configure_file(link/placeholder_after_script.ld ${BASTION_LIB_DIR} COPYONLY)
add_custom_command(
  OUTPUT ${BASTION_LIB_DIR}/placeholder.o
  COMMAND ${BASTION_CLANG} -c ${CMAKE_CURRENT_SOURCE_DIR}/link/placeholder.s
          -o ${BASTION_LIB_DIR}/placeholder.o
  DEPENDS link/placeholder.s)
add_custom_target(bastion_placeholder ALL DEPENDS ${BASTION_LIB_DIR}/placeholder.o)
add_dependencies(metadata_link bastion_placeholder)
